"""Which rows of a long timeline are in sight, and which are in folds.

A fold stands for a fixed range of call numbers: twenty calls with their rounds, or ten smaller
folds. Its key therefore never changes as the turn grows or ends, and a fold that was opened stays
open. A turn inside a call has folds of its own.
"""

import itertools
from collections.abc import Collection, Iterable, Iterator

from nbtools.record import Turn
from nbtools.view import outline
from nbtools.view.outline import Item, Scope

UNFOLDED_ROWS = 70
"""A turn with no more rows than this is shown whole."""
_CALLS_IN_A_FOLD = 20
_FOLDS_IN_A_FOLD = 10
_LATEST_ROWS = 8
_GLIMPSED_ROWS = 12
_RUNNING_ROWS = 8
# These rows must be seen without a click, so the range that holds one is never folded.
_NEVER_FOLDED = ("figure", "note", "attached")
# These rows come first in a turn, and stay above its folds.
_HEADINGS = ("chat", "attached")


def tree(turn: Turn) -> list[Item]:
    """The rows that are in sight while every fold is closed."""
    return _folded(Scope(turn))


def live(turn: Turn, opened: Collection[str]) -> list[Item]:
    """The widget's rows, as one list in which an opened fold is followed by what it holds."""
    return list(_unfolded(tree(turn), opened))


def glimpsed(turn: Turn) -> list[Item]:
    """The latest rows, after one fold for all the rest. It is for output that is sent whole."""
    every = list(outline.items(turn))
    earlier = every[:-_GLIMPSED_ROWS]
    if len(earlier) <= 2:
        return every
    fold = _fold("g", Scope(turn), earlier)
    return [fold, *_urgent(earlier), *every[-_GLIMPSED_ROWS:]]


def leaves(items: Iterable[Item]) -> Iterator[Item]:
    """The rows, with each fold replaced by all that it holds."""
    for item in items:
        if item.kind == "fold":
            yield from leaves(item.hidden)
        else:
            yield item


def holds_opened(fold: Item, opened: Collection[str]) -> bool:
    """Whether the user has opened any row or fold inside this one."""
    return any(item.key in opened or holds_opened(item, opened) for item in fold.hidden)


def _folded(scope: Scope) -> list[Item]:
    own = list(outline.own_items(scope))
    headings = [item for item in own if item.kind in _HEADINGS]
    ranges = _ranges(scope, own[len(headings) :])
    every = list(itertools.chain(*ranges))
    if len(every) <= UNFOLDED_ROWS:
        return headings + every

    rows_after = len(every)
    for index, held in enumerate(ranges):
        rows_after -= len(held)
        must_be_seen = any(item.kind in _NEVER_FOLDED for item in held)
        if rows_after >= _LATEST_ROWS and not must_be_seen:
            ranges[index] = _as_one_fold(scope, held, index, _CALLS_IN_A_FOLD)

    size = _CALLS_IN_A_FOLD
    while len(ranges) > _FOLDS_IN_A_FOLD:
        size *= _FOLDS_IN_A_FOLD
        ranges = _wider_ranges(scope, ranges, size)
    return list(itertools.chain(headings, *ranges))


def _ranges(scope: Scope, own: list[Item]) -> list[list[Item]]:
    """A turn's rows, twenty calls to a list. A round's own rows go with its first call."""
    ranges: list[list[Item]] = [[]]
    for item in own:
        if item.call is None:
            ranges[-1].append(item)
            continue
        if item.call_number > len(ranges) * _CALLS_IN_A_FOLD:
            ranges.append(_take_round_rows(ranges[-1], scope))
        ranges[-1].append(item)
        for inner in outline.inner_scopes(item):
            ranges[-1] += _folded(inner)
    return ranges


def _take_round_rows(rows: list[Item], scope: Scope) -> list[Item]:
    """Remove the turn's own rows that follow its last call, and return them."""
    start = len(rows)
    while rows[start - 1].call is None and rows[start - 1].scope is scope:
        start -= 1
    taken = rows[start:]
    del rows[start:]
    return taken


def _wider_ranges(scope: Scope, ranges: list[list[Item]], size: int) -> list[list[Item]]:
    """Join the ranges in tens, and fold each ten that has nothing in sight but folds."""
    wider = []
    for index, start in enumerate(range(0, len(ranges), _FOLDS_IN_A_FOLD)):
        held = list(itertools.chain(*ranges[start : start + _FOLDS_IN_A_FOLD]))
        if all(item.kind == "fold" for item in held):
            held = _as_one_fold(scope, held, index, size)
        wider.append(held)
    return wider


def _as_one_fold(scope: Scope, held: list[Item], index: int, size: int) -> list[Item]:
    key = f"{scope.prefix}g{index * size + 1}-{(index + 1) * size}"
    return [_fold(key, scope, held)]


def _fold(key: str, scope: Scope, held: list[Item]) -> Item:
    return Item(key, "fold", scope, held[0].round, held[0].number, hidden=tuple(held))


def _unfolded(items: Iterable[Item], opened: Collection[str]) -> Iterator[Item]:
    for item in items:
        yield item
        if item.kind != "fold":
            continue
        if item.key in opened:
            yield from _unfolded(item.hidden, opened)
        else:
            urgent = {row.key for row in _urgent(list(leaves(item.hidden)))}
            yield from _kept_in_sight(item, opened, urgent)


def _kept_in_sight(fold: Item, opened: Collection[str], urgent: set[str]) -> Iterator[Item]:
    """What shows below a closed fold, since a fold may form around a row that is being read."""
    for item in fold.hidden:
        if item.key in opened or item.key in urgent:
            yield from _unfolded([item], opened)
        elif item.kind == "fold":
            yield from _kept_in_sight(item, opened, urgent)


def _urgent(rows: list[Item]) -> list[Item]:
    """Every call that waits for approval, and the first few that are running."""
    running = [item.key for item in rows if item.status == "running"][:_RUNNING_ROWS]
    return [item for item in rows if item.status == "waiting" or item.key in running]
