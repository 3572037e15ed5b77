"""A timeline as plain text, for a terminal and for a notebook's text copy."""

import unicodedata

from nbtools import keys
from nbtools.record import Turn
from nbtools.util.text import one_line, printable
from nbtools.view import rows
from nbtools.view.rows import Item

_NAME, _NOTE = 38, 30


def page(turn: Turn) -> str:
    shown = rows.final(turn)
    return "\n".join([*(line for item in shown for line in lines(item)), ending(turn)])


def ending(turn: Turn) -> str:
    """The totals and the answer, which follow the rows."""
    header = rows.header(turn)
    facts = [header.model, *header.facts, header.alert, rows.seconds(turn.duration), *header.totals]
    parts = [" · ".join(filter(None, facts)), rows.answer(turn), rows.incomplete(turn), *turn.notes]
    return keys.hide(printable("\n\n".join(filter(None, parts))))


def lines(item: Item, narrow: bool = False) -> list[str]:
    """`narrow` leaves out the padding and the prints."""
    if item.kind == "figure":
        return []
    if item.kind == "note":
        return [printable(f"    {line}") for note in item.round.notes for line in note.split("\n")]
    line = rows.line(item)
    name = line.name if line.arguments is None else f"{line.name}({line.arguments})"
    name = name if item.kind == "round" else f"  {name}"
    note = " · ".join(filter(None, [line.warning, line.note]))
    start, end = line.span or (0, None)
    took = "" if end is None else rows.seconds(end - start)
    mark = line.mark if line.status else " "
    if narrow:
        return [f"{mark} {name}  {note}  {took}".rstrip()]
    drawn = [f"{mark} {fitted(name, _NAME)} {fitted(note, _NOTE)} {took:>7}".rstrip()]
    if item.call and line.tone == "bad" and len(note) > _NOTE:
        drawn.append(f"      {one_line(item.call.content, 300)}")
    if item.call and item.call.output:
        printed = item.call.output.strip().split("\n")
        drawn += (f"      │ {one_line(words, 70)}" for words in printed[:3])
        drawn += ["      │ …"] * (len(printed) > 3)
    return drawn


def width(words: str) -> int:
    """In terminal columns, of which a Chinese character takes two."""
    if words.isascii():
        return len(words)
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in words)


def fitted(words: str, columns: int) -> str:
    if width(words) > columns:
        words = words[:columns]
        while width(words) >= columns:
            words = words[:-1]
        words += "…"
    return words + " " * (columns - width(words))
