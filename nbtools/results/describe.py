"""Any Python value as compact text and images for a model, in bounded time and memory.

A value goes through these steps:

1. The user's formatter for its type, if there is one, replaces it (`formatters`).
2. A wrapper, such as an in-memory file, gives way to what it holds, and a `Turn` to its answer
   (`records`).
3. Text is clipped and sent as it is. Anything else becomes JSON (`encoder`), in which tables,
   arrays, charts and pictures are lines of words (`rich`).

An iterator is read beforehand, as part of the call that returned it (`iterators`).
"""

import dataclasses
import enum
import io
import json
from collections.abc import Collection
from typing import Any

from nbtools.results import records
from nbtools.results.described import LIMIT, Content, Described, TooLong
from nbtools.results.encoder import Encoder, Manner, as_json
from nbtools.results.formatters import formatter, formatter_for
from nbtools.results.iterators import Unfinished, drained
from nbtools.util.text import clip, count, one_line

__all__ = [
    "LIMIT",
    "Content",
    "Described",
    "Unfinished",
    "describe",
    "drained",
    "formatter",
]

# Room for the words that come before an unfinished iterator's items.
_ROOM_FOR_PREFACE = 50


def describe(value: Any, limit: int = LIMIT) -> Described:
    """What a model is told about a value, in at most `limit` characters."""
    described = Described()
    value = _formatted(value, described)
    if isinstance(value, records.RECORDS):
        # A structured answer may have a formatter of its own.
        value = _formatted(records.said(value), described)
    value = _unwrapped(value, described)
    if isinstance(value, str) and not isinstance(value, enum.Enum):
        _write_text(value, described, limit)
    elif isinstance(value, Unfinished):
        _write_unfinished(value, described, limit)
    else:
        _write_json(value, described, limit)
    _keep_within(described, limit)
    _share_among_documents(described, limit)
    described.partial |= described.cut
    if not described.summary:
        described.summary = one_line(described.text)
    return described


def _keep_within(described: Described, limit: int) -> None:
    """Quotes, escapes and the words that stand for a hidden key can each lengthen a text."""
    if len(described.text) > limit:
        described.cut = True
        described.text = clip(described.text, limit)[:limit]


def _share_among_documents(described: Described, limit: int) -> None:
    """Where PDFs have to go as text, that text keeps to the limit too."""
    for index, document in enumerate(described.documents):
        share = limit // len(described.documents)
        described.documents[index] = dataclasses.replace(document, text_limit=share)


def _formatted(value: Any, described: Described) -> Any:
    format_value = formatter_for(value)
    if not format_value:
        return value
    described.partial = True
    return format_value(value)


def _unwrapped(value: Any, described: Described) -> Any:
    """What a wrapper holds, or the value itself if it is no wrapper."""
    if isinstance(value, io.BytesIO | io.StringIO) and not value.closed:
        described.partial = True
        return value.getvalue()
    if isinstance(value, Content):
        described.images = list(value.images)
        described.documents = list(value.documents)
        return value.text
    return value


def _write_text(text: str, described: Described, limit: int) -> None:
    described.cut = len(text) > limit
    described.text = clip(text, limit)
    if not described.text.strip():
        # In quotes, blank text can be told apart from no result at all.
        described.text = json.dumps(described.text)


def _write_unfinished(iterator: Unfinished, described: Described, limit: int) -> None:
    start = describe(iterator.items, limit - _ROOM_FOR_PREFACE).text
    described.text = f"More than {len(iterator.items):,} items, starting: {start}"
    described.cut = True


def _write_json(value: Any, described: Described, limit: int) -> None:
    encoded = _encoded(value, described, limit)
    # A lone string, such as a table's text, reads better without quotes and escapes.
    text = encoded if isinstance(encoded, str) else as_json(encoded)
    if len(text) > limit:
        described.cut = True
    type_name = type(value).__name__
    described.text = clip(text, limit) if text.strip() else type_name
    if described.cut and isinstance(value, Collection) and not described.summary:
        described.summary = f"{type_name}, {count(len(value), 'item')}"


def _encoded(value: Any, described: Described, limit: int) -> Any:
    """All of the value if it fits, and otherwise a share of each of its parts."""
    try:
        return Encoder(described, limit, Manner.WHOLE).encode(value)
    except TooLong:
        # The second attempt finds these again, as far as it gets.
        described.images.clear()
        described.documents.clear()
        described.figures.clear()
        described.charts.clear()
        return Encoder(described, limit, Manner.SHARING).encode(value)
