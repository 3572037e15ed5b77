"""Calls while they stream, and the rules, for every protocol, of which call a fragment is part.

Indexes and ids may each be missing, repeated or fresh on every fragment, so neither decides alone.
"""

from dataclasses import dataclass, field

from nbtools.protocols import jsontext
from nbtools.record import Json


@dataclass(eq=False, slots=True)
class Slot:
    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    opening: str = ""
    """The arguments that came with the call's opening. Any that stream later win."""
    native: Json | None = None

    def add(self, arguments: object) -> None:
        if text := as_text(arguments):
            self.pieces.append(text)

    def restate(self, arguments: object) -> None:
        """Take the whole arguments again. An empty restatement is only a placeholder."""
        if not _blank(text := as_text(arguments)):
            self.pieces = [text]

    def arguments(self) -> list[tuple[str, Json, str]]:
        return jsontext.arguments([self.opening] if self.blank else self.pieces)

    @property
    def blank(self) -> bool:
        return len(self.pieces) < 4 and _blank("".join(self.pieces))

    @property
    def closed(self) -> bool:
        if self.blank or not self.pieces[-1].rstrip().endswith("}"):
            return False
        return not self.arguments()[0][2]


class Slots(list[Slot]):
    def __init__(self) -> None:
        super().__init__()
        self.offered: set[str] = set()
        """The tools' names, which tell a new call from the rest of a name."""
        self._by_index: dict[object, Slot] = {}
        self._by_id: dict[str, Slot] = {}

    def at(self, index: object, id: str = "", name: str = "", arguments: object = None) -> Slot:
        """The call that a fragment continues or opens. The caller adds its arguments."""
        index = None if index is None else str(index)  # "0" and 0 are one index
        slot = self._continued(index, id, name, arguments)
        if slot is None:
            self.append(slot := Slot())
        if index is not None:
            self._by_index[index] = slot
        if id and not slot.id:
            slot.id = id
            self._by_id[id] = slot
        # A name may be repeated, grow, or come in pieces.
        slot.name = name if name.startswith(slot.name) else slot.name + name
        return slot

    def _continued(self, index: object, id: str, name: str, arguments: object) -> Slot | None:
        last = self[-1] if self else None
        slot = self._by_id.get(id, last) if index is None else self._by_index.get(index)
        if slot is None:
            if name or last is None:
                return None
            # Without a name, only a new id after a finished call can open another.
            unfinished = not last.closed and bool(as_text(arguments) or not id)
            return self._by_id.get(id) or (last if unfinished else None)
        if id and slot.id and id != slot.id:
            if (known := self._by_id.get(id)) and not (name and known.closed):
                return known
            if not name:
                return None if slot.closed else slot
            text = as_text(arguments).lstrip()
            # Where every fragment has a fresh id and the name, only the arguments can tell.
            starts = text.startswith("{")
            middle = not slot.blank and not starts and not slot.closed
            first = not slot.pieces and starts and not text.rstrip().endswith("}")
            return slot if text and name == slot.name and (middle or first) else None
        if name and slot.name and name != slot.name:
            return None if slot.closed or {name, slot.name} <= self.offered else slot
        return None if name and index is None and not id and slot.closed else slot


def as_text(arguments: object) -> str:
    if arguments is None or isinstance(arguments, str):
        return arguments or ""
    return jsontext.write(arguments).decode()


def _blank(text: str) -> bool:
    return text.strip() in ("", "{}", "null")
