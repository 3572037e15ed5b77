"""Figures and pictures as images of a size that models accept."""

import base64
import io
import sys
from typing import Any

from nbtools.record import Image, Json
from nbtools.util.imports import is_instance

MOST_IMAGES = 4
MOST_PIXELS = 1568
MOST_BYTES = 3_500_000
_SIGNATURES: dict[bytes, Any] = {
    b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
}


def figure_of(value: Any) -> Any:
    """The matplotlib figure that a plotting call's usual return value belongs to, if any."""
    if "matplotlib.figure" not in sys.modules:
        return None
    if is_instance(value, "numpy", "ndarray") and value.dtype == object and value.size:
        value = value.flat[0]
    elif isinstance(value, list | tuple) and 0 < len(value) < 100:
        figures = {
            figure_of(item) if not isinstance(item, list | tuple) else None for item in value
        }
        return figures.pop() if len(figures) == 1 else None
    if is_instance(value, "matplotlib.artist", "Artist") or is_instance(
        value, "seaborn.axisgrid", "Grid", "JointGrid"
    ):
        figure = value.figure
        return getattr(figure, "figure", None)  # from a subfigure to the whole
    return None


def open_figures() -> list[Any]:
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    managers = helpers.Gcf.get_all_fig_managers() if helpers else []
    return [manager.canvas.figure for manager in sorted(managers, key=lambda m: m.num)]


def close(figure: Any) -> None:
    sys.modules["matplotlib._pylab_helpers"].Gcf.destroy_fig(figure)


def from_figure(figure: Any) -> Image | None:
    buffer = io.BytesIO()
    dpi = min(figure.dpi, MOST_PIXELS / max(figure.get_size_inches()))
    # Without matplotlib's version in it, the same plot gives the same bytes.
    figure.savefig(buffer, format="png", dpi=dpi, bbox_inches="tight", metadata={"Software": None})
    return from_bytes(buffer.getvalue())


def from_picture(picture: Any) -> Image | None:
    if picture.mode.startswith(("I", "F")):  # deeper than 8 bits: stretch its range
        picture = picture.convert("F")
        low, high = picture.getextrema()
        picture = picture.point(lambda v: (v - low) * (255 / (high - low or 1))).convert("L")
    if (scale := MOST_PIXELS / max(picture.size)) < 1:
        size = [max(int(side * scale), 1) for side in picture.size]
        picture = picture.resize(size, reducing_gap=2.0 if picture.mode in ("RGB", "L") else None)
    if picture.mode not in ("RGB", "RGBA", "L", "P"):
        picture = picture.convert("RGBA")
    buffer = io.BytesIO()
    picture.save(buffer, "PNG", compress_level=3)
    if buffer.tell() > MOST_BYTES:
        picture.convert("RGB").save(buffer := io.BytesIO(), "JPEG", quality=85)
    return from_bytes(buffer.getvalue())


def from_bytes(data: bytes | bytearray) -> Image | None:
    for signature, mime in _SIGNATURES.items():
        if data.startswith(signature) and len(data) <= MOST_BYTES:
            return Image(mime, base64.b64encode(data).decode())
    return None


def from_display(data: Json) -> Image | None:
    for mime in _SIGNATURES.values():
        if form := data.get(mime):
            try:
                return from_bytes(form if isinstance(form, bytes) else base64.b64decode(form))
            except (ValueError, TypeError):
                return None
    return None
