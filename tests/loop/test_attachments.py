"""Files with a question or a result, from the disk to a strict server and back to the timeline."""

import asyncio
import base64
import json
import os
from pathlib import Path

import PIL.Image
import pytest
from pydantic import TypeAdapter
from sample_files import image, pdf, picture_in

from nbtools import Chat, ConfigError, File, RequestError
from nbtools.mcp.content import value_of
from nbtools.models import sources
from nbtools.models.endpoint import resolve
from nbtools.record import saved
from nbtools.results import files
from nbtools.testing import Failure, call
from nbtools.view import bundle

PNG = image()
REPORT = pdf("Revenue rose 12%", "Costs fell")
THREE = ["a.png", "报告 1.pdf", "notes.txt"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.png").write_bytes(PNG)
    Path("报告 1.pdf").write_bytes(REPORT)
    Path("notes.txt").write_bytes("\ufeff北京\r\nOslo\r\n".encode())


def sent(request):
    return [file.data for file in request.attachments]


def fetch(path: str) -> File:
    return File(path)


def shade(level: int):
    return image(colour=(level, 0, 0))


def test_three_kinds_of_file_go_once_and_stay(make, provider, protocol):
    chat = make("A", "B", protocol=protocol)
    turn = chat.ask("What are these?", attach=[*THREE, "./a.png"])
    later = chat.ask("And now?")
    for request in provider.requests:
        assert sent(request) == [PNG, REPORT]
        assert request.raw.decode().count("[File notes.txt]\\n北京\\nOslo\\n[End of") == 1
    assert provider.requests[0].attachments[1].name == "报告 1.pdf"
    for data in (PNG, REPORT):
        encoded = base64.b64encode(data).decode()
        assert json.dumps([saved.dump(turn), bundle(turn)]).count(encoded[:100]) == 1
        assert encoded not in json.dumps([saved.dump(later), bundle(later)])
    assert all("Attached 报告 1.pdf · 2 pages" in form for form in bundle(turn).values())
    first, second = (each.rounds[0].live.exchange.body for each in (turn, later))
    assert first.tail is second.history[0]


def test_text_alone_goes_as_one_string(make, provider, protocol):
    asyncio.run(make("A", protocol=protocol).ask_async("Q", attach=Path("notes.txt")))
    body = provider.requests[0].body
    [message] = body.get("messages") or body["input"]
    assert message["content"] == "Q\n\n[File notes.txt]\n北京\nOslo\n[End of notes.txt]"


def test_the_shapes_are_those_of_the_sdks(make, provider, protocol):
    from anthropic import types as anthropic
    from openai.types import chat, responses

    kinds = {
        "chat": chat.ChatCompletionContentPartParam,
        "messages": anthropic.TextBlockParam | anthropic.ImageBlockParam | anthropic.DocumentBlockParam,
        "responses": responses.ResponseInputContentParam,
    }  # fmt: skip
    in_results = kinds | {"responses": responses.ResponseFunctionCallOutputItemParam}
    steps = [call("fetch", path="a.png"), call("fetch", path="报告 1.pdf")], "A"
    make(*steps, tools=[fetch], protocol=protocol).ask("Q", attach=THREE)
    request = provider.requests[-1]
    assert sent(request) == [PNG, REPORT, PNG, REPORT]
    first, *_, before_last, last = request.body.get("messages") or request.body["input"]
    results = last.get("content") or before_last["output"] + last["output"]
    if protocol == "messages":
        results = [part for result in results for part in result["content"]]
    assert len(results) == 4
    for parts, kind in ((first["content"], kinds), (results, in_results)):
        assert TypeAdapter(list[kind[protocol]]).validate_python(parts) == parts


def test_they_survive_a_save_and_a_change_of_provider(make, provider, protocol):
    chat = make(call("fetch", path="报告 1.pdf"), "A", "B", tools=[fetch])
    chat.ask("Q", attach=THREE)
    chat.save("chat.json")
    for name in THREE:
        os.remove(name)
    Chat.load("chat.json", "other", base_url=provider.url, protocol=protocol).ask("Again?")
    assert sent(provider.requests[-1]) == [PNG, REPORT, REPORT]


def on_its_side():
    exif = PIL.Image.Exif()
    exif[274] = 6
    return image((4000, 2000), "JPEG", exif=exif)


@pytest.mark.parametrize(
    ("data", "mime", "size"),
    [
        (on_its_side, "image/jpeg", (784, 1568)),
        (lambda: image((9000, 90)), "image/png", (1568, 15)),
        (lambda: image(kind="BMP"), "image/png", (40, 20)),
        (lambda: image(kind="TIFF", mode="I;16", colour=900), "image/png", (40, 20)),
        (lambda: image(kind="WEBP"), "image/png", (40, 20)),
        (lambda: image(kind="JPEG", mode="CMYK"), "image/jpeg", (40, 20)),
    ],
)
def test_images_are_scaled_turned_and_converted(make, provider, data, mime, size):
    Path("wrong.png").write_bytes(data())
    make("A", protocol="messages").ask("Q", attach="wrong.png")
    [file] = provider.requests[0].attachments
    picture = picture_in(file.data)
    assert (file.mime, picture.size, dict(picture.getexif())) == (mime, size, {})
    assert picture.mode in ("RGB", "L")


def test_returned_bytes_are_scaled_too(make, provider):
    def wide():
        return image((9000, 90))

    make(call("wide"), "A", tools=[wide], protocol="messages").ask("Q")
    assert picture_in(sent(provider.requests[-1])[0]).size == (1568, 15)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.pgn", None, "no such file. Did you mean a.png"),
        (".", None, "a folder"),
        ("https://a.test/a.png", None, "a URL"),
        ("b.png", b"", "empty"),
        ("b.png", PNG[:50], "cannot be decoded"),
        ("b.png", b"<html>Not found</html>", "not an image"),
        ("b.xlsx", b"PK\3\4\0\0", "not an image, a PDF or text"),
        ("b.txt", "北京".encode("gbk"), "UTF-8"),
        ("b.pdf", REPORT[:200], "cannot be read as a PDF"),
        ("b.pdf", pdf("x", password="p"), "needs a password"),
        ("b.csv", b"1,2\n" * 250_001, "limit for text is 1 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_before_anything_is_sent(make, provider, name, data, cause):
    if data is not None:
        Path(name).write_bytes(data)
    chat = make()
    with pytest.raises(ConfigError, match=f"{name} cannot be attached: .*{cause}"):
        chat.ask("Q", attach=["a.png", name])
    assert (provider.requests, chat.turns) == ([], [])


def test_the_limits_on_size(make, monkeypatch):
    with open("huge.png", "wb") as file:
        file.truncate(files.MOST_FILE_BYTES + 1)
    with pytest.raises(ConfigError, match="limit for a file is 50 MB"):
        File("huge.png")
    monkeypatch.setattr(files, "MOST_SENT_BYTES", len(REPORT) + 10)
    with pytest.raises(ConfigError, match="limit for one question"):
        make().ask("Q", attach=THREE)


def test_a_key_in_a_text_file_is_hidden(make, provider):
    key = "sk-attached-0123456789abcdef"
    Path("env").write_text(f"KEY={key}")
    turn = make("A", api_key=key).ask("Q", attach="env")
    assert key not in provider.requests[0].raw.decode() + turn.attachments[0].text


def test_mentioned_pictures_are_sent(make, provider, protocol):
    from IPython.display import Image
    from matplotlib.figure import Figure

    axes = Figure().subplots()
    variables = {"ax": axes, "img": picture_in(PNG), "shown": Image(PNG), "path": Path("a.png")}
    turn = make("A", protocol=protocol).ask("Q", variables=variables)
    assert [part.name for part in turn.attachments] == ["ax", "img", "shown"]
    assert len(sent(provider.requests[0])) == 3


def test_a_tools_text_file_is_text_and_its_missing_file_is_an_error(make):
    steps = [call("fetch", path="notes.txt"), call("fetch", path="gone.pdf")], "A"
    text, gone = make(*steps, tools=[fetch]).ask("Q").calls
    assert "notes.txt, 2 lines:\n北京\nOslo" in text.content
    assert (gone.status, "no such file" in gone.content) == ("error", True)


def test_an_mcp_servers_pdf_is_sent(make, provider):
    blob = base64.b64encode(REPORT).decode()
    resource = {"uri": "file:///q%201.pdf", "mimeType": "application/pdf", "blob": blob}

    def remote():
        return value_of({"content": [{"type": "resource", "resource": resource}]})

    make(call("remote"), "A", tools=[remote]).ask("Q")
    assert provider.requests[-1].attachments == [("application/pdf", REPORT, "q 1.pdf")]


@pytest.mark.parametrize("model", ["ollama/m", "vllm/m", "qwen/m", "llamacpp/m", "local"])
def test_endpoints_that_are_known_to_take_no_pdf(model):
    assert "no_pdfs" in resolve(model, None, None, sources.read()).quirks


@pytest.mark.parametrize(
    "message",
    [
        "Unknown part type: file",
        "invalid message format",
        "messages[0]: unknown variant `file`, expected `text` or `image_url`",
        "Invalid Value: 'file'. This model does not support file content types.",
    ],
)
def test_a_server_that_takes_no_pdf_gets_its_text(make, provider, message):
    Path("scan.pdf").write_bytes(pdf(""))
    chat = make(Failure(400, message), "A", "B")
    turn = chat.ask("Q", attach=[*THREE, "scan.pdf"])
    request = provider.requests[-1]
    assert sent(request) == [PNG]
    assert "This is its text, without pictures or layout.]\n[Page 1]\nRevenue" in request.question
    assert "scan.pdf could not be sent, and has no text" in request.question
    assert "only the text of 报告 1.pdf" in bundle(turn)["text/html"]
    assert "no text in scan.pdf" in bundle(turn)["text/plain"]
    assert chat.ask("Again?").rounds[0].notes == []


def test_a_results_pdf_as_text_keeps_to_max_result(make, provider):
    Path("long.pdf").write_bytes(pdf(*["word " * 100] * 30))
    steps = call("fetch", path="long.pdf"), Failure(400, "Unknown part type: file"), "A"
    make(*steps, tools=[fetch], max_result=2000).ask("Q")
    [result] = provider.requests[-1].results
    assert len(result) < 2400
    assert "cut at page 4 of 30" in result


@pytest.mark.parametrize(
    "message",
    [
        "messages[3].content must be a string",
        "Invalid content type. image_url is only supported by certain models.",
        "No endpoints found that support image input",
        "At most 0 image(s) may be provided in one request.",
    ],
)
def test_a_model_that_takes_no_images_goes_on(make, provider, message):
    chat = make(call("shade", level=1), Failure(400, message), "A", "B", tools=[shade])
    turn = chat.ask("Q")
    page = bundle(turn)["text/html"]
    assert "but not 1 image" in page
    assert "and 1 image" not in page
    later = chat.ask("And this?", attach="a.png")
    assert later.rounds[0].notes == [
        "The model takes no images, so the model got a note in the place of a.png."
    ]
    assert all(isinstance(m["content"], str) for m in provider.requests[-1].body["messages"])


def test_an_image_is_received_only_once_a_request_with_it_is_answered(make):
    steps = call("shade", level=1), "A", call("shade", level=2), Failure(403, "No.")
    chat = make(*steps, tools=[shade])
    assert "and 1 image" in bundle(chat.ask("Q"))["text/html"]
    with pytest.raises(RequestError):
        chat.ask("Q")
    assert "but not 1 image" in bundle(chat.turns[-1])["text/html"]


@pytest.mark.parametrize(
    "message",
    [
        "Too many images provided. This model supports up to 2 images",
        "Total number of images exceeds the maximum allowed of 2.",
        "messages.1.content: too much media: 0 document pages + 4 images > 2",
        "Too many images.",
    ],
)
def test_too_many_images_drops_only_the_oldest(make, provider, protocol, message):
    calls = [call("shade", level=level) for level in (1, 2, 1)]
    chat = make(calls, Failure(400, message), "A", "B", tools=[shade], protocol=protocol)
    turn = chat.ask("Q", attach="a.png")
    assert sent(provider.requests[-1]) == [shade(2), shade(1)]
    page = bundle(turn)["text/html"]
    # Each is said in its call's row, and again in the round that took the result.
    assert (page.count("but not 1 image"), page.count("and 1 image")) == (2, 4)
    chat.ask("And this?", attach="a.png")
    assert sent(provider.requests[-1]) == [shade(1), PNG]


@pytest.mark.parametrize(
    "message", ["Could not process image", "You uploaded an unsupported image."]
)
def test_one_bad_image_costs_only_itself(make, provider, protocol, message):
    def server(request):
        return Failure(400, message) if shade(1) in sent(request) else "A"

    chat = make(*[server] * 5, protocol=protocol)
    chat.ask("Q", attach="a.png")
    turn = chat.ask("Q", attach=[File(shade(1), "bad.png"), File(shade(2), "good.png")])
    assert sent(provider.requests[-1]) == [PNG, shade(2)]
    assert turn.rounds[0].notes[0].endswith("in the place of bad.png.")
    assert chat.ask("Q", attach=File(shade(3))).rounds[0].retries == []
    assert sent(provider.requests[-1]) == [PNG, shade(2), shade(3)]


def test_one_refused_pdf_costs_only_itself(make, provider):
    refusal = Failure(400, "A maximum of 100 PDF pages may be provided.")
    chat = make(refusal, "A", "B", protocol="messages")
    chat.ask("Q", attach="报告 1.pdf")
    chat.ask("Q", attach=File(pdf("Short")))
    assert sent(provider.requests[-1]) == [pdf("Short")]
    assert b"Revenue rose" in provider.requests[-1].raw


def test_a_request_that_is_too_large_loses_the_oldest_file(make, provider):
    old, new = pdf("Old", padding=300_000), pdf("New", padding=400_000)
    chat = make("A", Failure(413, "Request exceeds the maximum size"), "B", protocol="messages")
    chat.ask("Q", attach=File(old))
    chat.ask("Q", attach=File(new))
    assert sent(provider.requests[-1]) == [new]


def test_a_model_that_has_seen_an_image_is_never_taken_for_blind(make, provider):
    chat = make("A", Failure(400, "This image is not supported."), "B")
    chat.ask("Q", attach="a.png")
    chat.ask("Q", attach=File(shade(1)))
    assert sent(provider.requests[-1]) == [PNG]


@pytest.mark.parametrize("message", ["Could not process image", "invalid message format"])
def test_a_refusal_that_no_omission_cures_teaches_nothing(make, provider, message):
    refusal = Failure(400, message)
    chat = make(refusal, refusal, "A")
    with pytest.raises(RequestError):
        chat.ask("Q", attach="a.png")
    chat.ask("Again?")
    assert sent(provider.requests[-1]) == [PNG]


def test_tools_that_return_files_overlap(make):
    def source():
        return File(__file__)

    turn = make([call("source"), call("source")], "Read.", tools=[source]).ask("?")
    assert [(made.status, made.alone) for made in turn.calls] == [("ok", None)] * 2
