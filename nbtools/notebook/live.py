"""Show a turn while it runs, take the user's decisions, and leave plain output behind.

In a kernel the output starts as plain HTML that is redrawn. It becomes the widget once the
front end has shown that it can run it and be heard, and plain HTML again at the end.
"""

import _thread
import signal
import threading
import time
from abc import ABC, abstractmethod
from typing import Any

from nbtools import frontend, keys
from nbtools.notebook import clicks
from nbtools.record import saved
from nbtools.record import UNFINISHED, Call, Json, Turn, new_id
from nbtools.running.threads import POLL, spawn
from nbtools.view import bundle, html, prices, rows, text
from nbtools.view.patches import Patches

# Seconds between updates. A turn that ends before the first one never pays for a widget.
FIRST_TICK, WIDGET_TICK, PLAIN_TICK = 0.06, 0.15, 0.3
# How long an approval waits for the widget before it asks through input().
WIDGET_WAIT = 3.0
GLIMPSE_CHARACTERS = 1200


class Live(ABC):
    """Calls `_draw` on a thread until it is closed."""

    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._lock = threading.RLock()
        self._closed = threading.Event()

    def start(self) -> None:
        self._ticker = spawn(self._run)

    def approve(self, call: Call) -> bool | str:
        with self._lock:
            self._draw()
        return frontend.ask_approval(call)

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            self._finish()

    def _run(self) -> None:
        while not self._closed.wait(FIRST_TICK):
            prices.load(self._turn)
            with self._lock:
                if not self._closed.is_set():
                    self._draw()

    @abstractmethod
    def _draw(self) -> None: ...

    @abstractmethod
    def _finish(self) -> None: ...


class Printed(Live):
    """A terminal cannot redraw, so each row is printed when it is finished."""

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self._printed: set[str] = set()

    def _draw(self) -> None:
        for item in rows.items(self._turn):
            if item.round.ended is None or (item.call and item.call.status in UNFINISHED):
                return
            if item.key not in self._printed:
                self._printed.add(item.key)
                for line in text.lines(item):
                    print(keys.hide(line), flush=True)

    def _finish(self) -> None:
        self._draw()
        prices.load(self._turn)
        print(text.ending(self._turn), flush=True)


class Displayed(Live):
    def __init__(self, turn: Turn, widget: bool) -> None:
        super().__init__(turn)
        self._shell, self._id = frontend.shell(), new_id()
        # With no stdin nobody is watching, and nbclient would save even a closed widget.
        wanted = widget and frontend.can_ask() and clicks.available(frontend.kernel())
        self._clicks = clicks.Clicks(frontend.kernel(), self._id, self._clicked) if wanted else None
        self._widget: Any = None
        self._patches: Patches | None = None
        self._ready = False
        self._opened: frozenset[str] = frozenset()
        self._verdicts: dict[str, bool | str] = {}
        self._due, self._pause = 0.0, PLAIN_TICK
        self._offered = time.monotonic()
        self._glimpse: object = None
        self._prompting = False

    def start(self) -> None:
        self._publish(self._plain(), update=False)
        super().start()

    def approve(self, call: Call) -> bool | str:
        while self._clicks and not self._patches and time.monotonic() < self._offered + WIDGET_WAIT:
            time.sleep(POLL)
        with self._lock:
            self._due, self._prompting = 0.0, self._patches is None
        if self._prompting:
            try:
                return super().approve(call)
            finally:
                self._prompting = False
        key = next(item.key for item in rows.items(self._turn) if item.call is call)
        while key not in self._verdicts and self._ticker.is_alive():
            time.sleep(POLL)
        return self._verdicts[key] if key in self._verdicts else frontend.ask_approval(call)

    def _run(self) -> None:
        if not self._closed.wait(FIRST_TICK) and self._clicks:
            with self._lock:
                if not self._closed.is_set():
                    self._draw()
            from nbtools.notebook.widget import Timeline

            with self._lock:
                if not self._closed.is_set():
                    self._widget, self._offered = Timeline(model_id=self._id), time.monotonic()
        super()._run()

    def _clicked(self, message: Json) -> None:
        key = str(message.get("key"))
        match message.get("do"):
            case "ready":
                self._ready = True
            case "open":
                self._opened |= {key}
            case "close":
                self._opened -= {key}
            case "allow":
                self._verdicts[key] = True
            case "deny":
                self._verdicts[key] = str(message.get("reason") or "")
            case "stop" if self._turn.status == "running":
                _interrupt()
        self._due = 0.0

    def _draw(self) -> None:
        if self._clicks:
            self._clicks.poll()
        if time.monotonic() < self._due:
            return
        if self._patches:
            if patch := self._patches.next(self._opened):
                self._widget.send(patch | {"now": self._turn.clock()})
        elif self._ready and not self._prompting:
            self._patches = Patches(self._turn)
            self._draw()
            self._publish(self._widget.reference() | self._plain())
        elif (glimpse := self._signs()) != self._glimpse:
            self._glimpse = glimpse
            self._publish(plain := self._plain())
            # Each plain update is sent whole, so a long turn gets them less and less often.
            self._pause = min(self._pause * 2 ** (len(plain["text/html"]) / 100_000), 5)
        self._due = time.monotonic() + (WIDGET_TICK if self._patches else self._pause)

    def _signs(self) -> object:
        """Changes when the plain form would. Its clock alone is redrawn once a second."""
        last = self._turn.rounds[-1] if self._turn.rounds else None
        draft = last.draft if last else None
        streamed = draft and (
            len(draft.text),
            len(draft.reasoning),
            [len(s.pieces) for s in draft.slots],
        )
        calls = last and (len(last.retries), [call.status for call in last.calls])
        return last, streamed, calls, self._prompting or int(self._turn.clock())

    def _plain(self) -> Json:
        draft = self._turn.rounds[-1].draft if self._turn.rounds else None
        words = "".join(draft.text[-GLIMPSE_CHARACTERS:]) if draft else ""
        if len(words) > GLIMPSE_CHARACTERS:
            words = "…" + keys.hide(words)[-GLIMPSE_CHARACTERS:]
        return {"text/html": html.glimpse(self._turn, words), "text/plain": "Asking…"}

    def _finish(self) -> None:
        if self._clicks:
            self._clicks.poll()
            self._clicks.close()
        record = {saved.MIME: saved.dump(self._turn)}
        try:
            self._publish(bundle(self._turn, self._opened, priced=False) | record)
        finally:
            if self._widget:
                self._widget.discard()
        # The answer does not wait for the price list, and neither does an Interrupt.
        if self._turn.ended_well and prices.load(self._turn) and prices.cost(self._turn):
            self._publish(bundle(self._turn, self._opened) | record)

    def _publish(self, data: Json, update: bool = True) -> None:
        self._shell.display_pub.publish(data, {}, transient={"display_id": self._id}, update=update)


def _interrupt() -> None:
    if hasattr(signal, "pthread_kill"):
        # Unlike interrupt_main, a real signal also wakes a blocked read or a sleep.
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    else:
        _thread.interrupt_main()


def watch(turn: Turn, widget: bool) -> Live:
    return Displayed(turn, widget) if frontend.kernel() else Printed(turn)
