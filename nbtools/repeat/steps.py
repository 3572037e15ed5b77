"""Choose the calls that a cell repeats: the turn's own, and all that those depend on."""

from __future__ import annotations

import builtins
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from nbtools.builtin.queries.tool import tables_in
from nbtools.record import Call, Turn
from nbtools.record.recipe import Recipe
from nbtools.repeat.effects import Effects, effects_of
from nbtools.repeat.expressions import leaves
from nbtools.tools.names import identifier, root_of

_WHOLE_NAMESPACE = {"globals", "locals"}


@dataclass(eq=False)
class Step:
    """A call that ran, with the names that it could use."""

    call: Call
    turn: Turn
    recipe: Recipe
    known: Mapping[str, int]
    """Each mention and result, with a number that changes whenever the name is given anew."""
    needs: list[Step] = field(default_factory=list)
    reads: set[str] = field(default_factory=set)
    """What its code may read, also through functions that earlier code defined."""

    @property
    def is_python(self) -> bool:
        return self.recipe.builtin == "python"

    @property
    def source(self) -> str:
        """The query or the code of a ready-made tool."""
        return str(next(iter(self.call.arguments.values()), ""))

    @cached_property
    def effects(self) -> Effects:
        return effects_of(self.source)

    @cached_property
    def by_identifier(self) -> dict[str, str]:
        return {identifier(name): name for name in self.known}

    @cached_property
    def inputs(self) -> list[str]:
        """The mentions and results that it uses."""
        if self.recipe.builtin == "sql":
            tables = tables_in(self.source, list(self.by_identifier))
            return [self.by_identifier[table] for table in tables]
        if self.is_python:
            # A name that it assigns is bound first, or a later step would bind over the new value.
            used = self.reads | self.effects.usage.assigned
            return [name for spelled, name in self.by_identifier.items() if spelled in used]
        return self.recipe.taken

    def is_result(self, name: str) -> bool:
        """Whether a name starts at a result, as `sql_1` and `sql_1.total` do."""
        if name in self.recipe.variables:
            return False
        return any(step.call.ref == root_of(name) for step in self.needs)

    def generation(self, spelled: str) -> int | None:
        """A new mention replaces what earlier code had made of a name, and has a new number."""
        return self.known.get(self.by_identifier.get(spelled, ""))


def steps_for(turn: Turn) -> list[Step]:
    """The steps to repeat, in the order in which they ran."""
    steps = list(_all_steps([*_earlier(turn), turn]))
    # `read` only shows the model a part of a text that the user has whole.
    pending = [
        step
        for step in steps
        if step.turn is turn and step.call.status == "ok" and step.recipe.builtin != "read"
    ]
    places = {step: place for place, step in enumerate(steps)}
    chosen = set(pending)
    while pending:
        step = pending.pop()
        earlier = steps[: places[step]]
        step.needs = _assigners(step, earlier)
        step.needs += _producers(step, earlier)
        pending += [needed for needed in dict.fromkeys(step.needs) if needed not in chosen]
        chosen.update(step.needs)
    return [step for step in steps if step in chosen]


def _earlier(turn: Turn) -> Sequence[Turn]:
    turns = turn.live.conversation
    if turn not in turns:
        return turns
    # A saved notebook may hold several conversations.
    return [other for other in turns[: turns.index(turn)] if other.chat == turn.chat]


def _all_steps(turns: Sequence[Turn]) -> Iterator[Step]:
    known: dict[str, int] = {}
    for number, turn in enumerate(turns):
        known = known | dict.fromkeys(turn.variables, number)
        for round in turn.rounds:
            for call in round.calls:
                if _has_run(call, turn):
                    yield Step(call, turn, call.recipe or _without_notes(call, known), known)
            # A result gets its name only once all the calls of its round have ended.
            known = known | {call.ref: number for call in round.calls if call.ref}


def _has_run(call: Call, turn: Turn) -> bool:
    if call.by_provider or call.written_name == turn.setup.answer_tool:
        return False
    # Code that raised keeps what it had assigned by then, and later code may build on that.
    is_python = call.recipe is not None and call.recipe.builtin == "python"
    return call.status == "ok" or (is_python and call.status == "error")


def _without_notes(call: Call, known: Mapping[str, int]) -> Recipe:
    """A record of format 1 has only what the model wrote."""
    texts = [item for item in leaves(call.arguments) if isinstance(item, str)]
    words = {text.removeprefix("{{").removesuffix("}}").strip() for text in texts}
    return Recipe(as_written=True, taken=[name for name in known if name in words])


def _producers(step: Step, earlier: Sequence[Step]) -> list[Step]:
    """The calls whose results it takes."""
    wanted = {root_of(name) for name in step.inputs if name not in step.recipe.variables}
    latest = {other.call.ref: other for other in earlier if other.call.ref in wanted}
    return list(latest.values())


def _assigners(step: Step, earlier: Sequence[Step]) -> list[Step]:
    """The `python` calls that may have made or changed what this one reads. It sets `reads`."""
    if not step.is_python:
        return []
    others = [other for other in earlier if other.is_python]
    # To call `plt.plot` or `next` changes nothing in `plt` or `next` that later code would miss.
    assigned = {name for other in others for name in other.effects.usage.assigned}
    inert = set(dir(builtins)) - assigned - set(step.by_identifier)
    inert.update(name for other in others for name in other.effects.imported)
    touched = {name for other in others for name in other.effects.touched} - inert
    aliases = [pair for other in others for pair in other.effects.aliases if pair[0] in touched]
    functions = [
        (name, other.effects.usage.deferred & touched)
        for other in others
        for name in other.effects.usage.assigned & touched
    ]

    step.reads = set(step.effects.usage.possible)
    if step.reads & _WHOLE_NAMESPACE:
        step.reads.update(assigned, step.by_identifier)
    while True:
        found = [other for other in others if _changes(other, step, inert)]
        indirect = {name for other in found for name in other.effects.usage.deferred}
        # A function that earlier code called may have changed whatever it reads.
        indirect.update(name for name, used in functions if used & step.reads)
        indirect.update(new for new, old in aliases if old in step.reads)
        if indirect <= step.reads:
            return found
        step.reads |= indirect


def _changes(other: Step, reader: Step, inert: set[str]) -> bool:
    effects = other.effects
    changed = (effects.usage.assigned | (effects.touched - inert)) & reader.reads
    is_current = any(other.generation(name) == reader.generation(name) for name in changed)
    return is_current or effects.has_star_import
