"""Figures and pictures as images of a size that models accept.

A figure is matplotlib's, a picture is PIL's, and an image is what a model gets. Neither library is
imported here: a value can only be theirs if the user has imported them already.
"""

import base64
import io
import sys
from typing import Any

from nbtools.record import Image, Json
from nbtools.util.imports import is_instance

MOST_IMAGES = 4
"""How many images a model gets from one call."""
MOST_PIXELS = 1568
"""The length of an image's longer side."""
MOST_BYTES = 3_500_000

# The first bytes of a file in each format.
_MAGIC_NUMBERS: dict[bytes, Any] = {
    b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
}
# A list of this length or more is taken for data, and not searched for a plot's artists.
_TOO_MANY_ARTISTS = 100
_PNG_MODES = ("RGB", "RGBA", "L", "P")
# PIL's modes for integers and floats of more than 8 bits begin with these letters.
_DEEP_MODES = ("I", "F")


def figure_of(value: Any) -> Any:
    """The matplotlib figure that a plotting call's usual return value belongs to, if any."""
    if "matplotlib.figure" not in sys.modules:
        return None
    if isinstance(value, list | tuple) and 0 < len(value) < _TOO_MANY_ARTISTS:
        return _shared_figure(value)
    if is_instance(value, "numpy", "ndarray") and value.dtype == object and value.size:
        # `subplots` returns its axes in an array.
        value = value.flat[0]
    is_artist = is_instance(value, "matplotlib.artist", "Artist")
    if is_artist or is_instance(value, "seaborn.axisgrid", "Grid", "JointGrid"):
        # The first step may reach only a subfigure. The second reaches the whole.
        return getattr(value.figure, "figure", None)
    return None


def _shared_figure(items: list[Any] | tuple[Any, ...]) -> Any:
    """The one figure to which all the items belong, such as the lines that `plot` returns."""
    figures = set()
    for item in items:
        if isinstance(item, list | tuple):
            return None
        figures.add(figure_of(item))
    if len(figures) == 1:
        return figures.pop()
    return None


def open_figures() -> list[Any]:
    """The figures that pyplot holds open, in the order of their numbers."""
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    if not helpers:
        return []
    managers = sorted(helpers.Gcf.get_all_fig_managers(), key=lambda manager: manager.num)
    return [manager.canvas.figure for manager in managers]


def close(figure: Any) -> None:
    """Close one of `open_figures`."""
    sys.modules["matplotlib._pylab_helpers"].Gcf.destroy_fig(figure)


def from_figure(figure: Any) -> Image | None:
    """Draw a figure, at a lower resolution than its own if that would be too large."""
    buffer = io.BytesIO()
    dpi = min(figure.dpi, MOST_PIXELS / max(figure.get_size_inches()))
    # Without matplotlib's version in it, the same plot gives the same bytes.
    figure.savefig(buffer, format="png", dpi=dpi, bbox_inches="tight", metadata={"Software": None})
    return from_bytes(buffer.getvalue())


def from_picture(picture: Any) -> Image | None:
    """A picture as a PNG, or as a JPEG if the PNG would be too large."""
    if picture.mode.startswith(_DEEP_MODES):
        picture = _stretched_to_8_bits(picture)
    picture = _shrunk(picture)
    if picture.mode not in _PNG_MODES:
        picture = picture.convert("RGBA")
    buffer = io.BytesIO()
    picture.save(buffer, "PNG", compress_level=3)
    if buffer.tell() > MOST_BYTES:
        buffer = io.BytesIO()
        picture.convert("RGB").save(buffer, "JPEG", quality=85)
    return from_bytes(buffer.getvalue())


def _stretched_to_8_bits(picture: Any) -> Any:
    """Map the darkest pixel to black and the lightest to white. PIL itself would clip them."""
    picture = picture.convert("F")
    low, high = picture.getextrema()
    scale = 255 / (high - low or 1)
    return picture.point(lambda level: (level - low) * scale).convert("L")


def _shrunk(picture: Any) -> Any:
    scale = MOST_PIXELS / max(picture.size)
    if scale >= 1:
        return picture
    size = [max(int(side * scale), 1) for side in picture.size]
    # Reducing by a whole factor first is faster, but not every mode allows it.
    reducing_gap = 2.0 if picture.mode in ("RGB", "L") else None
    return picture.resize(size, reducing_gap=reducing_gap)


def from_bytes(data: bytes | bytearray) -> Image | None:
    """The image in the bytes of a PNG or JPEG file. None for other bytes, or too many."""
    if len(data) > MOST_BYTES:
        return None
    for magic_number, mime in _MAGIC_NUMBERS.items():
        if data.startswith(magic_number):
            return Image(mime, base64.b64encode(data).decode())
    return None


def from_display(bundle: Json) -> Image | None:
    """The image in a display's MIME bundle, which may hold it as bytes or in base64."""
    for mime in _MAGIC_NUMBERS.values():
        form = bundle.get(mime)
        if not form:
            continue
        if isinstance(form, bytes):
            return from_bytes(form)
        try:
            return from_bytes(base64.b64decode(form))
        except (ValueError, TypeError):
            return None
    return None
