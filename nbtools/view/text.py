"""A timeline as plain text, for a terminal and for a notebook's text copy."""

from collections.abc import Sequence

from nbtools import keys
from nbtools.record import Call, Turn
from nbtools.record.turn import FAILED
from nbtools.util.text import one_line, printable
from nbtools.view import attachments, displays, folds, heading, pointers, rows, sources
from nbtools.view.columns import fitted
from nbtools.view.outline import Item
from nbtools.view.rows import Line

# With the mark and the time, these make a row 79 columns wide.
_NAME_COLUMNS = 38
_NOTE_COLUMNS = 30
_ROW_COLUMNS = 77
_PRINTED_LINES = 3
_FAILURES_IN_A_FOLD = 3
_DEEPEST_INDENT = 6


def page(turn: Turn, notes: Sequence[str] = ()) -> str:
    """A whole turn: its rows, then its totals and its answer."""
    return keys.hide("\n".join([*all_lines(turn), ending(turn, notes)]))


def all_lines(turn: Turn) -> list[str]:
    """The lines of all the rows that are in sight."""
    drawn = []
    for item in folds.tree(turn):
        drawn += _fold_lines(item) if item.kind == "fold" else lines(item)
    return drawn


def _fold_lines(fold: Item) -> list[str]:
    """Text cannot be opened, so a fold says where its calls are, and lists its first failures."""
    calls = [item for item in folds.leaves(fold.hidden) if item.kind == "call"]
    line = rows.line(fold)
    where = f"see {pointers.to_row(calls[0])} and on" if calls else ""
    drawn = [f"  {_indent(fold)}{rows.dotted(line.name, line.warning, where)}"]
    failed = [item for item in calls if item.status in FAILED]
    for item in failed[:_FAILURES_IN_A_FOLD]:
        drawn += lines(item)
    return drawn


def ending(turn: Turn, notes: Sequence[str] = ()) -> str:
    """The totals and the answer, which follow the rows."""
    header = heading.header(turn)
    duration = rows.seconds(rows.elapsed(turn))
    totals = rows.dotted(header.model, *header.facts, header.alert, duration, *header.totals)
    answer = sources.marked(turn, rows.answer(turn))
    paragraphs = [totals, answer, sources.plain(turn.citations), rows.incomplete(turn)]
    paragraphs += [*rows.footnotes(turn), *notes]
    return keys.hide(printable("\n\n".join(filter(None, paragraphs))))


def lines(item: Item) -> list[str]:
    """One row's lines."""
    if item.kind == "figure" and item.call:
        left_out = displays.left_out(item.call)
        return _note_lines([left_out]) if left_out else []
    if item.kind == "attached":
        return [f"  {attachments.line(part)}" for part in item.attachments]
    if item.kind == "note":
        return _note_lines(item.round.notes)

    line = rows.line(item)
    # An arrow invites a click, and text cannot be opened.
    mark = line.mark if line.status else " "
    name = _indent(item) + _name(item, line)
    note = rows.dotted(line.warning, line.note)
    took = _duration(line)
    if item.kind in ("chat", "chats", "answer"):
        return [f"  {fitted(f'{name}  {note}', _ROW_COLUMNS)}".rstrip()]

    padded = f"{mark} {fitted(name, _NAME_COLUMNS)} {fitted(note, _NOTE_COLUMNS)} {took:>7}"
    drawn = [padded.rstrip()]
    if item.call:
        if line.tone == "bad" and len(note) > _NOTE_COLUMNS:
            # The error did not fit in its column, and is too important to lose.
            drawn.append(f"      {one_line(item.call.content, 300)}")
        drawn += _printed_lines(item.call)
    return drawn


def _note_lines(notes: list[str]) -> list[str]:
    drawn = []
    for note in notes:
        drawn += [printable(f"    {line}") for line in note.split("\n")]
    return drawn


def _indent(item: Item) -> str:
    return "  │ " * min(item.scope.depth, _DEEPEST_INDENT)


def _name(item: Item, line: Line) -> str:
    """A row's name, indented unless it is the round that the following rows belong to."""
    if item.kind in ("round", "chat", "answer"):
        return line.name
    if line.arguments is None:
        return f"  {line.name}"
    return f"{line.number:>3} {line.name}({line.arguments})"


def _duration(line: Line) -> str:
    span = line.span
    if span is None or span.end is None:
        return ""
    return rows.seconds(span.end - span.start)


def _printed_lines(call: Call) -> list[str]:
    """The start of what a tool printed."""
    if not call.output:
        return []
    printed = call.output.strip().split("\n")
    drawn = [f"      │ {one_line(words, 70)}" for words in printed[:_PRINTED_LINES]]
    if len(printed) > _PRINTED_LINES:
        drawn.append("      │ …")
    return drawn
