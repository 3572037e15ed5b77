"""Figures and pictures as images of a size that models accept.

A figure is matplotlib's, a picture is PIL's, and an image is what a model gets. matplotlib is
never imported here, as a value can only be its own if the user has imported it already. PIL is
imported for the first file that has to be decoded.
"""

import base64
import dataclasses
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
# Some of PIL's other formats are decoded by running a program. HEIF needs a plugin of the user's.
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF", "AVIF", "HEIF")
_PHOTO_FORMATS = ("JPEG", "MPO", "AVIF", "HEIF")
_EXIF_ORIENTATION = 274


class NoImage(ValueError):
    """Some bytes are in none of the known formats."""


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


def from_picture(picture: Any) -> Image:
    """A picture upright and scaled, as a PNG, or as a JPEG if it is a photo or too large."""
    is_photo = picture.format in _PHOTO_FORMATS
    picture = _upright(picture)
    original = _size(picture)
    if picture.mode.startswith(_DEEP_MODES):
        picture = _stretched_to_8_bits(picture)
    picture = _shrunk(picture)
    if picture.mode not in _PNG_MODES:
        picture = picture.convert("RGBA")
    about = _size(picture)
    if about != original:
        about += f", scaled from {original}"

    buffer = io.BytesIO()
    if not is_photo:
        picture.save(buffer, "PNG", compress_level=3)
        if buffer.tell() <= MOST_BYTES:
            return _image("image/png", buffer.getvalue(), about)
    buffer = io.BytesIO()
    on_white(picture).save(buffer, "JPEG", quality=85)
    return _image("image/jpeg", buffer.getvalue(), about)


def _image(mime: Any, data: bytes, about: str) -> Image:
    return Image(mime, base64.b64encode(data).decode(), about=about)


def _size(picture: Any) -> str:
    return f"{picture.width} × {picture.height}"


def _upright(picture: Any) -> Any:
    """A camera stores its pixels as the sensor lay, with a tag that says how to turn them."""
    from PIL import ImageOps

    if picture.getexif().get(_EXIF_ORIENTATION, 1) == 1:
        return picture
    return ImageOps.exif_transpose(picture)


def on_white(picture: Any) -> Any:
    """The picture in RGB. A plain conversion would turn a transparent background black."""
    import PIL.Image

    picture = picture.convert("RGBA")
    paper = PIL.Image.new("RGB", picture.size, "white")
    paper.paste(picture, mask=picture)
    return paper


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
    if picture.mode in ("1", "P"):
        # In these modes PIL drops pixels instead of blending them, which loses thin lines.
        picture = picture.convert("RGBA")
    size = [max(int(side * scale), 1) for side in picture.size]
    # Reducing by a whole factor first is faster, but not every mode allows it.
    reducing_gap = 2.0 if picture.mode in ("RGB", "L") else None
    return picture.resize(size, reducing_gap=reducing_gap)


def opened(data: bytes) -> Any:
    """The picture in a file's bytes, not yet decoded."""
    import PIL.Image

    # Loading all of PIL's formats is slow, and the two usual ones need none of that.
    if data.startswith(tuple(_MAGIC_NUMBERS)):
        return PIL.Image.open(io.BytesIO(data), formats=("PNG", "JPEG"))
    PIL.Image.init()
    formats = [name for name in _FORMATS if name in PIL.Image.OPEN]
    try:
        return PIL.Image.open(io.BytesIO(data), formats=formats)
    except PIL.UnidentifiedImageError:
        raise NoImage from None


def from_file(data: bytes) -> Image:
    """The image in a file of any usual format. Raises ValueError, with the cause, if none is."""
    try:
        picture = opened(data)
        frames = getattr(picture, "n_frames", 1)
        # All of it is decoded, since a server would refuse a broken image.
        picture.load()
        if frames == 1 and len(data) <= MOST_BYTES and _can_go_as_it_is(picture):
            return _image(picture.get_format_mimetype(), data, _size(picture))
        image = from_picture(picture)
    except NoImage:
        raise
    except Exception as error:
        reason = str(error).partition(" <_io.")[0].rstrip(".")
        raise ValueError(f"the image cannot be decoded ({reason}).") from None
    # A phone's photo holds further frames that are only its depth or its brightness.
    if frames > 1 and picture.format != "MPO":
        return dataclasses.replace(image, about=f"{image.about}, the first of {frames} frames")
    return image


def _can_go_as_it_is(picture: Any) -> bool:
    return (
        picture.format in ("PNG", "JPEG")
        and picture.mode in _PNG_MODES
        and max(picture.size) <= MOST_PIXELS
        # These tags may turn it on its side, and may say where it was taken.
        and not picture.getexif()
    )


def from_bytes(data: bytes | bytearray) -> Image | None:
    """The image in bytes that may be anything. None unless they are a whole PNG or JPEG file."""
    if not data.startswith(tuple(_MAGIC_NUMBERS)):
        return None
    try:
        return from_file(bytes(data))
    except ValueError:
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
