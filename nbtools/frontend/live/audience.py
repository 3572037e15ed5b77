"""The pages that watch a running turn, each through a widget of its own.

A page that is opened or reloaded during a cell cannot fetch the kernel's widgets, since its request
waits behind that cell. It does run a widget that is created afterwards. So whenever a page
connects, another widget is offered, and each one that answers "ready" is patched from then on.

`hear` and `expect_page` may be called on any thread, and only leave values for the others to find.
"""

import time
from collections.abc import Collection
from typing import Any

from nbtools import frontend
from nbtools.record import Call, Json, Turn
from nbtools.view import streaming
from nbtools.view.patches import Patches

# Seconds that a page which has just connected gets to set up its widget support.
_SETTLING = 0.5
_PING_PAUSE = 2.0

_equipped: set[str] = set()
"""The clients whose page has kept the widget's script. A page that reloads is a new client."""


class Audience:
    """Offers widgets for one turn, and keeps those that a page runs up to date."""

    def __init__(self, turn: Turn, id: str, slot: str) -> None:
        """The id of each widget's comm starts with `id`."""
        self._turn = turn
        self._id = id
        self._slot = slot
        self._asker: str = frontend.request().get("header", {}).get("session", "")
        self._widgets: dict[str, Any] = {}
        self._patches: dict[str, Patches] = {}
        """What has been sent to each widget that is ready."""
        self._offer_at: float | None = None
        self.offered = time.monotonic()
        self._pinged = 0.0
        self._unanswered_since: float | None = None

    @property
    def is_present(self) -> bool:
        """Whether any page has shown that it can run the widget and be heard."""
        return bool(self._patches)

    @property
    def is_offer_due(self) -> bool:
        due = self._offer_at
        return due is not None and time.monotonic() >= due

    def expect_page(self, settling: float = _SETTLING) -> None:
        self._offer_at = time.monotonic() + settling

    def offer(self) -> None:
        from nbtools.frontend.live.widget import FirstTimeline, Timeline

        self._offer_at = None
        comm_id = f"{self._id}-{len(self._widgets)}"
        is_known = not self._widgets and self._asker in _equipped
        kind = Timeline if is_known else FirstTimeline
        self._widgets[comm_id] = kind(model_id=comm_id, slot=self._slot)
        self.offered = time.monotonic()

    def hear(self, comm_id: str, message: Json) -> None:
        self._unanswered_since = None
        if message.get("do") == "ready":
            self._patches = self._patches | {comm_id: Patches(self._turn)}
            if message.get("keeps"):
                _equipped.add(self._asker)

    def patch(self, opened: Collection[str]) -> None:
        """Send what has changed, and check that a page is there if a call needs approval."""
        for comm_id, patches in self._patches.items():
            patch = patches.next(opened)
            if patch:
                self._widgets[comm_id].send(patch | {"now": self._turn.clock()})
        if any(call.status == "waiting" for call in self._latest_calls()):
            self._ping()

    def silence(self) -> float:
        """For how many seconds no page has answered."""
        since = self._unanswered_since
        return 0.0 if since is None else time.monotonic() - since

    def announce_ending(self) -> None:
        """Let each page note the reader's place, before the output is replaced."""
        self._send({"ending": True})

    def dismiss(self) -> None:
        """Leave no widget state behind, in the kernel or in the saved notebook."""
        for widget in self._widgets.values():
            widget.close()

    def _latest_calls(self) -> list[Call]:
        last = streaming.last_round(self._turn)
        return last.calls if last else []

    def _ping(self) -> None:
        # The kernel asks, since a browser slows the timers of a tab that is out of sight.
        now = time.monotonic()
        if now - self._pinged < _PING_PAUSE:
            return
        self._pinged = now
        if self._unanswered_since is None:
            self._unanswered_since = now
        self._send({"ping": True})

    def _send(self, message: Json) -> None:
        for comm_id in self._patches:
            self._widgets[comm_id].send(message)
