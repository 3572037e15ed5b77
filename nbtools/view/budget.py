"""Which folded rows keep their details in a saved page.

Every row is saved, and so are the details of those that are in sight, have failed, or were opened.
The others share a budget, calls first. A row that gets none of it says where its details are.
"""

from collections.abc import Callable, Collection

from nbtools.record import Turn
from nbtools.record.turn import FAILED
from nbtools.util.text import count
from nbtools.view import folds, pointers
from nbtools.view.outline import Item

CHARACTERS = 600_000
"""How much HTML the details of folded rows may take in all."""
MOST_CALLS = 500
"""With more calls than this in folds, the rows alone are as much as an output should hold."""


def is_kept_whole(item: Item, opened: Collection[str]) -> bool:
    """Whether a folded row is saved just as one in sight is, whatever the budget."""
    return item.status in FAILED or item.key in opened or not pointers.can_point_to(item)


class Budget:
    """The details of a page's folded rows, drawn as far as there is room for them."""

    def __init__(
        self, shown: list[Item], opened: Collection[str], draw: Callable[[Item], str]
    ) -> None:
        folded = list(folds.leaves(item for item in shown if item.kind == "fold"))
        calls = [item for item in folded if item.kind == "call"]
        others = [item for item in folded if item.kind != "call"]
        room = CHARACTERS if len(calls) <= MOST_CALLS else 0

        self.bodies: dict[str, str] = {}
        """The details that are saved, by the key of their row."""
        self._left_out = 0
        for item in calls + others:
            if is_kept_whole(item, opened):
                continue
            if room > 0:
                self.bodies[item.key] = draw(item)
                room -= len(self.bodies[item.key])
            else:
                self._left_out += 1

    def notes(self, turn: Turn) -> list[str]:
        """What to say below the timeline if anything was left out."""
        if not self._left_out:
            return []
        words = (
            f"This turn is too large to save the details of {count(self._left_out, 'row')}. "
            "Open one to see where they are."
        )
        if turn.live.in_magics:
            words += (
                " After a restart, run %chat --resume first."
                " The turn is one of nbtools.current_chat().turns."
            )
        return [words]
