"""The names of a chat's code, kept turn by turn so that a turn that leaves takes its own along.

Each turn in which code ran has a `Layer` of what that code bound. Before every run, the layers of
the turns that the question sees are laid over each other, with each turn's mentions and named
results in their places, and the one dict that serves as the code's globals is made to match. It is
one dict because a function that the code defined keeps hold of it.

Code also changes objects in place, so three things are copied:

- A mention or a result, when code first can use it. The layer keeps the copy.
- An object of an earlier turn, when a later turn first can use it. The earlier layer keeps the
  copy and the original goes on, so that two names for one list still agree.
- The last expression, since it becomes a named result.
"""

import contextlib
import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, field

from nbtools.builtin.code import copies, execution
from nbtools.builtin.code.execution import Namespace
from nbtools.builtin.code.source import program_of
from nbtools.builtin.code.usage import Usage, usage_of
from nbtools.record import LOST, Call, Turn
from nbtools.running.scope import Scope
from nbtools.tools.names import identifier

_DELETED = object()
_NAMES_IN_A_MESSAGE = 30


@dataclass(frozen=True)
class Binding:
    """What a name stands for in code."""

    value: object
    turn: str
    """The id of the turn that bound it. A later turn that only uses it does not prolong it."""
    source: str = ""
    """The mention or the result that it is, or is a copy of. It is empty for the code's own."""
    is_original: bool = False
    """The value is the user's very object, which code must not get."""


@dataclass
class Layer:
    """What the code of one turn has bound."""

    namespace: Namespace
    bindings: dict[str, Binding] = field(default_factory=dict)
    given: set[str] = field(default_factory=set)
    """The turn's mentions and results that are older than `bindings`."""
    deferred: set[str] = field(default_factory=set)
    """The names that functions defined here may read."""


class Layers:
    """The names that one call's code can use."""

    def __init__(self, scope: Scope, usage: Usage) -> None:
        self._names = scope.names
        self._usage = usage
        self._layers: list[Layer] = []
        self._bindings: dict[str, Binding] = {}
        for turn in scope.names.turns:
            self._lay(turn, scope.call.name)
        possible = usage.possible.union(*(layer.deferred for layer in self._layers))
        self._usable = [name for name in self._bindings if usage.reaches_all or name in possible]

    def _lay(self, turn: Turn, tool: str) -> None:
        given = {
            name: Binding(value, turn.id, name, is_original=True)
            for name, value in turn.live.objects.items()
        }
        self._bindings |= {identifier(name): binding for name, binding in given.items()}
        if turn.live.workspace is None and turn.live.saved_version is not None:
            turn.live.workspace = _lost_layer(turn, tool)
        layer: Layer | None = turn.live.workspace
        if layer is None:
            return
        for name in given.keys() - layer.given:
            layer.bindings.pop(identifier(name), None)
        layer.given.update(given)
        self._layers.append(layer)
        for name, binding in layer.bindings.items():
            below = self._bindings.get(name)
            if binding.turn not in (turn.id, below.turn if below else None):
                continue
            self._bindings[name] = binding
            if binding.value is _DELETED:
                del self._bindings[name]

    # Before the code runs

    def require_needed(self) -> None:
        """Raises ValueError, with words for the model, if the code needs a name that is stale."""
        problems = [self.why_stale(name) for name in sorted(self._usage.needed)]
        if any(problems):
            self._names.found_stale = True
            raise ValueError("The code did not run: " + ". ".join(filter(None, problems)))

    def why_stale(self, name: str) -> str:
        binding = self._bindings.get(name)
        if binding is None:
            return ""
        if binding.source in self._names.taken.values():
            return ""  # This very call has taken it, which uses up an iterator for later ones.
        if binding.source:
            return self._names.why_stale(binding.source)
        if binding.value is not LOST:
            return ""
        lost = [
            other for other, its in self._bindings.items() if its.value is LOST and not its.source
        ]
        return (
            f"{name} was lost when the kernel restarted, with all that earlier code defined "
            f"({_listed(lost)}); define it again"
        )

    def originals(self) -> dict[str, object]:
        """The user's objects that the code can reach, under the names that the user knows."""
        known = self._names.known()
        by_id = {id(self._names.peek(name)): name for name in known}
        sources = []
        for name in self._available():
            binding = self._bindings[name]
            # Code may have given a shared object a second name.
            sources.append(binding.source or by_id.get(id(binding.value), ""))
        return {name: self._names.peek(name) for name in sources if name in known}

    def options(self) -> str:
        names = [name for name, binding in self._bindings.items() if binding.value is not LOST]
        return (
            f"The names here are: {_listed(names) or 'none'}. "
            "A variable of the user's is among them only once the user mentions it."
        )

    def _available(self) -> list[str]:
        return [name for name in self._usable if not self.why_stale(name)]

    # The run

    @contextlib.contextmanager
    def opened(self) -> Iterator[Namespace]:
        """The code's globals. What it binds is kept however it ends, as in a cell."""
        layer = self._current_layer()
        layer.deferred |= self._usage.deferred
        self._take_over(layer)
        self._copy_originals(layer)
        if self._usage.writes_to_arrays:
            self._copy_eagerly(layer)
        before = execution.fixtures() | {
            name: binding.value
            for name, binding in self._bindings.items()
            if not binding.is_original and not self._is_withheld(name, binding)
        }
        namespace = layer.namespace
        for name in namespace.keys() - before.keys():
            del namespace[name]
        namespace.update(before)
        try:
            yield namespace
        finally:
            _keep_changes(layer, before, self._names.turns[-1].id)

    def _is_withheld(self, name: str, binding: Binding) -> bool:
        return binding.value is LOST or bool(binding.source and self.why_stale(name))

    def _current_layer(self) -> Layer:
        turn = self._names.turns[-1]
        if turn.live.workspace is None:
            namespace = self._layers[-1].namespace if self._layers else {}
            turn.live.workspace = Layer(namespace, given=set(turn.live.objects))
        layer: Layer = turn.live.workspace
        return layer

    def _take_over(self, layer: Layer) -> None:
        """Move earlier turns' objects into this layer, and leave copies of them behind."""
        copier = copies.Copier()
        for name in self._available():
            binding = self._bindings[name]
            if not binding.is_original and name not in layer.bindings:
                copier.copy(binding.value)
                layer.bindings[name] = binding
        for earlier in self._layers:
            if earlier is layer:
                continue
            for name, binding in earlier.bindings.items():
                left = copier.copy_made_of(binding.value)
                if left is binding.value:
                    continue
                if self._bindings.get(name) is binding:
                    layer.bindings[name] = binding
                earlier.bindings[name] = dataclasses.replace(binding, value=left)

    def _copy_originals(self, layer: Layer) -> None:
        copier = copies.Copier()
        for name in self._available():
            binding = self._bindings[name]
            if binding.is_original:
                copied = Binding(copier.copy(binding.value), binding.turn, binding.source)
                self._bindings[name] = layer.bindings[name] = copied

    def _copy_eagerly(self, layer: Layer) -> None:
        """Any frame here may still share its data with one of the user's."""
        copier = copies.Copier(eager=True)
        for name in self._available():
            copier.copy(self._bindings[name].value)
        for name, binding in layer.bindings.items():
            copied = dataclasses.replace(binding, value=copier.copy_made_of(binding.value))
            if copied.value is not binding.value:
                self._bindings[name] = layer.bindings[name] = copied


def _keep_changes(layer: Layer, before: Namespace, turn: str) -> None:
    after = layer.namespace.copy()
    for name in [*after, *(before.keys() - after.keys())]:
        value = after.get(name, _DELETED)
        # Python itself adds names such as __annotations__ and __warningregistry__.
        is_pythons = str(name).startswith("__") and str(name).endswith("__")
        if value is not before.get(name, _DELETED) and not is_pythons:
            layer.bindings[name] = Binding(value, turn)


def _lost_layer(turn: Turn, tool: str) -> Layer | None:
    """What the code of a saved turn had assigned, as far as its source tells."""
    calls = [call for call in turn.calls if call.name == tool and call.started is not None]
    if not calls:
        return None
    lost = {name: Binding(LOST, turn.id) for call in calls for name in sorted(_assigned_by(call))}
    return Layer({}, lost, given=set(turn.live.objects))


def _assigned_by(call: Call) -> set[str]:
    try:
        return usage_of(program_of(str(call.arguments.get("code")))).assigned
    except ValueError:
        return set()  # Another version of Python may have run it.


def _listed(names: list[str]) -> str:
    return ", ".join(names[-_NAMES_IN_A_MESSAGE:])
