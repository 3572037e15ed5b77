"""How images and documents stand in a history, and the words that go where one cannot."""

import base64
import weakref
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nbtools.record import Attachment, Call, Document, Image, Round, Turn

UNSEEN_IMAGE = "[The user can see the image; you cannot.]"
_MOST_PDF_CHARACTERS = 1_000_000

Piece = str | Attachment
"""Some of a message's content: words, an image or a PDF."""

Place = tuple[Turn | Call, int]
"""A question or a result, and an index into its `attachments`. Equal images differ by place."""

# Reading a PDF's text is slow, so it is done once, and only for a model that needs it.
_pdf_texts: "weakref.WeakKeyDictionary[Document, str]" = weakref.WeakKeyDictionary()


class Held(NamedTuple):
    """An image or a PDF in a history."""

    place: Place
    part: Attachment
    carrier: Round | None
    """The round whose request first held it, if its own turn had one."""


def held_in(turns: Sequence[Turn]) -> Iterator[Held]:
    """The images and PDFs that a request after these turns holds, oldest first."""
    for turn in turns:
        if turn is not turns[-1] and not turn.digest:
            continue
        rounds = turn.reply_rounds
        carriers = [*rounds, None]
        yield from _held_by(turn, carriers[0])
        for round, carrier in zip(rounds, carriers[1:], strict=True):
            if round.kept and round.stop != "truncated":
                for call in round.calls:
                    yield from _held_by(call, carrier)


def _held_by(owner: Turn | Call, carrier: Round | None) -> Iterator[Held]:
    for index, part in enumerate(owner.attachments):
        # A text file has no data, and goes as words to any model.
        if part.data:
            yield Held((owner, index), part, carrier)


def pieces(part: Attachment, is_sent: bool) -> list[Piece]:
    """A question's attachment after its name, or else the words that take its place."""
    if isinstance(part, Image):
        return [f"[Image {part.name}: {part.about}]", part if is_sent else UNSEEN_IMAGE]
    if part.data and is_sent:
        return [f"[PDF {part.name}: {part.about}]", part]
    return [in_words(part)]


def unseen_images(total: int, sent: int) -> str:
    """The note in a result whose images were not all sent."""
    if not sent:
        return UNSEEN_IMAGE
    return f"[The user can see {total} images; you get only {sent} of them.]"


def in_words(document: Document) -> str:
    """A text file, or all that a model can be told of a PDF that it cannot be sent."""
    name = document.name
    if not document.data:
        text = document.text.removesuffix("\n")
        return f"[File {name}]\n{text}\n[End of {name}]"
    text = pdf_text(document)
    if not text:
        return f"[The PDF {name} could not be sent, and has no text to send. You cannot see it.]"
    preface = f"[The PDF {name} could not be sent. This is its text, without pictures or layout.]"
    return f"{preface}\n{text}\n[End of {name}]"


def pdf_text(document: Document) -> str:
    from nbtools.util import pdfs

    text = _pdf_texts.get(document)
    if text is None:
        try:
            data = base64.b64decode(document.data)
        except ValueError:
            data = b""  # It came from a damaged record.
        text = pdfs.text_of(data, document.text_limit or _MOST_PDF_CHARACTERS)
        _pdf_texts[document] = text
    return text
