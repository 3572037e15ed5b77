"""An annotation to a validator and a JSON Schema. A type with no JSON form takes a name."""

import collections.abc
import dataclasses
import datetime
import functools
import numbers
import operator
import sys
import types
import typing
from typing import Annotated, Any, get_args, get_origin

import typing_extensions
from pydantic import PydanticUserError, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from nbtools.record import Json

_UNIONS = (typing.Union, types.UnionType)
_CONTAINERS = (list, tuple, dict, collections.abc.Sequence, collections.abc.Mapping)
# pandas.Timestamp and numpy's scalars are built from the plain type that they extend.
_PLAIN_BASES: dict[type, type] = {
    datetime.datetime: datetime.datetime,
    datetime.timedelta: datetime.timedelta,
    str: str,
    numbers.Integral: int,
    numbers.Real: float,
}


class _Generator(GenerateJsonSchema):
    def emit_warning(self, kind: Any, detail: str) -> None:
        """A default that is not JSON is simply left out."""

    def decimal_schema(self, schema: Any) -> Json:
        # A JSON number would pass through a float on its way.
        return {"type": "string", "format": "decimal"}


@dataclasses.dataclass(frozen=True)
class _ByName:
    kinds: tuple[Any, ...]

    def __get_pydantic_core_schema__(self, source: object, handler: object) -> Any:
        return core_schema.with_info_plain_validator_function(self._take)

    def __get_pydantic_json_schema__(self, schema: object, handler: object) -> Json:
        words = f"The name of a {self._label} that the user mentioned or a tool returned."
        return {"type": "string", "description": words}

    @property
    def _label(self) -> str:
        return " or ".join(getattr(kind, "__name__", "value") for kind in self.kinds)

    def _take(self, name: object, info: Any) -> object:
        value = info.context.take(name)
        if not any(fits(value, kind) for kind in self.kinds):
            raise ValueError(f"{name} is a {type(value).__name__}, not a {self._label}")
        return value


@dataclasses.dataclass(frozen=True)
class _Built:
    kind: type

    def __get_pydantic_core_schema__(self, source: object, handler: Any) -> Any:
        return core_schema.no_info_after_validator_function(self.kind, handler(source))


def fits(value: object, kind: Any) -> bool:
    try:
        return isinstance(value, kind)
    except TypeError:  # a Protocol, which cannot be checked
        return True


def classes(annotation: Any) -> tuple[type, ...]:
    """The classes that a value of this annotation may have, ignoring their parameters."""
    origin = get_origin(annotation)
    if origin is Annotated:
        return classes(get_args(annotation)[0])
    if origin in _UNIONS:
        return tuple(kind for member in get_args(annotation) for kind in classes(member))
    kind = origin or annotation
    return (kind,) if isinstance(kind, type) and not typing_extensions.is_typeddict(kind) else ()


def adapt(
    annotation: Any, namespace: dict[str, Any], by_name: bool = True
) -> tuple[TypeAdapter[Any], Json]:
    """Raises NameError if the annotation mentions something undefined."""
    annotation = _eager(annotation)
    if _is_common(annotation):
        # Unions and Literals compare equal in any order; their text keeps the order.
        return _common(annotation, repr(annotation))
    if sys.version_info < (3, 12):
        _admit_typed_dicts(annotation, namespace, set())
    try:
        return _build(annotation, namespace)
    except PydanticUserError:
        if not by_name:
            raise
        return _build(_named(annotation, namespace), namespace)


def _eager(annotation: Any) -> Any:
    """pydantic checks an Iterable only as it is read, which would be during the call."""
    origin, members = get_origin(annotation), get_args(annotation)
    if (origin or annotation) in (collections.abc.Iterable, collections.abc.Collection):
        return types.GenericAlias(list, members or (Any,))
    if origin is Annotated:
        return Annotated[(_eager(members[0]), *members[1:])]
    if origin in _UNIONS and (eager := tuple(map(_eager, members))) != members:
        return functools.reduce(operator.or_, eager)
    return annotation


def _is_common(annotation: Any) -> bool:
    """Made of built-in types alone, so that it means the same in every tool."""
    origin, members = get_origin(annotation), get_args(annotation)
    if origin is typing.Literal:
        return all(type(member) in (str, int) for member in members)
    if origin in (*_UNIONS, list, dict):
        return all(map(_is_common, members))
    return any(
        annotation is plain for plain in (str, int, float, bool, list, dict, type(None), Any)
    )


@functools.lru_cache(maxsize=512)
def _common(annotation: Any, spelling: str) -> tuple[TypeAdapter[Any], Json]:
    return _build(annotation, {})


def _build(annotation: Any, namespace: dict[str, Any]) -> tuple[TypeAdapter[Any], Json]:
    adapter: TypeAdapter[Any] = TypeAdapter(annotation)
    if not adapter.pydantic_complete:
        adapter.rebuild(_types_namespace=namespace)
    return adapter, adapter.json_schema(schema_generator=_Generator)


def _named(annotation: Any, namespace: dict[str, Any]) -> Any:
    """The annotation, with a name in the place of each part that has no JSON form."""
    if annotation is ...:
        return annotation
    try:
        _build(annotation, namespace)
        return annotation
    except PydanticUserError:
        origin, members = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return Annotated[(_named(members[0], namespace), *members[1:])]
    if origin in _UNIONS:
        members = tuple(_named(member, namespace) for member in members)
        marks = [getattr(member, "__metadata__", [None])[0] for member in members]
        kinds = tuple(kind for mark in marks if isinstance(mark, _ByName) for kind in mark.kinds)
        rest = [m for m, mark in zip(members, marks, strict=True) if not isinstance(mark, _ByName)]
        # A name is also a string, so it must be tried before str is.
        first = [Annotated[Any, _ByName(kinds)]] if kinds else []
        return functools.reduce(operator.or_, first + rest)
    if origin in _CONTAINERS and members:
        return origin[tuple(_named(member, namespace) for member in members)]
    for base, plain in _PLAIN_BASES.items():
        if isinstance(annotation, type) and issubclass(annotation, base):
            return Annotated[plain, _Built(annotation)]
    return Annotated[Any, _ByName((origin or annotation,))]


def _admit_typed_dicts(annotation: Any, namespace: dict[str, Any], seen: set[type]) -> None:
    """On Python 3.11 pydantic refuses typing.TypedDict, so point each one at a twin it accepts."""
    for member in get_args(annotation):
        _admit_typed_dicts(member, namespace, seen)
    typed_dict = typing.is_typeddict(annotation)
    if not isinstance(annotation, type) or annotation in seen:
        return
    if not (typed_dict or dataclasses.is_dataclass(annotation)):
        return
    seen.add(annotation)
    kind: Any = annotation
    scope = namespace | vars(sys.modules.get(kind.__module__, types)) | {kind.__name__: kind}
    hints = typing.get_type_hints(kind, localns=scope, include_extras=True)
    for hint in hints.values():
        _admit_typed_dicts(hint, namespace, seen)
    if typed_dict and "__get_pydantic_core_schema__" not in vars(kind):
        for name in kind.__optional_keys__:
            if get_origin(hints[name]) not in (typing.Required, typing.NotRequired):
                hints[name] = typing.NotRequired[hints[name]]
        make: Any = typing_extensions.TypedDict
        twin = make(kind.__name__, hints)
        twin.__doc__ = kind.__doc__
        kind.__get_pydantic_core_schema__ = lambda _, handler: handler.generate_schema(twin)
