"""One parameter of a Python function: its schema, and how an argument becomes its value.

A parameter is known from up to three places. Its annotation gives the type. Its default may be a
pydantic `Field`, which holds the real default with constraints and a description. The function's
docstring may describe it, and hints at a type where there is no annotation.
"""

import enum
import inspect
from typing import Annotated, Any

from pydantic_core import ValidationError

from nbtools.record import LOST, Json
from nbtools.tools import adapters, annotations, user_code
from nbtools.tools.docstrings import Docs
from nbtools.tools.names import SHORT_TEXT, Names
from nbtools.tools.schema import tighten, with_default
from nbtools.tools.validation import validate
from nbtools.util.imports import is_instance

ABSENT = inspect.Parameter.empty
"""Stands for an annotation, a default or an argument that is not there."""

# The types that a default or a docstring can suggest, and how a docstring spells them.
_GUESSABLE = (str, int, float, bool, list, dict)
_GUESSABLE_BY_SPELLING = {kind.__name__: kind for kind in _GUESSABLE}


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
        description = annotations.note(annotation) or docs.parameters.get(self.name)
        guess = None
        self.untyped = False
        if annotation is ABSENT:
            guess = _guessed_type(source, docs)
            self.untyped = guess is None
            annotation = Any
        self._classes = _classes(guess or annotation)

        adapted = adapters.adapt(_with_field(annotation, self.field), namespace)
        self._validator = adapted.validator
        if guess:
            # The model is shown the guess, but is not held to it: the function may take more.
            adapted = adapters.adapt(guess, namespace)
        schema = tighten(adapted.schema, shared)
        if description:
            self._describe(schema, description, adapted.asks_for_a_name)
        self.schema = with_default(self.name, schema, self._shown_default())

        self.runs_user_code = user_code.in_annotation(annotation)
        if self.field and user_code.in_field(self.field):
            self.runs_user_code = True

    def _describe(self, schema: Json, description: str, asks_for_a_name: bool) -> None:
        """Put the author's words in the schema. They replace a type's own, but not a Field's."""
        if asks_for_a_name and "description" in schema:
            schema["description"] = f"{description} {schema['description']}"
        elif not (self.field and self.field.description):
            schema["description"] = description

    def _shown_default(self) -> object:
        default = self.field.default if self.field else self.default
        if isinstance(default, enum.Enum):
            return default.value
        return default

    @property
    def required(self) -> bool:
        if self.field:
            return bool(self.field.is_required())
        return self.default is ABSENT

    def convert(self, argument: object, names: Names) -> object:
        """The value for an argument, or ABSENT if it counts as left out. Raises ValueError."""
        if isinstance(argument, str) and argument in names and self._means_object(argument, names):
            return names.take(argument)
        try:
            return validate(self._validator, argument, names)
        except ValidationError:
            # Models send null for what they mean to leave out.
            if argument is None and not self.required:
                return ABSENT
            raise

    def _means_object(self, name: str, names: Names) -> bool:
        """Whether a string that is also a name means the object, though it might be just text."""
        value = names.peek(name)
        if names.is_variable(name) and _is_read_whole(value):
            # The model has seen this value, and would have written it out had it meant it.
            return False
        if self._classes is None:
            return True
        if value is LOST:
            # Its type is unknown. Taking it tells the model that it was lost, which is right
            # unless the parameter takes text and the name is an ordinary word of the user's.
            return not (str in self._classes and names.is_variable(name))
        return annotations.fits(value, self._classes)


def _is_field(default: object) -> bool:
    """A Field of pydantic 1 counts, so that it is refused and never passed to the function."""
    is_old_field = is_instance(default, "pydantic.v1.fields", "FieldInfo")
    return is_old_field or is_instance(default, "pydantic.fields", "FieldInfo")


def _guessed_type(source: inspect.Parameter, docs: Docs) -> type | None:
    """The type that the docstring or else the default suggests, if it is a simple one."""
    if source.name in docs.types:
        return _GUESSABLE_BY_SPELLING.get(docs.types[source.name])
    if type(source.default) in _GUESSABLE:
        return type(source.default)
    if is_instance(source.default, "numpy", "bool_"):
        return bool
    return None


def _classes(annotation: Any) -> tuple[type, ...] | None:
    """The classes of the objects that may be passed by name, or None if any will do."""
    if annotation in (Any, object):
        return None
    return annotations.classes(annotation)


def _with_field(annotation: Any, field: Any) -> Any:
    """The annotation with a Field's constraints and description, but without its default."""
    if field is None:
        return annotation
    from pydantic import Field

    return Annotated[(annotation, *field.metadata, Field(description=field.description))]


def _is_read_whole(value: object) -> bool:
    """Whether a mentioned variable is so small that the question holds all of it."""
    if isinstance(value, str):
        return len(value) <= SHORT_TEXT
    return isinstance(value, int | float | None)
