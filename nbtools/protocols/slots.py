"""Calls while they stream, and the rules, for every protocol, of which call a fragment is part.

A call streams as fragments, each with an index, an id, a name and a piece of the arguments. In
theory the index says which call it is. In practice indexes and ids may each be missing, repeated
or fresh on every fragment, so neither decides alone.

The index, or failing that the id, points at a slot. The fragment continues that slot unless its
id or its name disagrees. Then the best evidence is whether the slot is closed, which means that
its arguments already form a whole object: an open slot is usually continued, and a closed one is
followed by a new call.
"""

from collections.abc import Collection
from dataclasses import dataclass, field

from nbtools.protocols import jsontext
from nbtools.protocols.arguments import Arguments, read_arguments
from nbtools.record import Call, Json

# What servers send as the arguments when the real ones are elsewhere.
_PLACEHOLDERS = ("", "{}", "null")
# More pieces than this are taken for real arguments, which saves joining them at each fragment.
_MAX_PLACEHOLDER_PIECES = 3


@dataclass(eq=False, slots=True)
class Slot:
    """What has come of one call."""

    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    """The arguments that have streamed."""
    opening: str = ""
    """The arguments that came with the call's opening. Any that stream later win."""
    native: Json | None = None

    def add(self, arguments: object) -> None:
        """Take the next piece of the arguments."""
        text = as_text(arguments)
        if text:
            self.pieces.append(text)

    def restate(self, arguments: object) -> None:
        """Take the whole arguments again, unless they are only a placeholder."""
        text = as_text(arguments)
        if not _is_placeholder(text):
            self.pieces = [text]

    @property
    def blank(self) -> bool:
        """Whether no real arguments have streamed."""
        if len(self.pieces) > _MAX_PLACEHOLDER_PIECES:
            return False
        return _is_placeholder("".join(self.pieces))

    @property
    def closed(self) -> bool:
        """Whether the arguments that have streamed are a whole object."""
        if self.blank or not self.pieces[-1].rstrip().endswith("}"):
            return False
        return not self._arguments()[0].problem

    def calls(self) -> list[Call]:
        """The finished call. There are several if the server glued their arguments together."""
        if not self.name and not self.pieces:
            return []
        return [
            Call(
                name=self.name,
                id=self.id,
                written_name=self.name,
                written=arguments.text,
                problem=arguments.problem,
                native=self.native,
            )
            for arguments in self._arguments()
        ]

    def _arguments(self) -> list[Arguments]:
        if self.blank:
            return read_arguments([self.opening])
        return read_arguments(self.pieces)


class Slots(list[Slot]):
    """The calls of one reply, in the order in which they opened."""

    def __init__(self, offered: Collection[str]) -> None:
        super().__init__()
        self.offered = offered
        """The tools' names, which tell a new call from the rest of a name."""
        self._by_index: dict[str, Slot] = {}
        self._by_id: dict[str, Slot] = {}

    def at(self, index: object, id: str = "", name: str = "", arguments: object = None) -> Slot:
        """The call that a fragment continues or opens. The caller adds its arguments."""
        if index is None:
            slot = self._continued_without_index(id, name, arguments)
            return self._claim(slot, id, name)

        key = str(index)  # "0" and 0 are one index.
        slot = self._by_index.get(key)
        if slot is None:
            slot = self._continued_at_new_index(id, name, arguments)
        elif id or name:
            slot = self._continued(slot, id, name, arguments)
        else:
            return slot  # Nearly every fragment has only a known index and some arguments.
        slot = self._claim(slot, id, name)
        self._by_index[key] = slot
        return slot

    def _claim(self, slot: Slot | None, id: str, name: str) -> Slot:
        """Give a fragment's id and name to its slot, which is opened first if it is None."""
        if slot is None:
            slot = Slot()
            self.append(slot)
        if id and not slot.id:
            slot.id = id
            self._by_id[id] = slot
        # A name may be repeated, grow, or come in pieces.
        if name.startswith(slot.name):
            slot.name = name
        else:
            slot.name += name
        return slot

    # Each rule below returns the slot that a fragment continues, or None if it opens a call.

    def _continued_without_index(self, id: str, name: str, arguments: object) -> Slot | None:
        if not self:
            return None
        slot = self._by_id.get(id, self[-1])
        if name and not id and slot.closed:
            return None  # Only the name can announce the next call.
        return self._continued(slot, id, name, arguments)

    def _continued_at_new_index(self, id: str, name: str, arguments: object) -> Slot | None:
        """A new index opens a call, except on servers whose index counts fragments."""
        if name or not self:
            return None
        if id in self._by_id:
            return self._by_id[id]
        last = self[-1]
        if last.closed:
            return None
        if id and not as_text(arguments):
            return None  # A new id on its own announces a call whose name is still to come.
        return last

    def _continued(self, slot: Slot, id: str, name: str, arguments: object) -> Slot | None:
        """The fragment points at `slot`, and continues it unless its id or its name disagrees."""
        if id and slot.id and id != slot.id:
            return self._continued_with_other_id(slot, id, name, arguments)
        if name and slot.name and name != slot.name:
            both_are_tools = name in self.offered and slot.name in self.offered
            if both_are_tools or slot.closed:
                return None
        return slot

    def _continued_with_other_id(
        self, slot: Slot, id: str, name: str, arguments: object
    ) -> Slot | None:
        owner = self._by_id.get(id)
        # A name after a closed call is a new call, even if it uses that call's id again.
        if owner and not (name and owner.closed):
            return owner
        if not name:
            return None if slot.closed else slot
        # Where every fragment has a fresh id and the name, only the arguments can tell.
        piece = as_text(arguments).strip()
        if name == slot.name and _is_next_piece(slot, piece):
            return slot
        return None


def _is_next_piece(slot: Slot, piece: str) -> bool:
    """Whether `piece` looks like the start or the middle of this slot's arguments."""
    if not piece:
        return False
    if piece.startswith("{"):
        return not slot.pieces and not piece.endswith("}")
    return not slot.blank and not slot.closed


def _is_placeholder(text: str) -> bool:
    return text.strip() in _PLACEHOLDERS


def as_text(arguments: object) -> str:
    """Arguments as JSON text. Some servers send the object itself."""
    if isinstance(arguments, str):
        return arguments
    if arguments is None:
        return ""
    return jsontext.write_arguments(arguments)
