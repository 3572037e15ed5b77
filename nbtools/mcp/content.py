"""A server's result as a Python value. What a model cannot take becomes a note."""

import base64
import contextlib
import io
import json
from typing import Any

from nbtools import keys
from nbtools.errors import ToolError
from nbtools.record import Image, Json
from nbtools.results import images
from nbtools.results.describe import Content
from nbtools.util.text import count


def value_of(result: Json, secrets: list[str]) -> Any:
    pictures: list[Image] = []
    texts = [keys.hide(_words(block, pictures), secrets) for block in result.get("content", ())]
    texts = [text for text in texts if text]
    if (data := _blanked(result.get("structuredContent"), secrets)) is not None:
        # The Python SDK wraps whatever is not an object.
        bare = data["result"] if isinstance(data, dict) and list(data) == ["result"] else data
        # Most servers repeat the data as text, but some send only a summary of it.
        forms = (texts, [_parsed(text) for text in texts])
        if not texts or any(form in ([data], [bare], bare) for form in forms):
            if not pictures and not result.get("isError"):
                return bare
            texts = []
        texts.append(bare if isinstance(bare, str) else json.dumps(bare, ensure_ascii=False))
    text = "\n".join(texts)
    if result.get("isError"):
        raise ToolError(text)
    return Content(text or count(len(pictures), "image"), pictures) if pictures else text or None


def _words(block: Json, pictures: list[Image]) -> str:
    if block["type"] == "resource_link":
        about = block.get("description") or block["name"]
        return f"[Link to {block['uri']}: {about}]"
    source = block.get("resource", block)
    if "text" in source:
        return f"{source['uri']}:\n{source['text']}" if "uri" in source else str(source["text"])
    mime = source.get("mimeType") or "binary data"
    what = f"{source['uri']}, {mime}" if "uri" in source else mime
    try:
        data = base64.b64decode(source.get("data") or source.get("blob", ""))
    except ValueError:
        return f"[Not sent: {what}, not valid base64]"
    if mime.startswith("image/") and len(pictures) < images.MOST_IMAGES and (fit := _fitted(data)):
        pictures.append(fit)
        return str(source.get("uri", ""))
    return f"[Not sent: {what}, {count(len(data), 'byte')}]"


def _fitted(data: bytes) -> Image | None:
    try:
        import PIL.Image
    except ImportError:
        return images.from_bytes(data)
    # A broken image would have every later request of the chat refused.
    with contextlib.suppress(Exception):
        picture = PIL.Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "GIF", "WEBP", "BMP"))
        picture.load()
        small = max(picture.size) <= images.MOST_PIXELS
        return (images.from_bytes(data) if small else None) or images.from_picture(picture)
    return None


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _blanked(data: Any, secrets: list[str]) -> Any:
    if isinstance(data, dict):
        return {name: _blanked(item, secrets) for name, item in data.items()}
    if isinstance(data, list):
        return [_blanked(item, secrets) for item in data]
    return keys.hide(data, secrets) if isinstance(data, str) else data
