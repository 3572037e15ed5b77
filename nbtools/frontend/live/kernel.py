"""A running turn in a Jupyter kernel: one output, which goes through up to three forms.

1. A glimpse, which is plain HTML that is replaced whole. Every front end can show it.
2. The widget, which is patched, and has buttons. After the first tick it is created, but not
   displayed. It takes the glimpse's place only when its script has sent "ready", which shows that
   the front end can run it and be heard. So a front end that cannot never shows an error.
3. The final page, which is plain HTML and text again, with the turn's record beside them. The
   widget is discarded, so a saved notebook does not depend on it.

Three threads meet here. The caller's thread starts and closes the view, and waits in `approve`. The
timer's thread draws. Clicks arrive on the timer's thread under ipykernel 6, and on the kernel's
shell thread under 7, so `_on_click` takes no lock and only leaves values for the others to find.
"""

import time
from collections.abc import Sequence
from typing import Any

from nbtools import frontend
from nbtools.frontend.live import clicks
from nbtools.frontend.live.base import TICK, LiveView
from nbtools.record import Call, Json, Turn, new_id, saved
from nbtools.running.approval import Allow, Verdict
from nbtools.stopping import signals
from nbtools.view import bundle, glimpse, outline, prices
from nbtools.view.patches import Patches

# Seconds between updates.
WIDGET_PAUSE = 0.15
GLIMPSE_PAUSE = 0.3
LONGEST_GLIMPSE_PAUSE = 5.0
# Each glimpse is sent whole, so its pause doubles whenever this many characters have been sent.
GLIMPSE_CHARACTERS_PER_DOUBLING = 100_000
# How many seconds an approval waits for the widget before it asks through input().
WIDGET_WAIT = 3.0
POLL = 0.02


class KernelView(LiveView):
    """Shows a turn in one display that is updated, and takes the clicks on its widget."""

    def __init__(self, turn: Turn, widget: bool, beside_record: Json) -> None:
        super().__init__(turn)
        self._beside_record = beside_record
        self._shell = frontend.shell()
        self._id = new_id()
        """Names the display, and the widget's comm too."""
        self._next_draw = 0.0

        self._glimpse_state: object = None
        self._glimpse_pause = GLIMPSE_PAUSE
        self._prompting = False
        """Whether input() is asking for approval, in which case the widget must not ask too."""

        self._widget: Any = None
        self._widget_offered = time.monotonic()
        self._widget_ready = False
        self._patches: Patches | None = None
        """None until the widget is displayed."""
        self._opened: frozenset[str] = frozenset()
        self._verdicts: dict[str, Verdict] = {}
        """The user's answer for each call, by the key of its row."""

        self._clicks: clicks.Clicks | None = None
        """None if this turn is to have no widget."""
        if widget and _widget_can_work():
            self._clicks = clicks.Clicks(frontend.kernel(), self._id, self._on_click)

    def start(self) -> None:
        self._publish(glimpse.bundle(self._turn), update=False)
        super().start()

    def approve(self, call: Call) -> Verdict:
        """Ask with the widget's buttons if it is displayed in time, and otherwise with input()."""
        self._wait_for_widget()
        with self._lock:
            self._draw_soon()
            self._prompting = self._patches is None
        if not self._prompting:
            return self._wait_for_verdict(call)
        try:
            return super().approve(call)
        finally:
            self._prompting = False

    def _wait_for_widget(self) -> None:
        if self._clicks is None:
            return
        # The deadline is read on every pass, since it moves on when the widget is created.
        while self._patches is None and time.monotonic() < self._widget_offered + WIDGET_WAIT:
            time.sleep(POLL)

    def _wait_for_verdict(self, call: Call) -> Verdict:
        key = next(item.key for item in outline.items(self._turn) if item.call is call)
        while key not in self._verdicts and not self._timer.done():
            time.sleep(POLL)
        if key in self._verdicts:
            return self._verdicts[key]
        # The timer's thread has died, so the buttons may never be drawn or heard.
        return frontend.ask_approval(call)

    def _run_timer(self) -> None:
        # A turn that ends before the first tick never pays for a widget.
        closed = self._closed.wait(TICK)
        if self._clicks and not closed:
            self._draw_unless_closed()
            self._offer_widget()
        super()._run_timer()

    def _offer_widget(self) -> None:
        """Create the widget without displaying it. A front end that can run it answers "ready"."""
        # The import is slow, so it happens outside the lock.
        from nbtools.frontend.live.widget import Timeline

        with self._lock:
            if not self._closed.is_set():
                self._widget = Timeline(model_id=self._id)
                self._widget_offered = time.monotonic()

    def _on_click(self, message: Json) -> None:
        """Take one message from timeline.js."""
        key = str(message.get("key"))
        match message.get("do"):
            case "ready":
                self._widget_ready = True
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
                signals.interrupt_main_thread()
        self._draw_soon()

    def _draw_soon(self) -> None:
        """Let the next tick draw, without waiting out the pause."""
        self._next_draw = 0.0

    def _draw(self) -> None:
        if self._clicks:
            self._clicks.poll()
        if time.monotonic() < self._next_draw:
            return

        if self._patches:
            self._patch_widget(self._patches)
        elif self._widget_ready and not self._prompting:
            self._display_widget()
        else:
            self._update_glimpse()
        pause = WIDGET_PAUSE if self._patches else self._glimpse_pause
        self._next_draw = time.monotonic() + pause

    def _patch_widget(self, patches: Patches) -> None:
        patch = patches.next(self._opened)
        if patch:
            self._widget.send(patch | {"now": self._turn.clock()})

    def _display_widget(self) -> None:
        # The widget is filled before it is displayed, so that it never appears empty.
        self._patches = Patches(self._turn)
        self._patch_widget(self._patches)
        self._publish(self._widget.reference() | glimpse.bundle(self._turn))

    def _update_glimpse(self) -> None:
        # The clock alone is worth one update a second, but none while the user types an answer.
        second = None if self._prompting else int(self._turn.clock())
        state = (glimpse.state(self._turn), second)
        if state == self._glimpse_state:
            return
        self._glimpse_state = state
        data = glimpse.bundle(self._turn)
        self._publish(data)
        doublings = len(data["text/html"]) / GLIMPSE_CHARACTERS_PER_DOUBLING
        self._glimpse_pause = min(self._glimpse_pause * 2**doublings, LONGEST_GLIMPSE_PAUSE)

    def _finish(self, notes: Sequence[str]) -> None:
        if self._clicks:
            self._clicks.poll()
            self._clicks.close()
        record = {saved.MIME: saved.dump(self._turn) | self._beside_record}
        try:
            self._publish(bundle(self._turn, self._opened, priced=False, notes=notes) | record)
        finally:
            if self._widget:
                self._widget.discard()
        self._add_cost(record, notes)

    def _add_cost(self, record: Json, notes: Sequence[str]) -> None:
        """Draw the final page again if loading the price list gives it a cost.

        Loading is slow. So the answer is shown first, and a turn that was interrupted or failed
        does not load the list at all.
        """
        if not self._turn.ended_well:
            return
        newly_loaded = prices.load(self._turn)
        if newly_loaded and prices.cost(self._turn):
            self._publish(bundle(self._turn, self._opened, notes=notes) | record)

    def _publish(self, data: Json, update: bool = True) -> None:
        self._shell.display_pub.publish(data, {}, transient={"display_id": self._id}, update=update)


def _widget_can_work() -> bool:
    # Where nobody can be asked, nobody is watching, and nbclient would save even a closed widget.
    return frontend.can_ask() and clicks.available(frontend.kernel())
