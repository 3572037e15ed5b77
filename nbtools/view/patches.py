"""What has changed in a running turn since the widget last heard."""

from collections.abc import Collection

from nbtools import keys
from nbtools.record import UNFINISHED, Json, Turn
from nbtools.view import html, markdown, rows
from nbtools.view.pen import Pen
from nbtools.view.rows import Item


class Patches:
    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._pen = Pen(None)
        self._head = ""
        self._order: list[str] = []
        self._rows: dict[str, tuple[object, str]] = {}
        self._source: object = None
        self._taken = 0
        self._answer = markdown.Growing()

    def next(self, opened: Collection[str]) -> Json:
        """Empty if nothing changed."""
        patch: Json = {}
        if (head := html.head(self._pen, self._turn)) != self._head:
            patch["head"] = self._head = head
        shown = rows.window(list(rows.items(self._turn)), 0, 25, opened)
        if (order := [item.key for item in shown]) != self._order:
            patch["order"] = self._order = order
        before, self._rows = self._rows, {}
        for item in shown:
            state, was = _state(item, item.key in opened), before.get(item.key, (None, ""))
            if state is None or state != was[0]:
                drawn = keys.hide(html.row(self._pen, item, item.key in opened))
                if drawn != was[1]:
                    patch.setdefault("rows", {})[item.key] = drawn
                was = state, drawn
            self._rows[item.key] = was
        return patch | self._text()

    def _text(self) -> Json:
        last = self._turn.rounds[-1] if self._turn.rounds else None
        draft = last.draft if last else None
        patch: Json = {}
        if draft is None and last and last.stop and not last.calls:
            return patch  # The final page is about to replace it.
        if draft is not self._source:  # a new round, or a retry
            patch["clear"] = self._taken > 0
            self._source, self._taken, self._answer = draft, 0, markdown.Growing()
        if draft and (pieces := draft.text[self._taken :]):
            self._taken += len(pieces)
            patch["settled"], patch["tail"] = map(keys.hide, self._answer.add("".join(pieces)))
        return patch if any(patch.values()) else {}


def _state(item: Item, opened: bool) -> object:
    """Stands for a finished row's looks, so that it is drawn once. None if it may still change."""
    if item.call and item.kind != "gap":
        return None if item.call.status in UNFINISHED else (opened, len(item.call.content))
    if item.kind == "round" and item.round.ended is None and opened:
        return len(item.round.retries), item.round.first_token  # Its wire is costly to draw.
    return None if item.kind == "gap" or item.round.ended is None else (opened, "ended")
