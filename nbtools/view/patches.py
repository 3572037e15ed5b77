"""What has changed in a running turn since the widget last heard.

A patch is a dict with any of these entries, which timeline.js applies in this order:

    head      the HTML of the line that sums up the turn
    order     the keys of all the rows that are shown
    rows      the HTML of each row that is new or has changed, by its key
    clear     whether to empty the answer
    settled   HTML to add to the answer, which will not change again
    tail      HTML that replaces the end of the answer
"""

from collections.abc import Collection
from typing import NamedTuple

from nbtools import keys
from nbtools.record import UNFINISHED, Json, Turn
from nbtools.view import folds, formulas, growing, html, markdown, streaming
from nbtools.view.outline import Item
from nbtools.view.pen import Pen


class _SentRow(NamedTuple):
    """A row as the widget has it, and the `_state` in which it was drawn."""

    state: object
    markup: str


_NOT_SENT = _SentRow(state=None, markup="")


class Patches:
    """Remembers what one widget has been sent, in order to send it only the difference."""

    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._pen = Pen(None)
        self._head = ""
        self._order: list[str] = []
        self._rows: dict[str, _SentRow] = {}
        self._draft: object = None
        self._pieces_sent = 0
        self._answer = growing.Growing()

    def next(self, opened: Collection[str]) -> Json:
        """The next patch, which is empty if nothing has changed."""
        patch = self._head_patch()
        shown = folds.live(self._turn, opened)
        patch |= self._order_patch(shown)
        patch |= self._rows_patch(shown, opened)
        patch |= self._answer_patch()
        return patch

    def _head_patch(self) -> Json:
        head = html.head(self._pen, self._turn)
        if head == self._head:
            return {}
        self._head = head
        return {"head": head}

    def _order_patch(self, shown: list[Item]) -> Json:
        order = [item.key for item in shown]
        if order == self._order:
            return {}
        self._order = order
        return {"order": order}

    def _rows_patch(self, shown: list[Item], opened: Collection[str]) -> Json:
        # The widget drops a row that is no longer shown, so it is forgotten here too.
        before = self._rows
        self._rows = {}
        changed = {}
        for item in shown:
            old = before.get(item.key, _NOT_SENT)
            new = self._redrawn(item, item.key in opened, old)
            self._rows[item.key] = new
            if new.markup != old.markup:
                changed[item.key] = new.markup
        if not changed:
            return {}
        return {"rows": changed}

    def _redrawn(self, item: Item, opened: bool, old: _SentRow) -> _SentRow:
        state = _state(item, opened)
        if state is not None and state == old.state:
            return old
        return _SentRow(state, keys.hide(formulas.for_widget(html.row(self._pen, item, opened))))

    def _answer_patch(self) -> Json:
        last = streaming.last_round(self._turn)
        draft = streaming.draft_of(last)
        if draft is None and last and last.stop and not last.own_calls:
            # The answer is whole. It stays on screen until the final page replaces it.
            return {}

        patch: Json = {}
        if draft is not self._draft:
            # A new round or a retry has begun, so the text so far is not the answer after all.
            patch["clear"] = self._pieces_sent > 0
            self._draft = draft
            self._pieces_sent = 0
            self._answer = growing.Growing()
        if draft:
            patch |= self._text_patch(draft.text[self._pieces_sent :])
            markdown.read_ahead("".join(draft.text))
        if not any(patch.values()):
            return {}
        return patch

    def _text_patch(self, new_pieces: list[str]) -> Json:
        if not new_pieces:
            return {}
        self._pieces_sent += len(new_pieces)
        rendered = self._answer.add("".join(new_pieces))
        return {"settled": keys.hide(rendered.settled), "tail": keys.hide(rendered.tail)}


def _state(item: Item, opened: bool) -> object:
    """A value that stands for a row's looks, so that the row is drawn only when that changes.

    It is None for a row that may change at any moment, and has to be drawn every time.
    """
    if item.kind in ("fold", "chat", "chats", "answer"):
        return None
    if item.call:
        if item.call.status in UNFINISHED:
            return None
        # An opened row says what reached the model, which the next request decides.
        following = item.following if opened else None
        sent = following and (following.first_token, following.stop)
        return opened, len(item.call.content), sent
    if not streaming.in_progress(item.round):
        return opened, "ended"
    return None
