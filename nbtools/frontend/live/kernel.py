"""A running turn in a Jupyter kernel: one output, which goes through up to three forms.

1. A glimpse, which is plain HTML that is replaced whole. Every front end can show it.
2. The widget, which is patched, and has buttons. It is created after the first tick, and never
   displayed. Once its script has sent "ready", the glimpse is left as it is, and the script draws
   over it. So neither a front end that cannot run the widget nor a notebook that is saved
   meanwhile ever shows an error.
3. The final page, which is plain HTML and text again, with the turn's record beside them. The
   widget is discarded, so a saved notebook does not depend on it.

Three threads meet here. The caller's thread starts and closes the view, and waits in `approve`. The
timer's thread draws. Clicks arrive on the timer's thread under ipykernel 6, and on the kernel's
shell thread under 7, so `_on_click` takes no lock and only leaves values for the others to find.
"""

from __future__ import annotations

import importlib
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from nbtools import frontend
from nbtools.frontend.live import clicks
from nbtools.frontend.live.audience import Audience
from nbtools.frontend.live.base import TICK, LiveView
from nbtools.record import Call, Json, Turn, new_id, saved
from nbtools.running.approval import Allow, Verdict
from nbtools.stopping import signals
from nbtools.util.threads import on_main_thread
from nbtools.view import awaits_prices, bundle, glimpse, outline

if TYPE_CHECKING:
    import asyncio

# Seconds between updates.
WIDGET_PAUSE = 0.15
GLIMPSE_PAUSE = 0.3
LONGEST_GLIMPSE_PAUSE = 5.0
# Each glimpse is sent whole, so its pause doubles whenever this many characters have been sent.
GLIMPSE_CHARACTERS_PER_DOUBLING = 100_000
# How many seconds an approval waits for the widget before it asks through input().
WIDGET_WAIT = 3.0
# How many seconds an approval waits while no page answers, before the call is denied.
LONGEST_SILENCE = 300.0
POLL = 0.02

_NO_PAGE = "this tool needs approval, and no page was open to give it"
_SAVED_MEANWHILE = "This is only the start of a turn, whose end never reached this notebook."
_MAY_BE_STALE = "If this has stopped moving, the notebook was saved before the turn ended."


class KernelView(LiveView):
    """Shows a turn in one display that is updated, and takes the clicks on its widget."""

    def __init__(
        self,
        turn: Turn,
        widget: bool,
        beside_record: Json | None,
        task: asyncio.Task[Any] | None,
    ) -> None:
        super().__init__(turn)
        self._beside_record = beside_record
        self._task = task
        self._loop_is_blocked = False
        """Whether `approve` is waiting on the kernel's thread, which then reads no clicks."""
        self._shell = frontend.shell()
        self._id = new_id()
        """Names the display, and begins the names of the widgets' comms."""
        self._slot = f"nbt-slot-{self._id}"
        self._next_draw = 0.0

        self._glimpse_state: object = None
        self._glimpse_pause = GLIMPSE_PAUSE
        self._prompting = False
        """Whether input() is asking for approval, in which case the widget must not ask too."""

        self._audience = Audience(turn, self._id, self._slot)
        self._widget_draws = False
        self._opened: frozenset[str] = frozenset()
        self._verdicts: dict[str, Verdict] = {}
        """The user's answer for each call, by the key of its row."""

        self._clicks: clicks.Clicks | None = None
        """None if this turn is to have no widget."""
        if widget and _widget_can_work():
            self._clicks = clicks.Clicks(
                frontend.kernel(), self._id, self._on_click, self._audience.expect_page
            )

    def start(self) -> None:
        self._publish(glimpse.bundle(self._turn, self._slot), update=False)
        super().start()

    def approve(self, call: Call) -> Verdict:
        """Ask with the widget's buttons if it is drawn in time, and otherwise with input()."""
        self._loop_is_blocked = on_main_thread()
        try:
            for verdict in self._ask(call):
                if verdict is not None:
                    return verdict
                time.sleep(POLL)
        finally:
            # With the lock, this waits for a poll that is under way.
            with self._lock:
                self._loop_is_blocked = False
        return self._prompt(call)

    async def approve_async(self, call: Call) -> Verdict:
        import asyncio

        for verdict in self._ask(call):
            if verdict is not None:
                return verdict
            await asyncio.sleep(POLL)
        return self._prompt(call)

    def _ask(self, call: Call) -> Iterator[Verdict | None]:
        """Yields None while the buttons are awaited. It ends if they cannot be had."""
        # The deadline is read on every pass, since it moves on when the widget is created.
        while self._clicks and not self._widget_draws:
            if time.monotonic() > self._audience.offered + WIDGET_WAIT:
                break
            yield None
        with self._lock:
            self._draw_soon()
            self._prompting = not self._widget_draws
        key = next((item.key for item in outline.items(self._turn) if item.call is call), None)
        if key is None:
            return  # It has no row, as when a tool runs an earlier call again.
        # If the timer's thread has died, the buttons may never be drawn or heard.
        while not self._prompting and not self._timer.done():
            if self._audience.silence() > LONGEST_SILENCE:
                yield _NO_PAGE
            yield self._verdicts.get(key)

    def _prompt(self, call: Call) -> Verdict:
        try:
            return frontend.ask_approval(call) if self._timer.done() else super().approve(call)
        finally:
            self._prompting = False

    def _run_timer(self) -> None:
        # A turn that ends before the first tick never pays for a widget.
        closed = self._closed.wait(TICK)
        if self._clicks and not closed:
            self._draw_unless_closed()
            # The import is slow, so it happens outside the lock.
            importlib.import_module("nbtools.frontend.live.widget")
            self._audience.expect_page(settling=0)
            self._draw_unless_closed()
        super()._run_timer()

    def _on_click(self, comm_id: str, message: Json) -> None:
        """Take one message from the widget's script."""
        self._audience.hear(comm_id, message)
        key = str(message.get("key"))
        match message.get("do"):
            case "open":
                self._opened |= {key}
            case "close":
                self._opened -= {key}
            case "allow":
                self._verdicts[key] = True
            case "allow-rest":
                self._verdicts[key] = Allow.REST_OF_TURN
            case "deny":
                self._verdicts[key] = str(message.get("reason") or "")
            case "stop" if self._turn.status == "running":
                self._stop()
        self._draw_soon()

    def _stop(self) -> None:
        if self._task and not self._loop_is_blocked:
            # The task may outlive its cell, and an Interrupt would then stop some other cell.
            self._task.get_loop().call_soon_threadsafe(self._task.cancel)
        else:
            signals.interrupt_main_thread()

    def _draw_soon(self) -> None:
        """Let the next tick draw, without waiting out the pause."""
        self._next_draw = 0.0

    def _draw(self) -> None:
        self._poll()
        if self._audience.is_offer_due:
            self._audience.offer()
        if time.monotonic() < self._next_draw:
            return

        if self._audience.is_present and not self._prompting:
            self._patch_widget()
        else:
            self._update_glimpse()
        pause = WIDGET_PAUSE if self._widget_draws else self._glimpse_pause
        self._next_draw = time.monotonic() + pause

    def _poll(self) -> None:
        # While a task awaits the turn, the kernel's own event loop is free to read the clicks.
        if self._clicks and (self._loop_is_blocked or not self._task):
            self._clicks.poll()

    def _patch_widget(self) -> None:
        if not self._widget_draws:
            # The script covers this glimpse, so it is seen only if the kernel is gone.
            self._publish(glimpse.bundle(self._turn, self._slot, _SAVED_MEANWHILE))
            self._widget_draws = True
        self._audience.patch(self._opened)

    def _update_glimpse(self) -> None:
        # The clock alone is worth one update a second, but none while the user types an answer.
        second = None if self._prompting else int(self._turn.clock())
        state = (glimpse.state(self._turn), second)
        if state == self._glimpse_state:
            return
        self._glimpse_state = state
        is_lasting = self._turn.clock() > WIDGET_WAIT and not self._prompting
        data = glimpse.bundle(self._turn, self._slot, _MAY_BE_STALE if is_lasting else "")
        self._publish(data)
        doublings = len(data["text/html"]) / GLIMPSE_CHARACTERS_PER_DOUBLING
        self._glimpse_pause = min(self._glimpse_pause * 2**doublings, LONGEST_GLIMPSE_PAUSE)

    def _finish(self, notes: Sequence[str]) -> None:
        self._poll()
        if self._clicks:
            self._clicks.close()
        try:
            # The record holds the cost, and the price list is slow to import, so the answer
            # is shown first.
            if awaits_prices(self._turn):
                self._publish_final(bundle(self._turn, self._opened, priced=False, notes=notes))
            record = {}
            if self._beside_record is not None:
                record[saved.MIME] = saved.dump(self._turn) | self._beside_record
            self._publish_final(bundle(self._turn, self._opened, notes=notes) | record)
        finally:
            self._audience.dismiss()

    def _publish_final(self, data: Json) -> None:
        self._audience.announce_ending()
        self._publish(data)

    def _publish(self, data: Json, update: bool = True) -> None:
        self._shell.display_pub.publish(data, {}, transient={"display_id": self._id}, update=update)


def _widget_can_work() -> bool:
    # Where nobody can be asked, nobody is watching, and nbclient would save even a closed widget.
    return frontend.can_ask() and clicks.available(frontend.kernel())
