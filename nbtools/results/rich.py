"""Values that are more than JSON: figures, tables, arrays, pictures and bytes.

Each becomes a few words, and may add an image, a figure or a table to the description.
"""

import sys
from typing import Any, NamedTuple

from nbtools.results import images, records, tables
from nbtools.results.described import Described
from nbtools.util.imports import is_instance
from nbtools.util.text import count, one_line

_SHOWN_BYTES = 2000
# numpy shows only the corners of an array with more items than this.
_WHOLE_ARRAY_ITEMS = 300
_ARRAY_ITEM_CHARACTERS = 200


class Caption(NamedTuple):
    """The words that stand for a rich value: `text` for the model and `summary` for the user."""

    text: str
    summary: str


def caption(value: Any, described: Described, table_limit: int) -> Caption | None:
    """Words for a rich value, whose other forms go into `described`. None for any other value."""
    figure = images.figure_of(value)
    if figure is not None:
        return _figure(figure, described)
    if tables.is_table(value):
        return _table(value, described, table_limit)
    if is_instance(value, "numpy", "ndarray"):
        return _array(value)
    if is_instance(value, "PIL.Image", "Image"):
        return _picture(value, described)
    if isinstance(value, bytes | bytearray):
        return _bytes(value, described)
    return None


def _figure(figure: Any, described: Described) -> Caption:
    if figure not in described.figures:
        described.figures.append(figure)
    return Caption("Figure", "Figure")


def _table(frame: Any, described: Described, limit: int) -> Caption:
    table = tables.sample(frame, limit)
    if not described.table:
        described.table = table.grid()
    return Caption(table.text(), table.summary)


def _array(array: Any) -> Caption:
    summary = f"ndarray, shape {array.shape}, {array.dtype}"
    items = sys.modules["numpy"].array2string(
        array,
        max_line_width=10**6,
        separator=", ",
        # `str` gives each float in its shortest exact form, where numpy would round it.
        formatter={"float_kind": str, "object": _array_item, "str_kind": _array_item},
        threshold=_WHOLE_ARRAY_ITEMS,
        # The corners multiply with each dimension.
        edgeitems=3 if array.ndim < 4 else 1,
    )
    return Caption(f"{summary}\n{items}", summary)


def _array_item(item: object) -> str:
    return one_line(str(records.said(item)), _ARRAY_ITEM_CHARACTERS)


def _picture(picture: Any, described: Described) -> Caption:
    if len(described.images) < images.MOST_IMAGES:
        image = images.from_picture(picture)
        if image:
            described.images.append(image)
    size = f"Image, {picture.width} × {picture.height}"
    return Caption(size, size)


def _bytes(data: bytes | bytearray, described: Described) -> Caption:
    size = count(len(data), "byte")
    if not data:
        return Caption(size, size)
    image = images.from_bytes(data)
    if image:
        described.images.append(image)
        return Caption(size, size)
    start = data[:_SHOWN_BYTES].decode(errors="backslashreplace")
    if len(data) > _SHOWN_BYTES:
        return Caption(f"{size}, starting: {start}", size)
    return Caption(f"{size}: {start}", size)
