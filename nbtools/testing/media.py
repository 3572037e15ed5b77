"""The images and PDFs in a request: their shapes on each protocol, and what is refused of them."""

import base64
import re
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from .checks import one_of, refuse, required
from .wire import Json

_PDF = "application/pdf"
# The first bytes of each kind of file that the providers take.
_SIGNATURES = {
    "image/png": b"\x89PNG\r\n\x1a\n",
    "image/jpeg": b"\xff\xd8\xff",
    "image/gif": b"GIF8",
    "image/webp": b"RIFF",
    _PDF: b"%PDF-",
}
_IMAGE_TYPES = [mime for mime in _SIGNATURES if mime != _PDF]
_DETAILS = ["auto", "low", "high", "original"]
_DATA_URL = re.compile(r"data:([^;,]*);base64,")
_MOST_IMAGES = {"chat": 500, "responses": 500, "messages": 100}
# Anthropic's limits on one image. The lesser side applies to a request with many.
_MOST_BASE64 = 10 * 1024 * 1024
_LONGEST_SIDE = 8000
_LONGEST_SIDE_OF_MANY = 2000
_MANY = 20


class Attachment(NamedTuple):
    """An image or a PDF in a request. Only a PDF has a name."""

    mime: str
    data: bytes
    name: str = ""


def check(protocol: str, history: Any) -> None:
    """Refuse the files that the real API would not take."""
    images = {where: file for where, file in find(protocol, history) if file.mime != _PDF}
    most = _MOST_IMAGES[protocol]
    if len(images) > most:
        refuse("body", f"too many images: at most {most} are allowed")
    if protocol != "messages":
        return
    longest = _LONGEST_SIDE_OF_MANY if len(images) > _MANY else _LONGEST_SIDE
    for where, image in images.items():
        if len(image.data) * 4 / 3 > _MOST_BASE64:
            refuse(where, "image exceeds 10 MB maximum")
        if image.mime == "image/png" and _longer_side(image.data) > longest:
            refuse(where, f"image dimensions exceed max allowed size: {longest} pixels")


def _longer_side(png: bytes) -> int:
    return int(max(struct.unpack(">II", png[16:24].ljust(8, b"\0"))))


def find(protocol: str, history: Any) -> Iterator[tuple[str, Attachment]]:
    """Each file that a history holds inline, with its path."""
    return _files_in(history, "input" if protocol == "responses" else "messages")


def _files_in(items: Any, where: str) -> Iterator[tuple[str, Attachment]]:
    if not isinstance(items, list):
        return
    for index, item in enumerate(items):
        read = _READERS.get(item.get("type"))
        if read:
            file = read(item, f"{where}.{index}")
            if file:
                yield f"{where}.{index}", file
        for key in ("content", "output"):
            if isinstance(item.get(key), list):
                yield from _files_in(item[key], f"{where}.{index}.{key}")


def _chat_image(part: Json, where: str) -> Attachment | None:
    image = required(part, "image_url", dict, where)
    where += ".image_url"
    one_of(image.get("detail", "auto"), _DETAILS, f"{where}.detail")
    return _image_at(required(image, "url", str, where), f"{where}.url")


def _chat_file(part: Json, where: str) -> Attachment | None:
    return _openai_file(required(part, "file", dict, where), f"{where}.file")


def _responses_image(part: Json, where: str) -> Attachment | None:
    # A message must state the detail, and a call's output need not.
    if ".output." not in where or part.get("detail") is not None:
        one_of(part.get("detail"), _DETAILS, f"{where}.detail")
    if part.get("file_id"):
        return None
    return _image_at(required(part, "image_url", str, where), f"{where}.image_url")


def _image_at(url: str, where: str) -> Attachment | None:
    if url.startswith(("http://", "https://")):
        return None
    return _from_data_url(url, _IMAGE_TYPES, where)


def _openai_file(file: Json, where: str) -> Attachment | None:
    if file.get("file_id") or file.get("file_url"):
        return None
    name = required(file, "filename", str, where)
    url = required(file, "file_data", str, where)
    return _from_data_url(url, [_PDF], f"{where}.file_data")._replace(name=name)


def _messages_block(block: Json, where: str) -> Attachment | None:
    source = required(block, "source", dict, where)
    where += ".source"
    is_image = block["type"] == "image"
    kinds = ["base64", "url", "file"] if is_image else ["base64", "url", "file", "text", "content"]
    if one_of(source.get("type"), kinds, f"{where}.type") != "base64":
        return None
    mimes = _IMAGE_TYPES if is_image else [_PDF]
    mime = one_of(source.get("media_type"), mimes, f"{where}.media_type")
    file = _decoded(mime, required(source, "data", str, where), f"{where}.data")
    return file._replace(name=block.get("title") or "")


def _from_data_url(url: str, mimes: list[str], where: str) -> Attachment:
    start = _DATA_URL.match(url)
    if start is None:
        refuse(where, "must be a data URL in base64")
    return _decoded(one_of(start[1], mimes, where), url[start.end() :], where)


def _decoded(mime: str, text: str, where: str) -> Attachment:
    try:
        data = base64.b64decode(text, validate=True)
    except ValueError:
        refuse(where, f"the {mime} is not valid base64")
    # A PDF's header may follow a few other bytes.
    start = data.find(_SIGNATURES[mime], 0, 1024)
    if start < 0 or (start > 0 and mime != _PDF):
        refuse(where, f"the data does not match its media type, {mime}")
    return Attachment(mime, data)


_READERS = {
    "image_url": _chat_image,
    "file": _chat_file,
    "input_image": _responses_image,
    "input_file": _openai_file,
    "image": _messages_block,
    "document": _messages_block,
}
