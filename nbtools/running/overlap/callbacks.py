"""Functions that are handed to a library, which may call them with anything that it holds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from typing import TYPE_CHECKING

from nbtools.running.overlap.values import (
    NOTHING,
    Arguments,
    Value,
    Values,
    code_among,
)

if TYPE_CHECKING:
    from nbtools.running.overlap.calls import Calls


class _Pool:
    """The callbacks of one place in the code, with all that they may be given and may answer."""

    def __init__(self) -> None:
        self.code: set[Value] = set()
        self.given: set[Value] = set()
        self.answers: set[Value] = set()
        self.busy = False


class Callbacks:
    """The callbacks of one analysis."""

    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        self._heap = calls.heap
        self._pools: dict[Hashable, _Pool] = defaultdict(_Pool)

    def call(self, callbacks: Values, given: Values, site: Hashable) -> Values:
        """Call the code among `callbacks` with any of what is `given`, as a library may."""
        code = code_among(callbacks)
        if not code:
            return NOTHING
        pool = self._pools[site]
        self._heap.add(pool.code, code)
        self._heap.add(pool.given, given)
        # A callback may hand callbacks on. They wait for the next pass, because following them
        # now would try every order in which they could call one another.
        if not pool.busy:
            pool.busy = True
            self._call_pool(pool, site)
            pool.busy = False
        return frozenset(pool.answers)

    def _call_pool(self, pool: _Pool, site: Hashable) -> None:
        made = self._heap.make(site)
        self._heap.add(made.contents, {made})
        held = self._heap.items(pool.given)
        for callback in list(pool.code):
            # A function is not passed to itself, unless it is among the data too.
            arguments = Arguments(site, spread={made, *held, *(pool.given - {callback})})
            self._heap.add(pool.answers, self._calls.call({callback}, arguments))
