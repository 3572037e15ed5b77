"""One turn's way through the gate that it shares with the other rows of a map."""

import contextlib
from collections.abc import Iterator

from nbtools.record import Alone
from nbtools.running.overlap.verdict import Overlap, is_decided
from nbtools.stopping.token import CancelToken
from nbtools.tools.binding import Bound
from nbtools.tools.tool import Tool


class Seat:
    """A turn's place at the gate. It keeps one for a whole run of calls that disturb nothing."""

    def __init__(self, overlap: Overlap, token: CancelToken) -> None:
        self._overlap = overlap
        self._token = token
        self._held = contextlib.ExitStack()
        self._is_inside = False
        self._next_disturbs = True

    def admit(self, tool: Tool, bound: Bound, by_name: list[str]) -> Alone | None:
        """Say why the next call must run alone, or else wait until it may overlap."""
        verdict = self._overlap.judge(tool, bound, by_name)
        # The user has vouched for a tool that is marked parallel, so it waits for nothing.
        if not (verdict.disturbs or self._is_inside or is_decided(tool)):
            self._held.enter_context(self._overlap.gate.passing(False, self._token))
            self._is_inside = True
            # Meanwhile another row may have assigned a variable that the verdict rested on.
            verdict = self._overlap.judge(tool, bound, by_name)
        self._next_disturbs = verdict.disturbs
        return verdict.alone

    @contextlib.contextmanager
    def alone(self) -> Iterator[None]:
        """Surround the call just admitted, once the turn's overlapping calls have ended."""
        if not self._next_disturbs:
            yield
            return
        self.leave()
        with self._overlap.gate.passing(True, self._token):
            yield

    def leave(self) -> None:
        """Call this once the turn's overlapping calls have ended."""
        self._held.close()
        self._is_inside = False
