"""Files as the parts that a model gets: images, PDFs and text. The content decides which."""

import base64
import dataclasses
import hashlib
import io
import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path, PurePath

from nbtools.errors import ConfigError
from nbtools.record import Attachment, Document
from nbtools.record.parts import PDF
from nbtools.results import images
from nbtools.util import paths
from nbtools.util.text import count, one_line, suggest

MOST_FILE_BYTES = 50_000_000
MOST_TEXT_BYTES = 1_000_000
MOST_SENT_BYTES = 20_000_000
"""Of one PDF, and of all of a question's files. In base64 this fits a request of 32 MB."""

_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff", ".avif")
_TABLE_ADVICE = "Load a table into a variable, and mention that."
_LONGEST_NAME = 200


class File:
    """An image, a PDF or a text file, for a tool to return. A plain path is sent only as a path.

        def invoice(number: int) -> File:
            return File(f"invoices/{number}.pdf")

    `source` is a path or the file's bytes, and `name` is what the model is told. The file is read
    at once, and ConfigError says why if it cannot be sent.
    """

    def __init__(self, source: str | os.PathLike[str] | bytes, name: str | None = None) -> None:
        self.path: Path | None = None
        """Where it was read from, unless it was given as bytes."""
        shown = name or "The file"
        try:
            if isinstance(source, bytes | bytearray):
                data = bytes(source)
            else:
                shown = os.fspath(source)
                self.path = _found(shown)
                name = name or self.path.name
                data = _read(self.path)
            self.part = _part(one_line(name or "file", _LONGEST_NAME), data)
            """The file as the model gets it."""
        except ValueError as error:
            raise ConfigError(f"{one_line(shown, 300)} cannot be attached: {error}") from None

    def __repr__(self) -> str:
        return f"<File {self.part.name}: {self.part.about}>"


Attach = str | os.PathLike[str] | File | Iterable[str | os.PathLike[str] | File]
"""What `attach=` takes."""


def attachments(given: object) -> list[Attachment]:
    """The parts for what `attach=` was given. A file that is named twice goes once."""
    if given is None:
        return []
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        given = [given]
    files: dict[object, File] = {}
    size = 0
    for item in given:
        file = _as_file(item)
        key = file.path.resolve() if file.path else file
        if key in files:
            continue
        files[key] = file
        size += len(file.part.data) * 3 // 4
        if isinstance(file.part, Document):
            size += len(file.part.text)
        if size > MOST_SENT_BYTES:
            raise ConfigError(
                f"With {file.part.name} the files come to over {_megabytes(MOST_SENT_BYTES)}, "
                "which is the limit for one question."
            )
    return _told_apart(list(files.values()))


def _as_file(item: object) -> File:
    if isinstance(item, File):
        return item
    if isinstance(item, str | os.PathLike):
        return File(item)
    raise ConfigError(
        f"attach takes paths, not {type(item).__name__}. A picture, a figure or a table goes in "
        "variables, and a file's bytes in nbtools.File(data, name)."
    )


def _told_apart(files: list[File]) -> list[Attachment]:
    """A model is told no folder, unless it needs one to tell two files apart."""
    uses = Counter(file.part.name for file in files)
    parts = []
    for file in files:
        part = file.part
        if file.path and uses[part.name] > 1:
            name = f"{file.path.parent.name}/{part.name}".lstrip("/")
            part = dataclasses.replace(part, name=one_line(name, _LONGEST_NAME))
        parts.append(part)
    return parts


def _found(typed: str) -> Path:
    path = paths.located(typed)
    if path is None:
        raise ValueError(_why_missing(typed))
    if path.is_dir():
        raise ValueError("it is a folder. Name the files in it.")
    if not path.is_file():
        # Reading a pipe or a device might never end.
        raise ValueError("it is not an ordinary file.")
    return path


def _why_missing(typed: str) -> str:
    if "://" in typed:
        return "it is a URL, and nothing is fetched. Download the file first."
    folder, name = os.path.split(os.path.expanduser(typed))
    try:
        neighbours = os.listdir(folder or ".")
    except PermissionError:
        return "its folder may not be read."
    except (OSError, ValueError):
        neighbours = []
    return f"there is no such file.{suggest(name, neighbours)}"


def _read(path: Path) -> bytes:
    try:
        _require_at_most(path.stat().st_size, MOST_FILE_BYTES, "a file")
        return path.read_bytes()
    except OSError as error:
        raise ValueError(f"it cannot be read ({error.strerror}).") from None


def _part(name: str, data: bytes) -> Attachment:
    if not data:
        raise ValueError("it is empty.")
    _require_at_most(len(data), MOST_FILE_BYTES, "a file")
    suffix = PurePath(name).suffix.lower()
    if data.startswith(b"%PDF-"):
        return pdf(name, data)
    text = _decoded(data)
    if text is not None and suffix not in (".pdf", *_IMAGE_SUFFIXES):
        return _text(name, text, len(data))
    try:
        image = images.from_file(data)
    except images.NoImage:
        if suffix == ".pdf":
            # Readers allow a few bytes before the header.
            return pdf(name, data)
        raise ValueError(
            f"it is not an image, a PDF or text in UTF-8. Save it as one. {_TABLE_ADVICE}"
        ) from None
    return dataclasses.replace(image, name=name, source=hashlib.sha256(data).hexdigest()[:24])


def pdf(name: str, data: bytes) -> Document:
    """Raises ValueError, with the cause, for a PDF that cannot be sent."""
    from nbtools.util import pdfs

    _require_at_most(len(data), MOST_SENT_BYTES, "a PDF")
    pages = pdfs.page_count(data)
    if not pages:
        raise ValueError("it has no pages.")
    return Document(name, PDF, base64.b64encode(data).decode(), about=count(pages, "page"))


def _decoded(data: bytes) -> str | None:
    if b"\0" in data:
        return None
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        return None


def _text(name: str, text: str, size: int) -> Document:
    _require_at_most(size, MOST_TEXT_BYTES, "text", _TABLE_ADVICE)
    lines = text.removesuffix("\n").count("\n") + 1
    return Document(name, "text/plain", text=text, about=count(lines, "line"))


def _require_at_most(size: int, limit: int, kind: str, advice: str = "") -> None:
    if size > limit:
        said = f"it has {size:,} bytes, and the limit for {kind} is {_megabytes(limit)}. {advice}"
        raise ValueError(said.strip())


def _megabytes(size: int) -> str:
    return f"{size // 1_000_000} MB"
