"""Run a program in a namespace, with the few built-ins that differ from a cell's."""

import builtins
from collections.abc import Callable
from typing import Any, NoReturn

from nbtools.builtin.code.source import SHOW, Program, awaits
from nbtools.results import images
from nbtools.running.capture import current_sink

Namespace = dict[str, Any]


def fixtures() -> Namespace:
    """What a namespace holds before any code has run."""
    changed = {"exit": _exit, "quit": _exit, "input": _input, "breakpoint": _input}
    return {
        "__name__": "__main__",
        "__builtins__": {"display": _display} | vars(builtins) | changed | {SHOW: _Show()},
    }


def run(program: Program, namespace: Namespace) -> Any:
    """The value of the last expression, of a program that does not await."""
    value = None
    try:
        for step in program.steps:
            value = eval(step, namespace)
    except SystemExit as ending:
        _require_success(ending)
    return value


async def run_async(program: Program, namespace: Namespace) -> Any:
    value = None
    try:
        for step in program.steps:
            result = eval(step, namespace)
            value = await result if awaits(step) else result
    except SystemExit as ending:
        _require_success(ending)
    return value


def _require_success(ending: SystemExit) -> None:
    if ending.code not in (None, 0):
        failure = RuntimeError(f"The code exited with {ending.code!r}.")
        raise failure.with_traceback(ending.__traceback__) from None


def _exit(code: object = None) -> NoReturn:
    """IPython's own `exit` would shut the kernel down."""
    raise SystemExit(code)


def _input(*_: object) -> NoReturn:
    raise RuntimeError("Nobody can type into this code. Ask the user in your answer instead.")


def _display(*objects: object) -> None:
    """Outside IPython, the model still gets a displayed table as it would a returned one."""
    sink = current_sink.get()
    for shown in objects:
        if sink is None:
            print(shown)
        else:
            sink.show({"text/plain": repr(shown)}, None, shown)


class _Show:
    """Stands in for `plt.show`. In a call, it hands over the code's figures and closes them."""

    def __init__(self) -> None:
        self._users_own = images.open_figures()

    def __call__(self, show: Callable[[], object]) -> None:
        sink = current_sink.get()
        if sink is None:
            show()
            return
        for figure in images.open_figures():
            if figure in self._users_own:
                continue
            image = images.from_figure(figure) if figure.axes else None
            if image:
                sink.show({image.mime: image.data}, None, figure)
            images.close(figure)
