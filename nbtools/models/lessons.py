"""What one request has changed for a server, on trial until the server takes the request.

A refusal is only a hint: the words may mislead, and the change may not help. So nothing reaches the
model, and through it the other requests of the chat, before `keep`.
"""

from __future__ import annotations

import weakref
from collections.abc import Container, Iterable
from typing import TYPE_CHECKING

from nbtools.protocols.base import Quirks
from nbtools.record import Round

if TYPE_CHECKING:
    from nbtools.models.http_model import HttpModel


class Lessons:
    """The model's own quirks and spoiled rounds, with one request's changes laid over them."""

    def __init__(self, model: HttpModel) -> None:
        self._model = model
        self._added: Quirks = frozenset()
        self._removed: Quirks = frozenset()
        self._spoiled: list[Round] = []

    @property
    def quirks(self) -> Quirks:
        if not self._added and not self._removed:
            return self._model.quirks
        return (self._model.quirks - self._removed) | self._added

    @quirks.setter
    def quirks(self, quirks: Quirks) -> None:
        self._added = quirks - self._model.quirks
        self._removed = self._model.quirks - quirks

    @property
    def spoiled(self) -> Container[Round]:
        if not self._spoiled:
            return self._model.spoiled
        return weakref.WeakSet([*self._model.spoiled, *self._spoiled])

    @property
    def spoils_reasoning(self) -> bool:
        """Whether reasoning is being left out that the model would otherwise send."""
        return bool(self._spoiled)

    def spoil(self, rounds: Iterable[Round]) -> None:
        self._spoiled += rounds

    def keep(self) -> None:
        """The server took the request."""
        if self._added or self._removed:
            self._model.quirks = self.quirks
        if self._spoiled:
            self._model.spoiled.update(self._spoiled)
            self._spoiled = []
