"""Compile the shape of an annotation from pydantic's core schema.

The core schema, unlike the JSON Schema, tells of aliases, classes and the user's validators. A
kind of node that is unknown here takes any value, and is left to pydantic.
"""

import enum
import fractions
import functools
from collections.abc import Callable, Iterator
from typing import Any

from nbtools.record import Json
from nbtools.tools import guards, scalars
from nbtools.tools.choices import Choice, either
from nbtools.tools.containers import ANYTHING, Items, Member, Record
from nbtools.tools.reading import Shape
from nbtools.tools.wrappers import (
    Guess,
    OpenEnum,
    OrInstance,
    Prepared,
    Strict,
    Unfinished,
    Wrapper,
)

SHAPE_KEY = "nbtools_shape"
"""Where a node's metadata may hold a ready shape."""

# These keys of our own, in a config, hold for all that is below a node. The first marks what a
# validator of the user's will see first. The second marks what a class's own `__init__` will pass
# to that class's own validator, which has no guards.
_PREPARED = "nbtools_prepared"
_UNGUARDED = "nbtools_unguarded"

_TEXT_CHANGES = ("strip_whitespace", "to_lower", "to_upper")

_CONVERTIBLE: dict[str, Shape] = {
    "str": scalars.TEXT,
    "int": scalars.INTEGER,
    "float": scalars.FLOAT,
    "bool": scalars.BOOLEAN,
}
_LEAVES: dict[str, Shape] = {
    "none": scalars.NULL,
    "bytes": OrInstance(scalars.TEXT, (bytes, bytearray)),
    "complex": OrInstance(scalars.TEXT, (complex,)),
    "fraction": OrInstance(scalars.TEXT, (fractions.Fraction,)),
    "date": scalars.Temporal('a date such as "2031-05-06"'),
    "datetime": scalars.Temporal('a date and time such as "2031-05-06T14:30:00"'),
    "time": scalars.Temporal('a time such as "14:30:00"'),
    "timedelta": scalars.Temporal('a duration such as "P2DT1H30M"'),
    "uuid": scalars.Formatted("a UUID"),
    "url": scalars.Formatted("a URL"),
    "multi-host-url": scalars.Formatted("a URL"),
}


class Compiler:
    """One walk over a core schema. A `config` is that of the nearest class around a node."""

    def __init__(self) -> None:
        self.allows_extra_keys = False
        """Some class in the schema keeps the keys that it does not list."""
        self.needs_json = False
        """Some type in the schema can be built only when pydantic is given JSON text."""
        self.guards: dict[int, guards.Guard] = {}
        """The guard for each node that needs one, by the node's id."""
        self._definitions: dict[str, Json] = {}
        self._references: dict[tuple[object, ...], Wrapper] = {}

    def shape(self, node: Any, config: Json) -> Shape:
        if node is None:
            return ANYTHING
        kind = node["type"]
        ready: Shape | None = node.get("metadata", {}).get(SHAPE_KEY) or _LEAVES.get(kind)
        if ready:
            return ready
        if kind in _CONVERTIBLE:
            is_strict = node.get("strict", config.get("strict"))
            return Strict(_CONVERTIBLE[kind]) if is_strict else _CONVERTIBLE[kind]
        if kind in _COMPILERS:
            return _COMPILERS[kind](self, node, node.get("config", config) | _marks(config))
        return ANYTHING

    def _inner(self, node: Json, config: Json) -> Shape:
        return self.shape(node["schema"], config)

    def _with_definitions(self, node: Json, config: Json) -> Shape:
        self._definitions |= {definition["ref"]: definition for definition in node["definitions"]}
        return self._inner(node, config)

    def _reference(self, node: Json, config: Json) -> Shape:
        name = node["schema_ref"]
        key = (name, *_marks(config).values())
        if key not in self._references:
            self._references[key] = Wrapper()
            self._references[key].inner = self.shape(self._definitions.get(name), config)
        return self._references[key]

    def _default(self, node: Json, config: Json) -> Shape:
        inner = self._inner(node, config)
        if node.get("on_error", "raise") == "raise":
            return inner
        return Guess(inner, has_default=False)

    def _nullable(self, node: Json, config: Json) -> Shape:
        return either([self._inner(node, config), scalars.NULL])

    def _union(self, node: Json, config: Json) -> Shape:
        choices = node["choices"]
        if isinstance(choices, dict):
            choices = choices.values()
        # A choice may come with a label.
        members = [choice[0] if isinstance(choice, tuple) else choice for choice in choices]
        # Only the finished value tells pydantic which member was meant.
        config = config | {_PREPARED: False}
        return either([self.shape(member, config) for member in members])

    def _literal(self, node: Json, config: Json) -> Shape:
        return Choice(node["expected"])

    def _enum(self, node: Json, config: Json) -> Shape:
        kind = node["cls"]
        shape: Shape = OrInstance(Choice(node["members"]), (kind,))
        if kind._missing_.__func__ is not vars(enum.Enum)["_missing_"].__func__:
            shape = OpenEnum(shape)
        return Unfinished(shape) if config.get(_PREPARED) else shape

    def _decimal(self, node: Json, config: Json) -> Shape:
        return Unfinished(scalars.DECIMAL) if config.get(_PREPARED) else scalars.DECIMAL

    def _items(self, node: Json, config: Json) -> Shape:
        each = self.shape(node.get("items_schema"), config)
        is_set = node["type"] in ("set", "frozenset")
        if is_set:
            self._keep_apart(node, node.get("items_schema"), config)
        return Items(each, unique=is_set)

    def _keep_apart(self, node: Json, member: Json | None, config: Json) -> None:
        """Guard a set's items or a dict's keys, unless the shape already sees them as built."""
        if member is None or _is_built_as_read(member, config):
            return
        parts = (member, node.get("values_schema", {}))
        if not any(part.get("on_error") == "omit" for part in parts):
            self.guards[id(node)] = guards.against_merging

    def _tuple(self, node: Json, config: Json) -> Shape:
        members = [self.shape(member, config) for member in node["items_schema"]]
        variadic = node.get("variadic_item_index")
        if variadic is None:
            return Items(first=members)
        return Items(either(members[variadic:]), first=members[:variadic])

    def _named_tuple(self, node: Json, config: Json) -> Shape:
        # Older versions of pydantic describe it as a call of the class.
        fields = node.get("fields") or node.get("arguments_schema", {}).get("arguments_schema", [])
        by_key = Record()
        for field in fields:
            self._add_field(by_key, field["name"], field, config)
        by_position = Items(first=[self._inner(field, config) for field in fields])
        return either([by_position, by_key])

    def _dict(self, node: Json, config: Json) -> Shape:
        self._keep_apart(node, node.get("keys_schema"), config)
        values = self.shape(node.get("values_schema"), config)
        return Record(others=values, keys=self.shape(node.get("keys_schema"), config))

    def _class(self, node: Json, config: Json) -> Shape:
        if node.get("custom_init"):
            config = config | {_UNGUARDED: True, _PREPARED: False}
        return OrInstance(self._inner(node, config), (node["cls"],))

    def _fields(self, node: Json, config: Json) -> Shape:
        fields = node["fields"]
        if isinstance(fields, list):
            fields = {field["name"]: field for field in fields if field.get("init", True)}
        record = Record()
        for name, field in fields.items():
            self._add_field(record, name, field, config)
        if keeps_extra_keys(node, config):
            self.allows_extra_keys = True
            record.others = self.shape(node.get("extras_schema"), config)
        return record

    def _add_field(self, record: Record, name: str, field: Json, config: Json) -> None:
        shape = self._inner(field, config)
        optional = field["schema"]["type"] == "default" or not field.get("required", True)
        paths = _paths(name, field, config)
        for key, *deeper in paths:
            record.members[key] = Member(ANYTHING if deeper else shape, optional)
        if not optional:
            record.required.append([path[0] for path in paths])

    def _before(self, node: Json, config: Json) -> Shape:
        if config.get(_UNGUARDED) or _is_pydantics(node["function"]["function"]):
            return self._inner(node, config)
        if id(node) not in self.guards:
            finished = self._inner(node, config | {_PREPARED: False})
            self.guards[id(node)] = functools.partial(guards.behind_validator, finished)
        return Prepared(self._inner(node, config | {_PREPARED: True}))

    def _chain(self, node: Json, config: Json) -> Shape:
        first, *later = node["steps"]
        self._find_guards(later, config)
        return self.shape(first, config)

    def _find_guards(self, nodes: list[Json], config: Json) -> None:
        """Walk nodes that pydantic may run, although the shape comes from another."""
        needed_json = self.needs_json
        for node in nodes:
            self.shape(node, config)
        self.needs_json = needed_json

    def _lax_or_strict(self, node: Json, config: Json) -> Shape:
        """The strict half says best what is meant. The lax half will take it in any mode."""
        self._find_guards([node["lax_schema"]], config)
        needed_json = self.needs_json
        shape = self.shape(node["strict_schema"], config)
        self.needs_json = needed_json
        return shape

    def _json_or_python(self, node: Json, config: Json) -> Shape:
        shape = self.shape(node["json_schema"], config)
        in_python = node["python_schema"]
        self._find_guards([in_python], config)
        if in_python["type"] == "is-instance":
            self.needs_json = True
        if shape is ANYTHING or isinstance(shape, Items | Record):
            return shape
        return OrInstance(shape, tuple(_classes(in_python)))


def keeps_extra_keys(node: Json, config: Json) -> bool:
    return (node.get("extra_behavior") or config.get("extra_fields_behavior")) == "allow"


def _marks(config: Json) -> Json:
    return {mark: config.get(mark, False) for mark in (_PREPARED, _UNGUARDED)}


def _is_built_as_read(node: Json, config: Json) -> bool:
    if node["type"] == "str":
        return not any(node.get(change, config.get(f"str_{change}")) for change in _TEXT_CHANGES)
    return node["type"] in ("any", "int", "bool", "literal")


def _paths(name: str, field: Json, config: Json) -> list[list[Any]]:
    """Each way to give a field: a key, and any steps that lead further in from there."""
    alias = field.get("validation_alias")
    if alias is None or config.get("validate_by_alias") is False:
        return [[name]]
    if isinstance(alias, str):
        alias = [alias]
    paths = list(alias) if isinstance(alias[0], list) else [alias]
    if config.get("validate_by_name"):
        paths.append([name])
    return paths


def _classes(node: Any) -> Iterator[type]:
    if not isinstance(node, dict):
        return
    if node["type"] == "is-instance":
        yield node["cls"]
    for choice in node.get("choices", ()):
        yield from _classes(choice)


def _is_pydantics(function: object) -> bool:
    function = getattr(function, "func", function)
    return str(getattr(function, "__module__", "")).startswith("pydantic.")


_COMPILERS: dict[str, Callable[[Compiler, Json, Json], Shape]] = {
    "definitions": Compiler._with_definitions,
    "definition-ref": Compiler._reference,
    "default": Compiler._default,
    "nullable": Compiler._nullable,
    "literal": Compiler._literal,
    "enum": Compiler._enum,
    "decimal": Compiler._decimal,
    "tuple": Compiler._tuple,
    "chain": Compiler._chain,
    "lax-or-strict": Compiler._lax_or_strict,
    "json-or-python": Compiler._json_or_python,
    **dict.fromkeys(("function-after", "custom-error"), Compiler._inner),
    **dict.fromkeys(("function-before", "function-wrap"), Compiler._before),
    **dict.fromkeys(("union", "tagged-union"), Compiler._union),
    **dict.fromkeys(("list", "set", "frozenset", "deque", "generator"), Compiler._items),
    **dict.fromkeys(("named-tuple", "call"), Compiler._named_tuple),
    **dict.fromkeys(("dict", "ordered-dict", "counter", "frozendict"), Compiler._dict),
    **dict.fromkeys(("model", "dataclass"), Compiler._class),
    **dict.fromkeys(("model-fields", "dataclass-args", "typed-dict"), Compiler._fields),
}
