"""Values that are more than JSON: figures, charts, tables, arrays, pictures and bytes.

Each becomes words, and may add an image, a figure, a chart or a table to the description. The
modules for tables, arrays and charts are imported on first use, as most results need none of them.
"""

import base64
import codecs
from typing import Any, NamedTuple

from nbtools.record import Attachment, Image
from nbtools.results import images
from nbtools.results.described import MOST_DOCUMENTS, Caption, Described, TooLong
from nbtools.util.imports import is_instance
from nbtools.util.text import clip, count

_SHOWN_BINARY_BYTES = 500
_ROOM_FOR_A_SIZE = 50
_LEAST_TEXT = 200


class Room(NamedTuple):
    """How many characters a caption may take."""

    limit: int
    may_cut: bool = True
    """If not, a table or an array that does not fit raises `TooLong` before it is profiled."""


def caption(value: Any, described: Described, room: Room) -> Caption | None:
    """Words for a rich value, whose other forms go into `described`. None for any other value."""
    figure = images.figure_of(value)
    if figure is not None:
        return _figure(figure, described)
    if is_table(value):
        return _table(value, described, room)
    if is_instance(value, "numpy", "ndarray"):
        return _array(value, room)
    if is_chart(value):
        return _chart(value, described, room)
    return _picture_or_file(value, described, room)


def _picture_or_file(value: Any, described: Described, room: Room) -> Caption | None:
    if is_instance(value, "nbtools.results.files", "File"):
        return _file(value.part, described, room)
    if is_instance(value, "PIL.Image", "Image"):
        return _picture(value, described)
    if is_instance(value, "IPython.core.display", "Image"):
        return _displayed_image(value, described)
    if isinstance(value, bytes | bytearray):
        return _bytes(value, described, room.limit)
    return None


def brief_caption(value: Any) -> Caption | None:
    """A few words for a rich value that sits in a table's cell, and is not looked into."""
    if is_table(value):
        from nbtools.results import tables

        words = tables.summary(frame_of(value))
    elif is_instance(value, "PIL.Image", "Image"):
        words = f"Image, {value.width} × {value.height}"
    elif is_chart(value):
        words = "Chart"
    elif isinstance(value, bytes | bytearray):
        return _text_in_bytes(value, _SHOWN_BINARY_BYTES)
    else:
        return None
    return Caption(f"{words}, not shown", words, cut=True)


def is_chart(value: object) -> bool:
    is_plotly = is_instance(value, "plotly.basedatatypes", "BaseFigure")
    return is_plotly or is_instance(value, "altair", "TopLevelMixin")


def is_table(value: object) -> bool:
    return (
        is_instance(value, "pandas", "DataFrame", "Series")
        or is_instance(value, "polars", "DataFrame", "Series")
        or is_instance(value, "nbtools.results.frames", "Frame")
        or _is_styler(value)
    )


def _is_styler(value: object) -> bool:
    return is_instance(value, "pandas.io.formats.style", "Styler")


def frame_of(table: Any) -> Any:
    from nbtools.results import frames, pandas_frames, polars_frames, styled

    if isinstance(table, frames.Frame):
        return table
    if is_instance(table, "polars", "DataFrame", "Series"):
        return polars_frames.frame_of(table)
    if _is_styler(table):
        table = styled.visible(table)
    return pandas_frames.frame_of(table)


def _figure(figure: Any, described: Described) -> Caption:
    if figure not in described.figures:
        described.figures.append(figure)
    return Caption("Figure", "Figure")


def _table(table: Any, described: Described, room: Room) -> Caption:
    from nbtools.results import tables

    frame = frame_of(table)
    # The user sees a Styler in its own style.
    if not described.table and not _is_styler(table):
        described.table = tables.grid(frame)
    return _whole_or_outline(tables, frame, room)


def _array(array: Any, room: Room) -> Caption:
    from nbtools.results import arrays

    return _whole_or_outline(arrays, array, room)


def _whole_or_outline(module: Any, value: Any, room: Room) -> Caption:
    """`module` is `tables` or `arrays`, which have these three functions in common."""
    text = module.whole(value, room.limit)
    if text is not None:
        return Caption(text, module.summary(value))
    if not room.may_cut:
        raise TooLong
    return Caption(module.outline(value, room.limit), module.summary(value), cut=True)


def _chart(chart: Any, described: Described, room: Room) -> Caption:
    from nbtools.results import charts

    if not any(chart is other for other in described.charts):
        described.charts.append(chart)
    return charts.caption(chart, room.limit)


def _picture(picture: Any, described: Described) -> Caption:
    has_room = len(described.images) < images.MOST_IMAGES
    image = images.from_picture(picture) if has_room else None
    return _attached(image, f"Image, {picture.width} × {picture.height}", described)


def _attached(image: Image | None, words: str, described: Described) -> Caption:
    if image is None:
        return Caption(f"{words}, not sent", words, cut=True)
    described.images.append(image)
    return Caption(words, words)


def _displayed_image(shown: Any, described: Described) -> Caption:
    """IPython's `Image` holds a file's bytes, the same in base64, or only an address."""
    data = shown.data
    if not data:
        return Caption(f"Image at {shown.url}, not fetched", "Image")
    if isinstance(data, str):
        data = base64.b64decode(data)
    try:
        image = images.from_file(data)
    except ValueError:
        image = None
    return _attached(image, "Image", described)


def _file(part: Attachment, described: Described, room: Room) -> Caption:
    words = f"{part.name}, {part.about}"
    if isinstance(part, Image):
        has_room = len(described.images) < images.MOST_IMAGES
        return _attached(part if has_room else None, words, described)
    if not part.data:
        text = f"{words}:\n{part.text}"
        return Caption(clip(text, max(room.limit, _LEAST_TEXT)), words, cut=len(text) > room.limit)
    if len(described.documents) >= MOST_DOCUMENTS:
        return Caption(f"{words}, not sent", words, cut=True)
    described.documents.append(part)
    return Caption(words, words)


def _bytes(data: bytes | bytearray, described: Described, limit: int) -> Caption:
    image = images.from_bytes(data)
    if image:
        return _attached(image, count(len(data), "byte"), described)
    return _text_in_bytes(data, max(limit - _ROOM_FOR_A_SIZE, _ROOM_FOR_A_SIZE))


def _text_in_bytes(data: bytes | bytearray, room: int) -> Caption:
    """Bytes as the text that they hold, or else as Python writes them."""
    size = count(len(data), "byte")
    if not data:
        return Caption(size, size)
    start = bytes(data[:room])
    try:
        # This decoder lets the cut fall inside a character.
        text = codecs.getincrementaldecoder("utf-8")().decode(start, final=len(data) <= room)
    except UnicodeDecodeError:
        start = start[: min(room // 4, _SHOWN_BINARY_BYTES)]
        text = repr(start)
    if len(start) < len(data):
        return Caption(f"{size}, cut, starting: {text}", size, cut=True)
    return Caption(f"{size}: {text}", size)
