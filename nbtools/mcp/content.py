"""Turn a server's result into a Python value.

A result has a list of content blocks, and may also have structured data. Each block becomes text,
an image or a PDF, and one that a model cannot take, such as audio, becomes a note that says so.

Most servers repeat their structured data in the text, and then the data alone is the value. Some
send only a summary as text, and then the value is that text followed by the data as JSON.
"""

import base64
import json
from typing import Any
from urllib.parse import unquote

from nbtools.errors import ToolError
from nbtools.record import Attachment, Document, Image, Json
from nbtools.record.parts import PDF
from nbtools.results import files, images
from nbtools.results.describe import Content
from nbtools.results.described import MOST_DOCUMENTS
from nbtools.util.text import count, one_line


def value_of(result: Json) -> Any:
    """The value of a result. Raises ToolError if the result is an error."""
    attached: list[Attachment] = []
    texts = []
    for block in result.get("content", ()):
        text = _read_block(block, attached)
        if text:
            texts.append(text)
    failed = result.get("isError")

    data = result.get("structuredContent")
    if data is not None:
        if _only_repeat(texts, data):
            texts = []
        value = _unwrap(data)
        if not (texts or attached or failed):
            return value
        texts.append(_as_text(value))

    if failed:
        raise ToolError("\n".join(texts))
    return _combine(texts, attached)


def _combine(texts: list[str], attached: list[Attachment]) -> Content | str | None:
    text = "\n".join(texts)
    if not attached:
        return text or None
    pictures = [part for part in attached if isinstance(part, Image)]
    documents = [part for part in attached if isinstance(part, Document)]
    return Content(text or count(len(pictures), "image"), pictures, documents)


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


def _read_block(block: Json, attached: list[Attachment]) -> str:
    """Return a block's text. If it is a file that can be sent, add it to `attached`."""
    if block["type"] == "resource_link":
        about = block.get("description") or block["name"]
        return f"[Link to {block['uri']}: {about}]"
    # An embedded resource has its fields one level down, together with a URI.
    source = block.get("resource", block)
    if "text" not in source:
        return _read_binary(source, attached)
    if "uri" in source:
        return f"{source['uri']}:\n{source['text']}"
    return str(source["text"])


def _read_binary(source: Json, attached: list[Attachment]) -> str:
    media_type = source.get("mimeType") or "binary data"
    label = media_type
    if "uri" in source:
        label = f"{source['uri']}, {media_type}"
    try:
        data = base64.b64decode(source.get("data") or source.get("blob", ""))
    except ValueError:
        return f"[Not sent: {label}, not valid base64]"

    uri = str(source.get("uri", ""))
    part = _sendable(media_type, data, uri, attached)
    if part is None:
        return f"[Not sent: {label}, {count(len(data), 'byte')}]"
    attached.append(part)
    return uri or part.name


def _sendable(
    media_type: str, data: bytes, uri: str, attached: list[Attachment]
) -> Attachment | None:
    """The file in a form that a model takes. None if it has no such form, or there is no room."""
    image_count = sum(isinstance(part, Image) for part in attached)
    try:
        if media_type.startswith("image/") and image_count < images.MOST_IMAGES:
            return images.from_file(data)
        if media_type == PDF and len(attached) - image_count < MOST_DOCUMENTS:
            name = one_line(unquote(uri.rpartition("/")[2]))
            return files.pdf(name or "document.pdf", data)
    except ValueError:
        return None
    return None
