"""The cell itself: a heading, the imports, and a statement for each step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nbtools import keys
from nbtools.errors import RecordError
from nbtools.record import Turn
from nbtools.repeat import source
from nbtools.repeat.expressions import Speller, as_reference, users_names
from nbtools.repeat.scope import Scope
from nbtools.repeat.source import Brackets, Source
from nbtools.repeat.steps import Step, steps_for
from nbtools.tools.names import identifier, root_of
from nbtools.util.text import one_line


@dataclass(frozen=True)
class Surroundings:
    """Where the cell is going to run."""

    namespace: Mapping[str, object]
    chat: str | None
    """The variable that holds the turn's chat, or None for the chat of the magics."""
    can_await: bool
    """Whether `await` may stand outside a function."""


def write(turn: Turn, surroundings: Surroundings) -> str:
    steps = steps_for(turn)
    if not steps:
        return "# This turn has no successful calls to repeat.\n"
    try:
        return keys.hide(_Cell(turn, steps, surroundings).text())
    except (TypeError, ValueError) as error:
        raise RecordError(f"The record of this turn's calls is damaged: {error}.") from None


class _Cell:
    """Writes one cell."""

    def __init__(self, turn: Turn, steps: Sequence[Step], surroundings: Surroundings) -> None:
        self._turn = turn
        self._steps = steps
        self._surroundings = surroundings
        self._scope = Scope(surroundings.namespace, _reserved(steps) | {surroundings.chat or ""})
        self._held_back: set[Step] = set()
        self._workspace = ""
        self._in_workspace: set[tuple[str, int]] = set()

    def text(self) -> str:
        blocks = []
        shown_turn = self._turn
        for step in self._steps:
            block = self._block(step)
            if step.turn is not shown_turn:
                shown_turn = step.turn
                block = f"{self._subheading(step.turn)}\n{block}"
            blocks.append(block)
        last = self._steps[-1]
        # A figure has shown itself already.
        if last.call.ref and not last.call.images and last not in self._held_back:
            blocks.append(source.as_name(last.call.ref))
        if self._workspace:
            python = self._scope.symbol("nbtools.builtin", "python")
            blocks.insert(0, f"{self._workspace} = {python}.workspace()")
        return "\n\n".join(["\n".join(self._heading() + self._scope.imports()), *blocks]) + "\n"

    def _heading(self) -> list[str]:
        lines = [source.comment(f"Repeats the calls for: {one_line(self._turn.question, 60)}")]
        variables = [
            root_of(_spelled(step, name))
            for step in self._steps
            for name in step.inputs
            if not step.is_result(name)
        ]
        missing = [name for name in variables if name not in self._surroundings.namespace]
        if missing:
            lines.append(source.comment(f"Define first: {', '.join(dict.fromkeys(missing))}"))
        return lines

    def _subheading(self, turn: Turn) -> str:
        if turn is self._turn:
            return "# From this turn"
        return source.comment(f"From an earlier turn: {one_line(turn.question, 60)}")

    def _block(self, step: Step) -> str:
        reason = self._why_held_back(step)
        if reason:
            self._held_back.add(step)
            return f"{reason}\n{source.commented_out(self._statement(step))}"
        if step.recipe.on_executor:
            return f"# In the turn, this ran on an executor.\n{self._statement(step)}"
        return self._statement(step)

    def _why_held_back(self, step: Step) -> str:
        if step.call.asked is not None and step.recipe.builtin not in ("python", "sql"):
            return "# This needed approval. Uncomment it to run it again."
        if step.call.has_asked:
            return "# This asked a model. Uncomment it to ask again."
        if self._held_back.intersection(step.needs):
            return "# This depends on a call that is commented out."
        return ""

    def _statement(self, step: Step) -> str:
        value = self._finished(step, self._call(step))
        if step.call.status != "ok":
            suppress = self._scope.symbol("contextlib", "suppress")
            exception = self._scope.symbol("builtins", "Exception")
            return (
                "# This raised an error, but later code may use what it did before that.\n"
                f"with {suppress}({exception}):\n    {source.laid_out(value, '    ')}"
            )
        if step.call.ref:
            value = source.prefixed(f"{source.as_name(step.call.ref)} = ", value)
        elif step.recipe.has_value:
            value = self._wrapped("builtins", "print", value)
        return source.laid_out(value)

    def _call(self, step: Step) -> Source:
        recipe = step.recipe
        speller = Speller(self._scope, lambda name: _spelled(step, name))
        if step.is_python:
            self._workspace = self._workspace or self._scope.free_name("workspace")
            names = self._new_to_workspace(step)
            return speller.call(f"{self._workspace}.run", [step.source], _by_identifier(names))
        if recipe.builtin == "sql":
            sql = self._scope.symbol("nbtools.builtin", "sql")
            return speller.call(sql, [step.source], _by_identifier(step.inputs))
        function = str(speller.spell(recipe.function)) if recipe.function else self._tool(step)
        if not recipe.as_written:
            return speller.call(function, recipe.args, recipe.kwargs)
        arguments = [function, source.string(step.call.written)]
        for keyword, is_result in (("variables", False), ("results", True)):
            pairs = [[n, {"name": n}] for n in step.inputs if step.is_result(n) == is_result]
            if pairs:
                arguments.append(source.keyword_argument(keyword, speller.spell({"dict": pairs})))
        return self._wrapped("nbtools.repeat", "call_as_written", *arguments)

    def _new_to_workspace(self, step: Step) -> list[str]:
        """To bind a name a second time would undo what earlier code has made of it."""
        names = [name for name in step.inputs if (name, step.known[name]) not in self._in_workspace]
        if step not in self._held_back:
            self._in_workspace.update((name, step.known[name]) for name in names)
        return names

    def _tool(self, step: Step) -> str:
        chat = self._surroundings.chat or f"{self._scope.symbol('nbtools', 'current_chat')}()"
        return f"{chat}.tools[{source.quoted(step.call.name)}]"

    def _finished(self, step: Step, value: Source) -> Source:
        """The call's value, awaited and read as it was in the turn."""
        recipe = step.recipe
        if recipe.as_written:
            return value
        limit = [] if recipe.items_read is None else [str(recipe.items_read)]
        if recipe.streamed:
            return self._awaited(self._wrapped("nbtools.repeat", "collected", value, *limit))
        if recipe.awaited:
            value = self._awaited(value)
        if limit:
            value = self._wrapped("itertools", "islice", value, *limit)
        if recipe.drained:
            value = self._wrapped("builtins", "list", value)
        return value

    def _awaited(self, value: Source) -> Source:
        if self._surroundings.can_await:
            return source.prefixed("await ", value)
        return self._wrapped("asyncio", "run", value)

    def _wrapped(self, module: str, function: str, *arguments: Source) -> Source:
        return Brackets(f"{self._scope.symbol(module, function)}(", arguments, ")")


def _spelled(step: Step, name: str) -> str:
    return as_reference(step.recipe.variables.get(name, name))


def _by_identifier(names: Sequence[str]) -> dict[str, object]:
    return {identifier(name): {"name": name} for name in names}


def _reserved(steps: Sequence[Step]) -> set[str]:
    """The names of the user's that the turns know of, whether or not this kernel has them."""
    names = set()
    for step in steps:
        recipe = step.recipe
        names.add(source.as_name(step.call.ref))
        names.update(root_of(_spelled(step, name)) for name in step.known)
        if not recipe.builtin:
            names.update(users_names([recipe.function, recipe.args, recipe.kwargs]))
    return names
