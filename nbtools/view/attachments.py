"""What a timeline says of the files and pictures that went with a question or a result."""

import base64
import io
import itertools
import weakref

from nbtools.record import Attachment, Call, Image, Round
from nbtools.util.text import count, one_line
from nbtools.view import shortening

_THUMBNAIL_SIZE = (320, 160)

_thumbnails: "weakref.WeakKeyDictionary[Image, str]" = weakref.WeakKeyDictionary()


def line(part: Attachment) -> str:
    return one_line(f"Attached {part.name} · {part.about}", 300)


def thumbnail_url(image: Image) -> str:
    """A small copy as a data URL, since the record beside the page already holds the image.

    It is empty for an image that cannot be decoded, which only a damaged record holds.
    """
    url = _thumbnails.get(image)
    if url is None:
        url = _thumbnails[image] = _thumbnail_url(image)
    return url


def _thumbnail_url(image: Image) -> str:
    from nbtools.results import images

    buffer = io.BytesIO()
    try:
        picture = images.opened(base64.b64decode(image.data))
        picture.thumbnail(_THUMBNAIL_SIZE)
        images.on_white(picture).save(buffer, "JPEG", quality=75)
    except Exception:
        return ""
    return Image("image/jpeg", base64.b64encode(buffer.getvalue()).decode()).url


def received(call: Call, round: Round, following: Round | None) -> str:
    """Words to follow the size of a result's text, such as " and 1 image"."""
    sent: list[Attachment] = []
    unsent: list[Attachment] = []
    earlier_calls = itertools.takewhile(lambda other: other is not call, round.calls)
    first = sum(len(other.attachments) for other in earlier_calls)
    is_stub = call in shortening.as_carried(call, following).stubs
    for index, part in enumerate(call.attachments, first):
        if not is_stub and _arrived(part, index, following):
            sent.append(part)
        else:
            unsent.append(part)

    words = ""
    if sent:
        words += f" and {_counted(sent)}"
    if unsent:
        words += f", but not {_counted(unsent)}"
    return words


def reached_model(request: Round | None) -> bool:
    """Only a request that the model began to answer is known to have reached it."""
    return request is not None and (request.stop is not None or request.first_token is not None)


def _arrived(part: Attachment, index: int, request: Round | None) -> bool:
    if request is None or not reached_model(request):
        return False
    if request.blind and isinstance(part, Image):
        return False
    return index not in request.unsent


def _counted(parts: list[Attachment]) -> str:
    images = sum(isinstance(part, Image) for part in parts)
    amounts = {"image": images, "PDF": len(parts) - images}
    return " and ".join(count(amount, noun) for noun, amount in amounts.items() if amount)
