"""Any Python value as compact text and images for a model, in time that its size does not set."""

import dataclasses
import datetime
import decimal
import enum
import io
import itertools
import json
import pathlib
import re
import sys
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from nbtools.record import Image
from nbtools.results import images, tables
from nbtools.util.imports import is_instance
from nbtools.util.text import clip, count, one_line

LIMIT = 8000
MOST_ITEMS = 1000
_DEPTH = 30
_AS_TEXT = (decimal.Decimal, pathlib.PurePath, datetime.timedelta, complex)
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_CELL_FILE = re.compile(r"(?<!\S)\S*ipykernel_\d+[/\\]\d+\.py")

F = TypeVar("F", bound=Callable[[Any], object])
_formatters: dict[type, Callable[[Any], object]] = {}


def formatter(kind: type) -> Callable[[F], F]:
    """@formatter(Invoice)
    def _(invoice): return f"Invoice {invoice.number}, total {invoice.total}"

    Say what a model sees of a type and its subclasses. Return text, or any other value.
    """

    def register(fn: F) -> F:
        _formatters[kind] = fn
        return fn

    return register


@dataclasses.dataclass
class Content:
    """A result that is already text and images, such as an MCP server's."""

    text: str
    images: list[Image] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class Unfinished:
    """An iterator's first items. `value` still yields every one of them."""

    items: list[Any]
    value: Any


@dataclasses.dataclass
class Described:
    text: str = ""
    summary: str = ""
    images: list[Image] = dataclasses.field(default_factory=list)
    figures: list[Any] = dataclasses.field(default_factory=list)
    table: list[list[str]] | None = None
    partial: bool = False
    """The text cannot stand in for the value, so the value needs a name."""
    cut: bool = False


def drained(value: Any) -> Any:
    """A generator does its work only when it is read, so reading it is part of the call."""
    if not isinstance(value, Iterator) or isinstance(value, io.IOBase) or _formatter_for(value):
        return value
    items = list(itertools.islice(value, MOST_ITEMS + 1))
    return Unfinished(items, itertools.chain(items, value)) if len(items) > MOST_ITEMS else items


def describe(value: Any, limit: int = LIMIT) -> Described:
    out = Described()
    if custom := _formatter_for(value):
        value, out.partial = custom(value), True
    if isinstance(value, io.BytesIO | io.StringIO) and not value.closed:
        value, out.partial = value.getvalue(), True
    if isinstance(value, Content):
        out.images, value = list(value.images), value.text
    if isinstance(value, str) and not isinstance(value, enum.Enum):
        out.cut = len(value) > limit
        out.text = clip(value, limit)
        if not out.text.strip():
            out.text = json.dumps(out.text)
    elif isinstance(value, Unfinished):
        out.text = (
            f"More than {MOST_ITEMS:,} items, starting: {describe(value.items, limit - 50).text}"
        )
        out.cut = True
    else:
        encoder = _Encoder(out, limit)
        plain = encoder.plain(value, 0)
        text = plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)
        out.cut |= len(text) > limit
        out.text = clip(text, limit) if text.strip() else type(value).__name__
        if out.cut and isinstance(value, Collection) and not out.summary:
            out.summary = f"{type(value).__name__}, {count(len(value), 'item')}"
    out.summary = out.summary or one_line(out.text)
    return out


def _formatter_for(value: object) -> Callable[[Any], object] | None:
    if not _formatters:
        return None
    return next((_formatters[kind] for kind in type(value).__mro__ if kind in _formatters), None)


class _Encoder:
    """Turns a value into plain JSON until its budget of characters is spent."""

    def __init__(self, out: Described, limit: int) -> None:
        self._out = out
        self._left = limit - 100

    def plain(self, value: Any, depth: int) -> Any:
        if depth and (custom := _formatter_for(value)):
            self._out.partial = True
            if type(formatted := custom(value)) is not type(value) and depth < _DEPTH:
                return self.plain(formatted, depth + 1)
            value = formatted
        if isinstance(value, enum.Enum):
            return self._text(value.value if isinstance(value.value, str) else value.name)
        if isinstance(value, str):
            return self._text(value)
        if (
            value is None
            or isinstance(value, bool | float)
            or (isinstance(value, int) and value.bit_length() < 10_000)
        ):
            self._left -= len(str(value)) + 2
            return value
        if depth > _DEPTH:
            self._out.cut = True
            return self._text("[… nested too deeply]")
        if isinstance(value, datetime.date | datetime.time):
            return self._text(value.isoformat())
        if isinstance(value, _AS_TEXT) or is_instance(value, "uuid", "UUID"):
            return self._text(str(value))
        if is_instance(value, "numpy", "generic"):
            exact = value.dtype.kind in "mM" or type(value.item()) is type(value)
            if value.dtype.kind == "f" and not exact:  # float32's 0.1 is not float64's
                return self.plain(float(str(value)), depth + 1)
            return self._text(str(value)) if exact else self.plain(value.item(), depth + 1)
        if (text := self._rich(value, depth)) is not None:
            self._out.partial = True
            return self._text(text)
        if (fields := _fields(value)) is not None:
            self._out.partial |= not isinstance(value, dict)
            return self._mapping(fields, depth)
        if isinstance(value, set | frozenset) and len(value) <= MOST_ITEMS:
            value = sorted(value, key=repr)  # A set's own order differs from kernel to kernel.
        if isinstance(value, Sequence | set | frozenset | deque) or _is_view(value):
            return self._sequence(value, depth)
        self._out.partial = True
        return self._text(_words(value))

    def _text(self, text: str) -> str:
        limit = max(self._left, 200)
        self._out.cut |= len(text) > limit
        text = clip(text, limit)
        self._left -= len(text) + 4
        return text

    def _mapping(self, fields: Mapping[Any, Any], depth: int) -> dict[str, Any]:
        plain: dict[str, Any] = {}
        self._left -= 4
        for index, (key, item) in enumerate(fields.items()):
            if self._left <= 0:
                self._out.cut = True
                plain["…"] = f"{count(len(fields) - index, 'more key')} cut"
                break
            name = self._text(str(key))
            # One long value leaves room for the keys after it, such as a total or an error.
            reserved = max(min(100 * (len(fields) - index - 1), self._left // 4), 0)
            self._left -= reserved
            plain[repr(key) + " " if name in plain else name] = self.plain(item, depth + 1)
            self._left += reserved
        return plain

    def _sequence(self, items: Any, depth: int) -> list[Any]:
        plain: list[Any] = []
        self._left -= 4
        for item in items:
            if self._left <= 0:
                self._out.cut = True
                plain.append(f"… {count(len(items) - len(plain), 'more item')} cut")
                break
            plain.append(self.plain(item, depth + 1))
        return plain

    def _rich(self, value: Any, depth: int) -> str | None:
        """Words for a table, an array, a picture or bytes; None for anything else."""
        out = self._out
        if (figure := images.figure_of(value)) is not None:
            if figure not in out.figures:
                out.figures.append(figure)
            text = summary = "Figure"
        elif tables.is_table(value):
            table = tables.sample(value, max(self._left // 2 if depth else self._left, 500))
            out.table = out.table or table.grid()
            text, summary = table.text(), table.summary
        elif is_instance(value, "numpy", "ndarray"):
            summary = f"ndarray, shape {value.shape}, {value.dtype}"
            text = f"{summary}\n{_array(value)}"
        elif is_instance(value, "PIL.Image", "Image"):
            if len(out.images) < images.MOST_IMAGES:
                out.images += filter(None, [images.from_picture(value)])
            text = summary = f"Image, {value.width} × {value.height}"
        elif isinstance(value, bytes | bytearray):
            text = summary = count(len(value), "byte")
            if image := images.from_bytes(value):
                out.images.append(image)
            elif value:
                start = value[:2000].decode(errors="backslashreplace")
                text += f"{', starting' if len(value) > 2000 else ''}: {start}"
        else:
            return None
        if not depth:
            out.summary = summary
        return text


def _array(array: Any) -> str:
    floats = {"float_kind": str}  # Each in its shortest exact form.
    texts = dict.fromkeys(("object", "str_kind"), lambda item: one_line(str(item), 200))
    text = sys.modules["numpy"].array2string(
        array, max_line_width=10**6, separator=", ", formatter=floats | texts, threshold=300,
        edgeitems=3 if array.ndim < 4 else 1,
    )  # fmt: skip
    return str(text)


def _fields(value: Any) -> Mapping[Any, Any] | None:
    """A field that is left out of its class's repr may well be a secret."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, type):
        return None
    if dataclasses.is_dataclass(value):
        return {f.name: getattr(value, f.name, None) for f in dataclasses.fields(value) if f.repr}
    if is_instance(value, "pydantic.main", "BaseModel"):
        kind = type(value)
        hidden = {name for name, f in kind.model_fields.items() if f.exclude or not f.repr}
        custom = kind.__pydantic_decorators__
        if custom.field_serializers or custom.model_serializers or custom.computed_fields:
            dumped = value.model_dump(warnings=False, exclude=hidden)
            return dumped if isinstance(dumped, dict) else {"root": dumped}
        return {name: item for name, item in value if name not in hidden}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=False))
    return dict(value) if is_instance(value, "sqlite3", "Row") else None


def _is_view(value: object) -> bool:
    pandas = is_instance(value, "pandas", "Index") or is_instance(
        value, "pandas.api.extensions", "ExtensionArray"
    )
    return pandas or type(value).__name__ in ("dict_keys", "dict_values", "dict_items")


def _words(value: Any) -> str:
    kind = type(value)
    if isinstance(value, int):
        return f"an integer of {value.bit_length():,} bits"
    if kind.__module__.startswith("IPython.") and isinstance(getattr(value, "data", None), str):
        return str(value.data)
    if is_instance(value, "pandas.io.formats.style", "Styler"):
        return tables.sample(value.data, LIMIT).text()
    return without_addresses(clip(str(value), 2 * LIMIT))


def without_addresses(text: str) -> str:
    """Without addresses and cells' file names, which change and so would fail a replay."""
    return _CELL_FILE.sub("cell", _ADDRESS.sub("", text))
