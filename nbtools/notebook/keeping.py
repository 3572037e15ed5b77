"""`%%ask --keep`: put a turn's named results among the user's variables."""

from typing import Any, NamedTuple

from nbtools.loop.results import Results
from nbtools.record import Turn


class _Kept(NamedTuple):
    """A variable that `--keep` set."""

    identity: int
    """The `id` of its value. Holding the value itself would keep it alive after a `del`."""
    cell: str | None


class Keeper:
    """Sets variables, and remembers which it set, since it may replace only those."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        self._kept: dict[str, _Kept] = {}

    def keep(self, turn: Turn, cell: str | None) -> list[str]:
        """Set the variables, and return notes that say what became of each result."""
        results = Results([turn])
        if not results:
            return ["No result has a name, so nothing was kept. turn.calls has every value."]
        taken = [name for name in results if name in self._namespace and not self._is_ours(name)]
        free = [name for name in results if name not in taken]
        earlier = [name for name in self._kept_by(cell) if name not in results]
        for name in free:
            self._namespace[name] = results[name]
            self._kept[name] = _Kept(id(results[name]), cell)

        notes = []
        if free:
            notes.append(f"Kept as variables: {', '.join(free)}.")
        if earlier:
            notes.append(f"Still from an earlier run of this cell: {', '.join(earlier)}.")
        for name in taken:
            notes.append(
                f"You have a variable {name}, which stays as it is. "
                f'The result is nbtools.current_chat().results["{name}"].'
            )
        return notes

    def _is_ours(self, name: str) -> bool:
        if name not in self._kept or name not in self._namespace:
            return False
        return id(self._namespace[name]) == self._kept[name].identity

    def _kept_by(self, cell: str | None) -> list[str]:
        if cell is None:
            return []
        names = [name for name, kept in self._kept.items() if kept.cell == cell]
        return list(filter(self._is_ours, names))
