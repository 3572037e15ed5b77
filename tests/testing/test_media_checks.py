"""What the strict provider refuses of images and PDFs."""

import base64

import httpx
import pytest
from sample_files import image

PATHS = {"chat": "/chat/completions", "messages": "/messages", "responses": "/responses"}


def encoded(size=(2, 2)):
    return base64.b64encode(image(size)).decode()


def block(data, mime="image/png", kind="image"):
    return {"type": kind, "source": {"type": "base64", "media_type": mime, "data": data}}


URL = f"data:image/png;base64,{encoded()}"


@pytest.mark.parametrize(
    ("protocol", "parts", "why"),
    [
        ("chat", [{"type": "image_url", "image_url": URL}], "must be an object"),
        ("chat", [{"type": "image_url", "image_url": {"url": "data:image/bmp;base64,Qk0="}}], "not 'image/bmp'"),
        ("chat", [{"type": "file", "file": {"file_data": URL}}], "filename: Field required"),
        ("chat", [{"type": "file", "file": {"filename": "a.pdf", "file_data": "JVBERi0="}}], "data URL"),
        ("responses", [{"type": "input_image", "image_url": URL}], "detail"),
        ("responses", [{"type": "input_file", "filename": "a.pdf", "file_data": URL}], "one of application/pdf"),
        ("messages", [block("?")], "not valid base64"),
        ("messages", [block(encoded(), "image/jpeg")], "does not match"),
        ("messages", [block(encoded(), kind="document")], "one of application/pdf"),
        ("messages", [block(encoded((8001, 1)))], "8000 pixels"),
        ("messages", [block(encoded((2001, 1)))] * 21, "2000 pixels"),
        ("messages", [block(encoded())] * 101, "at most 100"),
    ],
)  # fmt: skip
def test_refusals(provider, protocol, parts, why):
    key = "input" if protocol == "responses" else "messages"
    body = {"model": "m", "max_tokens": 16, key: [{"role": "user", "content": parts}]}
    headers = {"anthropic-version": "2023-06-01"}
    assert httpx.post(provider.url + PATHS[protocol], json=body, headers=headers).status_code == 400
    assert why in provider.refusals[0]
