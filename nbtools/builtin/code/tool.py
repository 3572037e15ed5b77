"""The `python` tool: what the model is told of it, its check before approval, and its run."""

import contextlib
from collections.abc import Iterator
from typing import Annotated, Any

from nbtools.builtin.code import execution
from nbtools.builtin.code.copies import Copier, shared_in
from nbtools.builtin.code.layers import Layers
from nbtools.builtin.code.source import Program, program_of
from nbtools.builtin.code.usage import usage_of
from nbtools.builtin.code.workspace import Workspace
from nbtools.record.turn import Review
from nbtools.running import queries
from nbtools.running.scope import Scope, current_scope
from nbtools.stopping import signals
from nbtools.stopping.token import CancelToken, current_token
from nbtools.tools.function_signature import FunctionSignature
from nbtools.tools.names import VERBATIM
from nbtools.tools.tool import Tool

__all__ = ["names_in", "python"]


def names_in(code: str) -> set[str]:
    """The names that code may read from its namespace. Code that cannot run reads none."""
    try:
        return usage_of(program_of(code)).possible
    except ValueError:
        return set()


def _run(code: Annotated[str, VERBATIM]) -> Any:
    """Run Python in the user's notebook kernel.

    The variables that the user mentioned and earlier named results are defined already, under
    their names; one such as df.price or d["k"] is df_price or d_k. Import what you need. Your own
    names last for the chat. You get back the value of the last expression, what was printed, and
    matplotlib figures.

    Args:
        code: Plain Python. End it with an expression to see that value.
    """
    scope = current_scope.get()
    if scope is None:
        return Workspace().run(code)
    program = program_of(code)
    layers = Layers(scope, usage_of(program))
    if program.awaits:
        return _run_async(program, layers)
    token = current_token.get() or CancelToken()

    def run() -> Any:
        with _running(layers) as namespace:
            return signals.exposed(lambda: execution.run(program, namespace), token)

    # A stop must not land in the cleaning up, which keeps the code's names and restores signals.
    return Copier().copy(signals.shielded(run, token))


async def _run_async(program: Program, layers: Layers) -> Any:
    with _running(layers) as namespace:
        return Copier().copy(await execution.run_async(program, namespace))


@contextlib.contextmanager
def _running(layers: Layers) -> Iterator[execution.Namespace]:
    token = current_token.get() or CancelToken()
    with layers.opened() as namespace, queries.interruptible(namespace.values(), token):
        try:
            yield namespace
        except NameError as error:
            if error.name:
                error.add_note(layers.why_stale(error.name) or layers.options())
            raise


def _review(scope: Scope, arguments: dict[str, Any]) -> Review:
    """Refuse code that cannot run before the user is asked about it, and say what it shares."""
    layers = Layers(scope, usage_of(program_of(arguments["code"])))
    layers.require_needed()
    remarks = []
    for name, value in layers.originals().items():
        kinds = shared_in(value)
        if not kinds:
            continue
        scope.names.taken[id(value)] = name
        if kinds == [type(value).__name__]:
            remarks.append(f"{name} ({kinds[0]}) is shared, not copied: the code can change it.")
        else:
            remarks.append(
                f"{name} is copied, but the {', '.join(kinds)} objects in it are shared: "
                "the code can change them."
            )
    return Review(code="code", remarks=remarks)


class PythonTool(Tool):
    """Runs a model's code in the kernel, once you have allowed it. It is no sandbox.

    Chat("gpt-5.5", tools=[python]).ask("Plot the sales.", variables={"sales": df})
    """

    def __init__(self) -> None:
        super().__init__(_run, "python", FunctionSignature(_run, "python"))
        self.builtin = "python"
        self.confirm = True
        self.parallel = False
        self.names_results = True
        self.like_a_cell = True
        self.review = _review

    def workspace(self) -> Workspace:
        """Make a namespace in which to run code with no model.

        python.workspace().run("orders.total.sum()", orders=orders)
        """
        return Workspace()


python = PythonTool()
