"""Keep a call that may disturb others apart from the overlapping calls of a map's other rows.

Code that is not known can change anything for a moment: a file, the environment, the working
directory, the time zone, a library's options. No reading of source can list what would notice. So
the two kinds of call take turns, and every call sees what it could have seen in a plain loop.

Calls pass in groups of one kind. While one group is inside, newcomers gather into the next, so
that a map pays for one change of sides per group rather than one per call. Nobody joins the group
that is inside once another is waiting, so neither kind can starve. Calls that run alone then
take the caller's thread one at a time.
"""

import contextlib
import threading
from collections.abc import Iterator
from concurrent.futures import Future

from nbtools.stopping.token import CancelToken


class _Group:
    """Calls of one kind that pass the gate together."""

    def __init__(self, disturbs: bool) -> None:
        self.disturbs = disturbs
        self.members = 0
        self.admitted: Future[None] = Future()


class Gate:
    """Lets in either calls that may disturb others or calls that do not, but never both."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._groups: list[_Group] = []
        """The first is inside, and the others wait in order."""

    @contextlib.contextmanager
    def passing(self, disturbs: bool, token: CancelToken) -> Iterator[None]:
        group = self._join(disturbs)
        try:
            if not group.admitted.done():
                token.wait(group.admitted)
                token.check()
            yield
        finally:
            self._leave(group)

    def _join(self, disturbs: bool) -> _Group:
        with self._lock:
            group = self._open_group(disturbs)
            group.members += 1
            self._admit_first()
        return group

    def _open_group(self, disturbs: bool) -> _Group:
        waiting = self._groups[1:]
        for group in waiting or self._groups:
            if group.disturbs == disturbs:
                return group
        self._groups.append(_Group(disturbs))
        return self._groups[-1]

    def _leave(self, group: _Group) -> None:
        with self._lock:
            group.members -= 1
            if group.members == 0:
                self._groups.remove(group)
                self._admit_first()

    def _admit_first(self) -> None:
        if self._groups and not self._groups[0].admitted.done():
            self._groups[0].admitted.set_result(None)
