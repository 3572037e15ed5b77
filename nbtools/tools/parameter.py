"""One parameter of a Python function: its schema, and how an argument becomes its value.

A parameter is known from up to three places. Its annotation gives the type. Its default may be a
pydantic `Field`, which holds the real default with constraints and a description. The function's
docstring may describe it, and hints at a type where there is no annotation.
"""

import inspect
from typing import Annotated, Any, cast

from nbtools.record import Json
from nbtools.tools import adapters, annotations, guesses, user_code
from nbtools.tools.choices import shown
from nbtools.tools.containers import as_parameter
from nbtools.tools.docstrings import Docs
from nbtools.tools.names import VERBATIM, Names
from nbtools.tools.reading import Reading, says_null
from nbtools.tools.schema import tighten, with_default
from nbtools.tools.validation import validate
from nbtools.tools.wrappers import Guess
from nbtools.util.imports import is_instance

ABSENT = inspect.Parameter.empty
"""Stands for an annotation, a default or an argument that is not there."""


class Parameter:
    """A parameter that the model may fill. Definitions that its schema needs go into `shared`."""

    def __init__(
        self, source: inspect.Parameter, namespace: Json, docs: Docs, shared: Json
    ) -> None:
        self.name = source.name
        self.default = source.default
        self.positional_only = source.kind is inspect.Parameter.POSITIONAL_ONLY
        self.field = source.default if _is_field(source.default) else None
        """The pydantic Field that stands in the default's place, if one does."""

        annotation = annotations.evaluated(source.annotation, namespace)
        self._verbatim = any(item is VERBATIM for item in annotations.metadata(annotation))
        description = annotations.note(annotation) or docs.parameters.get(self.name)
        self._plain_type = _plain_type(annotation, self.field)
        """An int, a bool or a str that has exactly this type needs no reading."""
        guess = None
        self.untyped = False
        if annotation is ABSENT:
            guess = guesses.guessed_type(docs.types.get(self.name), source.default)
            self.untyped = guess is None
            annotation = Any

        adapted = adapters.adapt(_with_field(annotation, self.field), namespace)
        shape = as_parameter(adapted.shape)
        schema = adapted.schema
        if guess:
            # The model is shown the guess, but is not held to it: the function may take more.
            shape = Guess(guesses.shape_of(guess), has_default=not self.required)
            schema = adapters.adapt(guess, namespace).schema
        self._adapted = adapted if shape is adapted.shape else adapted._replace(shape=shape)
        # The author's words replace a type's own, but not a Field's.
        if description and not (self.field and self.field.description):
            schema = schema | {"description": description}
        default = self.field.default if self.field else self.default
        self.schema = with_default(self.name, tighten(schema, shared), shown(default))

        self.runs_user_code = user_code.in_annotation(annotation)
        if self.field and user_code.in_field(self.field):
            self.runs_user_code = True

    @property
    def required(self) -> bool:
        if self.field:
            return bool(self.field.is_required())
        return self.default is ABSENT

    def convert(self, argument: object, names: Names) -> object:
        """The value for an argument, or ABSENT if it counts as left out.

        Raises InvalidArgumentsError.
        """
        if type(argument) is self._plain_type and not names.find(str(argument)):
            return argument
        reading = Reading(None if self._verbatim else names)
        try:
            return validate(self._adapted, argument, reading)
        except Exception:
            # Models send null for what they mean to leave out. A validator of the user's that
            # does not expect it may raise anything.
            if says_null(argument) and not self.required:
                return ABSENT
            raise


def _is_field(default: object) -> bool:
    """A Field of pydantic 1 counts, so that it is refused and never passed to the function."""
    is_old_field = is_instance(default, "pydantic.v1.fields", "FieldInfo")
    return is_old_field or is_instance(default, "pydantic.fields", "FieldInfo")


def _plain_type(annotation: Any, field: Any) -> type | None:
    if field is None and annotation in (int, bool, str):
        return cast(type, annotation)
    return None


def _with_field(annotation: Any, field: Any) -> Any:
    """The annotation with a Field's constraints and description, but without its default."""
    if field is None:
        return annotation
    from pydantic import Field

    options = Field(description=field.description, discriminator=field.discriminator)
    return Annotated[(annotation, *field.metadata, options)]
