"""Run a model's code outside any turn, as the cell that `turn.code()` writes does."""

import builtins
from typing import Any

from nbtools.builtin.code import execution
from nbtools.builtin.code.copies import Copier
from nbtools.builtin.code.source import Program, program_of
from nbtools.builtin.code.usage import usage_of
from nbtools.errors import ConfigError
from nbtools.results import describe, images


class Workspace:
    """A namespace of its own, whose assignments last from one run to the next.

    workspace = python.workspace()
    workspace.run("late = orders[orders.days > 30]", orders=orders)
    workspace.run("len(late)")
    """

    def __init__(self) -> None:
        self._namespace: execution.Namespace = {}

    def run(self, code: str, /, **variables: object) -> Any:
        """Bind the variables, copied as in a turn, and return the code's last expression."""
        if not isinstance(code, str):
            raise ConfigError(f"The code must be text, not a {type(code).__name__}.")
        try:
            program = program_of(code)
        except ValueError as error:
            raise ConfigError(str(error)) from None
        self._namespace.update(Copier().copy(variables) | execution.fixtures())
        usage = usage_of(program)
        if usage.writes_to_arrays:
            copier = Copier(eager=True)
            for name in usage.possible & self._namespace.keys():
                copier.copy(self._namespace[name])
            for name, value in self._namespace.items():
                self._namespace[name] = copier.copy_made_of(value)
        earlier = images.open_figures()
        try:
            return Copier().copy(describe.drained(self._value_of(program)))
        finally:
            self._finish_figures(earlier)

    def _value_of(self, program: Program) -> Any:
        if not program.awaits:
            return execution.run(program, self._namespace)
        import asyncio

        from nbtools.running import event_loops

        running = execution.run_async(program, self._namespace)
        future = asyncio.run_coroutine_threadsafe(running, event_loops.background())
        try:
            return future.result()
        finally:
            future.cancel()

    def _finish_figures(self, earlier: list[Any]) -> None:
        """Show and close each new figure as a call does, or the next run would draw over it."""
        display = getattr(builtins, "display", None)
        for figure in images.open_figures():
            if figure in earlier:
                continue
            # Outside IPython, there is no `display`, and nowhere to draw.
            if figure.axes and display:
                display(figure)
            images.close(figure)
