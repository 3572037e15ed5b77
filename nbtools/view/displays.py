"""What a tool displayed while it ran, sorted into pictures and everything else.

Pictures get a row of their own and are always in sight. The rest shows when a call is opened.
"""

import base64
import re

from nbtools.record import Call, Json
from nbtools.running.capture import DISPLAY_CHARACTERS, MOST_DISPLAYS
from nbtools.util.text import count
from nbtools.view import attachments

_SVG = "image/svg+xml"
_PICTURE_TYPES = ("image/png", "image/jpeg", _SVG)
_UNSENT_IMAGES = re.compile(r"^\[([\d,]+ more images?) not sent\]$", re.MULTILINE)


def has_pictures(call: Call) -> bool:
    if call.images:
        return True
    return any(map(_picture_type, _displays(call)))


def picture_urls(call: Call) -> list[str]:
    """Each of the call's pictures as a data URL."""
    urls = []
    for display in _displays(call):
        mime = _picture_type(display)
        if mime:
            urls.append(_data_url(mime, display[mime]))
    if not urls:
        # Displays are not saved, so a restored call has only the images that the model got.
        urls = [image.url for image in call.images if not image.name]
    thumbnails = [attachments.thumbnail_url(image) for image in call.images if image.name]
    return urls + list(filter(None, thumbnails))


def left_out(call: Call) -> str:
    """What the call showed that the timeline cannot, and how to get it."""
    if call.live.dropped:
        return (
            f"{count(call.live.dropped, 'display')} not kept: a call keeps {MOST_DISPLAYS}, of up "
            f"to {DISPLAY_CHARACTERS // 10**6} MB each. Run the function in a cell to see them all."
        )
    if not call.images or call.live.displays:
        return ""
    unsent = _UNSENT_IMAGES.search(call.content)
    if unsent is None:
        return ""
    return f"{unsent[1]} not saved with the turn. Run the function in a cell to see them all."


def other_displays(call: Call) -> list[Json]:
    """The MIME bundles that are not pictures."""
    return [display for display in _displays(call) if not _picture_type(display)]


def _displays(call: Call) -> list[Json]:
    return list(call.live.displays)


def _picture_type(display: Json) -> str | None:
    """The image type under which a display is shown, if it is a picture."""
    for mime in _PICTURE_TYPES:
        if mime in display:
            return mime
    return None


def _data_url(mime: str, data: str | bytes) -> str:
    # In a MIME bundle, an SVG is its source text. Other images are bytes, or base64 already.
    if mime == _SVG and isinstance(data, str):
        data = data.encode()
    if isinstance(data, bytes):
        data = base64.b64encode(data).decode()
    unwrapped = "".join(str(data).split())
    return f"data:{mime};base64,{unwrapped}"
