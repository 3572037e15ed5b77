"""The signatures of Python functions and classes: a schema, and arguments converted to fit."""

import contextlib
import enum
import functools
import inspect
import sys
import types
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import TypeAdapter
from pydantic_core import ValidationError, from_json, to_json

from nbtools.errors import ConfigError
from nbtools.record import LOST, Json
from nbtools.tools import adapters, docstrings
from nbtools.tools.binding import Bound, InvalidArgumentsError
from nbtools.tools.names import SHORT_TEXT, Names
from nbtools.tools.schema import tighten, with_default
from nbtools.util.text import one_line

_EMPTY = inspect.Parameter.empty
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_DOCUMENTED = {kind.__name__: kind for kind in (str, int, float, bool, list, dict)}
# From Python 3.14, an undefined name in any annotation would otherwise fail the whole signature.
_LAZILY: Json = {"annotation_format": 3} if sys.version_info >= (3, 14) else {}


@dataclass(slots=True)
class _Parameter:
    source: inspect.Parameter
    adapter: TypeAdapter[Any]
    classes: tuple[type, ...] | None
    """None where any object will do."""
    field: Any
    """The pydantic Field that stands in the default's place, if one does."""

    @property
    def required(self) -> bool:
        return bool(self.field.is_required()) if self.field else self.source.default is _EMPTY

    def convert(self, value: object, names: Names) -> object:
        if isinstance(value, str) and value in names and self._wants(value, names):
            return names.take(value)
        try:
            return _validate(self.adapter, value, names)
        except ValidationError:
            if value is None and not self.required:
                return _EMPTY  # Models send null for what they mean to leave out.
            raise

    def _wants(self, name: str, names: Names) -> bool:
        """Whether a string that is also a name means the object, though it might be just text."""
        value = names.peek(name)
        short = isinstance(value, str) and len(value) <= SHORT_TEXT
        if names.is_variable(name) and (short or isinstance(value, int | float | None)):
            return False
        if value is LOST:
            return self.classes is None or str not in self.classes or not names.is_variable(name)
        return self.classes is None or any(adapters.fits(value, kind) for kind in self.classes)


class FunctionSignature:
    def __init__(self, fn: Callable[..., Any], name: str) -> None:
        inner, fixed = fn, set[str]()
        while isinstance(inner, functools.partial):
            fixed |= set(inner.keywords)  # The model neither sees nor overrides these.
            inner = inner.func
        try:
            sources = inspect.signature(fn, **_LAZILY).parameters.values()
        except (TypeError, ValueError):
            raise ConfigError(
                f"{name} cannot be a tool: its parameters are unknown. Wrap it in a function."
            ) from None
        docs = docstrings.read(
            vars(fn).get("__doc__")
            if inner is not fn and "__doc__" in vars(fn)
            else inspect.getdoc(inner)
        )
        self.description = docs.description
        self.untyped: list[str] = []
        self._parameters: dict[str, _Parameter] = {}
        properties: Json = {}
        shared: Json = {}
        for source in sources:
            if source.kind in _VARIADIC or source.name in fixed:
                continue
            try:
                properties[source.name] = self._add(source, _namespace(inner), docs, shared)
            except Exception as error:
                reason = one_line(str(error).partition("\n")[0], 200)
                raise ConfigError(
                    f"{name} cannot be a tool: the type of its parameter {source.name} "
                    f"cannot be used ({reason}). Import or define that type first, or change it."
                ) from None
        required = [name for name, parameter in self._parameters.items() if parameter.required]
        self.schema: Json = {"type": "object", "properties": properties}
        self.schema |= {k: v for k, v in (("required", required), ("$defs", shared)) if v}

    def _add(
        self, source: inspect.Parameter, scope: Json, docs: docstrings.Docs, shared: Json
    ) -> Json:
        default = source.default
        field = default if type(default).__name__ == "FieldInfo" else None
        annotation, note = _resolved(source.annotation, scope)
        hinted: Json = {}
        guess = None
        if annotation is _EMPTY:
            # A default or a docstring suggests a type, but the function may well take others.
            guess = _DOCUMENTED.get(docs.types.get(source.name, type(default).__name__))
            annotation = Any
            if guess:
                hinted = adapters.adapt(guess, scope)[1]
            else:
                self.untyped.append(source.name)
        classes = None if annotation in (Any, object) else adapters.classes(annotation)
        classes = (guess,) if guess else classes
        adapter, schema = adapters.adapt(_with_field(annotation, field), scope)
        self._parameters[source.name] = _Parameter(source, adapter, classes, field)
        schema = tighten(hinted or schema, shared)
        if words := note or docs.parameters.get(source.name):
            by_name = schema.get("description", "")
            if by_name.startswith("The name of a "):
                schema["description"] = f"{words} {by_name}"
            elif not (field and field.description):
                schema["description"] = words
        default = field.default if field else default
        return with_default(
            source.name, schema, default.value if isinstance(default, enum.Enum) else default
        )

    def bind(self, arguments: Json, names: Names) -> Bound:
        known = ", ".join(self._parameters) or "none"
        problems: list[tuple[tuple[object, ...], str]] = [
            ((name,), f"there is no such parameter (the tool takes: {known})")
            for name in arguments
            if name not in self._parameters
        ]
        bound = Bound({})
        for name, parameter in self._parameters.items():
            try:
                value = parameter.convert(arguments[name], names) if name in arguments else _EMPTY
            except ValueError as error:
                problems += _problems(error, name)
                continue
            if value is _EMPTY and parameter.required:
                problems.append(((name,), "this is required"))
            elif value is _EMPTY and parameter.field:
                value = parameter.field.get_default(call_default_factory=True)
            bound.values[name] = parameter.source.default if value is _EMPTY else value
            if parameter.source.kind is inspect.Parameter.POSITIONAL_ONLY:
                bound.args.append(bound.values[name])
            elif value is not _EMPTY:
                bound.kwargs[name] = value
        if problems:
            raise InvalidArgumentsError(problems)
        return bound


class TypeSignature:
    """Arguments that together are one value of a type: structured output."""

    def __init__(self, kind: Any) -> None:
        scope = vars(sys.modules.get(getattr(kind, "__module__", ""), types))
        try:
            self._adapter, schema = adapters.adapt(kind, scope, by_name=False)
        except Exception as error:
            reason = one_line(str(error).partition(". ")[0], 200)
            raise ConfigError(
                f"The schema must be a pydantic model, a dataclass or a TypedDict "
                f"with JSON fields: {reason}."
            ) from None
        shared: Json = {}
        schema = tighten(schema, shared)
        self.description = schema.pop("description", "")
        self.untyped: list[str] = []
        self._wrapped = "properties" not in schema
        if self._wrapped:
            schema = {"type": "object", "properties": {"value": schema}, "required": ["value"]}
        self.schema = schema | ({"$defs": shared} if shared else {})

    def bind(self, arguments: Json, names: Names) -> Bound:
        if self._wrapped and "value" not in arguments:
            raise InvalidArgumentsError([(("value",), "this is required")])
        try:
            value = _validate(
                self._adapter, arguments["value"] if self._wrapped else arguments, names
            )
        except ValueError as error:
            raise InvalidArgumentsError(_problems(error)) from None
        return Bound({}, [value])


def _validate(adapter: TypeAdapter[Any], value: Any, names: Names) -> object:
    try:
        return adapter.validator.validate_json(to_json(value), context=names)
    except ValidationError as error:
        # Some servers encode a nested list or object as a string. Only a string that was
        # refused is decoded, so a str parameter always gets its text.
        refused = {problem["loc"][:1] for problem in error.errors()}
        if isinstance(value, dict):
            again = {k: _decoded(v) if (k,) in refused else v for k, v in value.items()}
        else:
            again = _decoded(value)
        if again == value:
            raise
    return adapter.validator.validate_json(to_json(again), context=names)


def _decoded(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with contextlib.suppress(ValueError):
            return from_json(value)
    return value


def _problems(error: ValueError, *path: str) -> list[tuple[tuple[object, ...], str]]:
    if not isinstance(error, ValidationError):
        return [(path, str(error))]
    return [
        ((*path, *(part for part in problem["loc"] if "[" not in str(part))),
         problem["msg"].removeprefix("Value error, "))
        for problem in error.errors(include_url=False)[:20]
    ]  # fmt: skip


def _namespace(fn: Any) -> Json:
    fn = inspect.unwrap(fn)
    module = sys.modules.get(getattr(fn, "__module__", ""), types)
    return getattr(fn, "__globals__", vars(module))


def _resolved(annotation: Any, scope: Json) -> tuple[Any, str]:
    """The annotation as objects, and the plain description that Annotated may hold."""
    if not isinstance(annotation, type):
        holder = types.SimpleNamespace(__annotations__={"it": annotation})
        annotation = typing.get_type_hints(holder, scope, {}, include_extras=True)["it"]
    notes = [note for note in getattr(annotation, "__metadata__", ()) if isinstance(note, str)]
    return annotation, " ".join(notes)


def _with_field(annotation: Any, field: Any) -> Any:
    """A Field's constraints and description, without its default."""
    if field is None:
        return annotation
    from pydantic import Field

    return Annotated[(annotation, *field.metadata, Field(description=field.description))]
