"""Estimate how many tokens the parts of a request take, with no tokenizer.

The estimates only share out a total. `fitting` scales them by what the server last counted.
"""

import re
import string
from collections.abc import Sequence

from nbtools.protocols import jsontext
from nbtools.protocols.shortened import WHOLE, Shortened
from nbtools.record import Attachment, Call, Image, Round, Setup, Turn

# Tokens for each byte. Words merge into few tokens, where digits and punctuation hardly merge. A
# Chinese character has three bytes, and takes a token or more.
_PER_LETTER = 0.23
_PER_SYMBOL = 0.75
_PER_WIDE_BYTE = 0.4
_LETTERS = (string.ascii_letters + " ").encode()
_ASCII = bytes(range(128))

_AROUND_A_MESSAGE = 8
_IMAGE = 1500
_PDF_PAGE = 2000
_PAGES = re.compile(r"([\d,]+) page")


def of_text(text: str) -> float:
    encoded = text.encode(errors="replace")
    no_letters = encoded.translate(None, _LETTERS)
    wide = len(no_letters.translate(None, _ASCII))
    letters = len(encoded) - len(no_letters)
    symbols = len(no_letters) - wide
    return letters * _PER_LETTER + symbols * _PER_SYMBOL + wide * _PER_WIDE_BYTE


def of_setup(setup: Setup) -> float:
    tools = [[tool.name, tool.description, tool.parameters] for tool in setup.tools]
    return of_text(setup.system) + of_text(jsontext.write(tools).decode())


def of_request(turns: Sequence[Turn], shortened: Shortened) -> float:
    """All that the last turn's next request holds."""
    *earlier, last = turns[shortened.start :]
    history = sum(of_turn(turn, shortened) for turn in earlier if turn.digest)
    return of_setup(last.setup) + of_text(shortened.preface) + history + of_turn(last, shortened)


def of_turn(turn: Turn, shortened: Shortened = WHOLE) -> float:
    rounds = sum(of_round(round, shortened) for round in turn.rounds if round.kept)
    return of_content(turn, shortened) + rounds


def of_round(round: Round, shortened: Shortened = WHOLE) -> float:
    """A reply, and the results of its calls."""
    size = _AROUND_A_MESSAGE + of_text(round.instruction + round.text + round.reasoning)
    for call in round.calls:
        size += _AROUND_A_MESSAGE + of_text(call.written_name + call.written)
        size += of_content(call, shortened)
    return size


def of_content(owner: Turn | Call, shortened: Shortened = WHOLE) -> float:
    """A question or a result, with its files."""
    text = shortened.content(owner) if isinstance(owner, Call) else shortened.prompt(owner)
    files = sum(map(_of_attachment, shortened.attachments(owner)))
    return _AROUND_A_MESSAGE + of_text(text) + files


def _of_attachment(part: Attachment) -> float:
    if isinstance(part, Image):
        return _IMAGE
    if not part.data:
        return of_text(part.text)
    pages = _PAGES.search(part.about)
    return _PDF_PAGE * (int(pages[1].replace(",", "") or 1) if pages else 1)
