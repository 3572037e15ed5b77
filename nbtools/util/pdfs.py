"""The pages and the words of a PDF. pypdf is slow to import, so that waits for the first file."""

import io
import logging
from typing import TYPE_CHECKING

from nbtools.util.text import clip, valid_unicode

if TYPE_CHECKING:
    from pypdf import PdfReader

_LEAST_PAGE = 200

# With no handler, pypdf's remarks on each flaw that it has overcome would land in the cell.
logging.getLogger("pypdf").addHandler(logging.NullHandler())


def page_count(data: bytes) -> int:
    """Raises ValueError, with the cause, if the file cannot be opened."""
    from pypdf.errors import FileNotDecryptedError

    try:
        return len(_reader(data).pages)
    except FileNotDecryptedError:
        raise ValueError("it needs a password") from None
    except Exception as error:
        raise ValueError(f"it cannot be read as a PDF ({error})") from None


def text_of(data: bytes, limit: int) -> str:
    """The words under their pages' numbers, cut with a notice at `limit` characters.

    It is empty if there are none to be had, as in a scan.
    """
    try:
        return valid_unicode(_pages_text(_reader(data), limit))
    except Exception:
        return ""


def _pages_text(reader: "PdfReader", limit: int) -> str:
    pieces = []
    room = limit
    has_words = False
    for number, page in enumerate(reader.pages, 1):
        words = page.extract_text().strip()
        has_words |= bool(words)
        piece = f"[Page {number}]\n{words or '[No text on this page.]'}"
        if len(piece) > room:
            pieces.append(clip(piece, max(room, _LEAST_PAGE)))
            pieces.append(f"[The text is cut at page {number} of {len(reader.pages)}.]")
            break
        pieces.append(piece)
        room -= len(piece)
    return "\n".join(pieces) if has_words else ""


def _reader(data: bytes) -> "PdfReader":
    from pypdf import PdfReader

    return PdfReader(io.BytesIO(data))
