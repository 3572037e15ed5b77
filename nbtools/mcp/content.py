"""Turn a server's result into a Python value.

A result has a list of content blocks, and may also have structured data. Each block becomes text
or an image, and one that a model cannot take, such as audio, becomes a note that says so.

Most servers repeat their structured data in the text, and then the data alone is the value. Some
send only a summary as text, and then the value is that text followed by the data as JSON.
"""

import base64
import io
import json
from typing import Any

from nbtools.errors import ToolError
from nbtools.record import Image, Json
from nbtools.results import images
from nbtools.results.describe import Content
from nbtools.util.text import count

_IMAGE_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP")


def value_of(result: Json) -> Any:
    """The value of a result. Raises ToolError if the result is an error."""
    pictures: list[Image] = []
    texts = []
    for block in result.get("content", ()):
        text = _read_block(block, pictures)
        if text:
            texts.append(text)
    failed = result.get("isError")

    data = result.get("structuredContent")
    if data is not None:
        if _only_repeat(texts, data):
            texts = []
        value = _unwrap(data)
        if not (texts or pictures or failed):
            return value
        texts.append(_as_text(value))

    if failed:
        raise ToolError("\n".join(texts))
    return _combine(texts, pictures)


def _combine(texts: list[str], pictures: list[Image]) -> Content | str | None:
    text = "\n".join(texts)
    if pictures:
        return Content(text or count(len(pictures), "image"), pictures)
    return text or None


def _unwrap(data: Any) -> Any:
    """Undo the Python SDK's wrapping of any value that is not an object as {"result": value}."""
    if isinstance(data, dict) and list(data) == ["result"]:
        return data["result"]
    return data


def _only_repeat(texts: list[str], data: Any) -> bool:
    """Whether the texts say just what the structured data does, as they are or read as JSON."""
    value = _unwrap(data)
    # One block may hold the data or the value in it, or each block may hold one item of a list.
    repeats = ([data], [value], value)
    if texts in repeats:
        return True
    return [_parse_if_json(text) for text in texts] in repeats


def _parse_if_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False)


def _read_block(block: Json, pictures: list[Image]) -> str:
    """Return a block's text. If it is an image that can be sent, add it to `pictures`."""
    if block["type"] == "resource_link":
        about = block.get("description") or block["name"]
        return f"[Link to {block['uri']}: {about}]"
    # An embedded resource has its fields one level down, together with a URI.
    source = block.get("resource", block)
    if "text" not in source:
        return _read_binary(source, pictures)
    if "uri" in source:
        return f"{source['uri']}:\n{source['text']}"
    return str(source["text"])


def _read_binary(source: Json, pictures: list[Image]) -> str:
    media_type = source.get("mimeType") or "binary data"
    label = media_type
    if "uri" in source:
        label = f"{source['uri']}, {media_type}"
    try:
        data = base64.b64decode(source.get("data") or source.get("blob", ""))
    except ValueError:
        return f"[Not sent: {label}, not valid base64]"

    if media_type.startswith("image/") and len(pictures) < images.MOST_IMAGES:
        picture = _sendable_image(data)
        if picture:
            pictures.append(picture)
            return str(source.get("uri", ""))
    return f"[Not sent: {label}, {count(len(data), 'byte')}]"


def _sendable_image(data: bytes) -> Image | None:
    """The image in a form that a model takes, or None. Pillow, if present, checks and fits it."""
    try:
        import PIL.Image
    except ImportError:
        return images.from_bytes(data)
    try:
        picture = PIL.Image.open(io.BytesIO(data), formats=_IMAGE_FORMATS)
        # Decode all of it, since a broken image would have every later request refused.
        picture.load()
        if max(picture.size) > images.MOST_PIXELS:
            return images.from_picture(picture)
        return images.from_bytes(data) or images.from_picture(picture)
    except Exception:
        return None
