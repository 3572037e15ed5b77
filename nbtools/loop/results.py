"""The named results of some turns, as their user takes them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from nbtools.record import LOST, Turn
from nbtools.util.text import suggest


class Results(Mapping[str, Any]):
    """The objects that calls returned, by the names that the model knows them by.

        chat.results["sql_1"].plot()

    A result of an earlier kernel is not among them, since objects are not saved.
    """

    def __init__(self, turns: Iterable[Turn]) -> None:
        named = {
            call.ref: turn.live.objects[call.ref]
            for turn in turns
            for call in turn.calls
            if call.ref
        }
        self._values = {name: value for name, value in named.items() if value is not LOST}
        self._lost = named.keys() - self._values.keys()

    def is_lost(self, name: str) -> bool:
        return name in self._lost

    def __getitem__(self, name: str) -> Any:
        if name in self._values:
            return self._values[name]
        if self.is_lost(name):
            raise KeyError(f"{name} was lost when the kernel restarted. Ask its question again.")
        known = ", ".join(self) or "none"
        raise KeyError(f"There is no result {name}.{suggest(str(name), self)} There are: {known}.")

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        listed = ", ".join(f"{name}: {type(value).__name__}" for name, value in self.items())
        return f"<Results {listed or 'none'}>"

    def _ipython_key_completions_(self) -> list[str]:
        return list(self)
