"""A numpy array as text: all of it if it fits, or else its range and its corners."""

import sys
from typing import Any

from nbtools.results import profiles
from nbtools.results.cells import Writer, Written
from nbtools.results.described import TooLong
from nbtools.results.profiles import Profile
from nbtools.results.surveys import EXACT_NUMBERS

# How many items are shown at each end of each axis, as they are tried.
_EDGES = (10, 3, 1)
_ITEM_WIDTH = 200


def summary(array: Any) -> str:
    return f"{type(array).__name__}, shape {array.shape}, {array.dtype}"


def whole(array: Any, limit: int) -> str | None:
    """The shape and every item. None if that does not fit."""
    if 3 * array.size > limit:
        return None
    writer = Writer(limit, always_quote=True)
    text = _within(array, summary(array), writer, max(array.shape, default=0), limit)
    return None if writer.cut else text


def outline(array: Any, limit: int) -> str:
    heading = f"{summary(array)}, cut"
    if has_range(array) and array.size <= EXACT_NUMBERS:
        heading += f"\nOf all items: {profile(array).text(0)}"
    edges = _EDGES if array.ndim == 1 else _EDGES[1:]
    for edge in edges:
        text = _within(array, heading, Writer(_ITEM_WIDTH, always_quote=True), edge, limit)
        if text:
            return text
    return f"{heading}\n[… items not shown …]"


def has_range(array: Any) -> bool:
    is_masked = hasattr(array, "mask")
    return array.size > 0 and array.dtype.kind in "iufmM" and not is_masked


def profile(array: Any) -> Profile:
    """The NaNs and the range of an array that `has_range`."""
    numpy = sys.modules["numpy"]
    found = Profile(array.size)
    flags = ["external_loop", "buffered"]
    for piece in numpy.nditer(array, flags=flags, buffersize=profiles.PIECE_ROWS):
        nans = int(numpy.count_nonzero(piece != piece))
        found.nans += nans
        if nans < len(piece):
            found.add_range(numpy.fmin.reduce(piece), numpy.fmax.reduce(piece))
    return found


def _within(array: Any, heading: str, writer: Writer, edge: int, limit: int) -> str | None:
    try:
        items = _Brackets(array, writer, edge, limit - len(heading) - 1).text(())
    except TooLong:
        return None
    return f"{heading}\n{items}"


class _Brackets:
    """Writes an array as nested lists, with `edge` items from each end of each axis."""

    def __init__(self, array: Any, writer: Writer, edge: int, room: int) -> None:
        self._array = array
        self._writer = writer
        self._edge = edge
        self._room = room

    def text(self, place: tuple[int, ...]) -> str:
        """The part of the array whose leading indexes are `place`."""
        if len(place) == self._array.ndim:
            return self._charged(self._writer.write(self._item(place)))
        length = self._array.shape[len(place)]
        hidden = max(length - 2 * self._edge, 0)
        shown: Any = range(length)
        if hidden:
            shown = [*shown[: self._edge], *shown[-self._edge :]]
        parts = [self.text((*place, index)) for index in shown]
        if hidden:
            parts.insert(self._edge, self._charged(f"… {hidden:,} not shown …"))
        separator = ", " if len(place) == self._array.ndim - 1 else ",\n"
        self._charged(separator * max(len(parts), 1))
        return f"[{separator.join(parts)}]"

    def _item(self, place: tuple[int, ...]) -> Any:
        item = self._array[place]
        masked_arrays = sys.modules.get("numpy.ma")
        if masked_arrays and item is masked_arrays.masked:
            return Written("masked")
        return item

    def _charged(self, text: str) -> str:
        self._room -= len(text)
        if self._room < 0:
            raise TooLong
        return text
