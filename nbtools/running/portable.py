"""The code that runs around a call in a worker process.

It is pickled by value, so that a worker needs no nbtools. It may therefore import only what is
pickled by value too, and what it returns is made of built-in types: a kind, then the details.
"""

import asyncio
import collections
import inspect
import os
import pickle
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from nbtools.util.reading import read

RETURNED = "returned"
"""Then the pickled value, and whether it is only the start of an iterator."""
RAISED = "raised"
"""Then the exception's line, and its frames."""
CHANGED = "changed"
"""Then the name of a global that the call changed."""
DECLINED = "declined"
"""The call was not run, because it had been taken back or had been started before."""


def finish(value: Any) -> Any:
    """A worker has no event loop, so a coroutine gets one of its own."""
    if inspect.iscoroutine(value):
        return asyncio.run(value)
    return value


def run(call: bytes) -> tuple[Any, ...]:
    """`call` holds the work, and the globals of the notebook that it reaches."""
    try:
        import cloudpickle  # type: ignore[import-untyped]

        work, functions = pickle.loads(call)
        before = _snapshots(functions)
        value = finish(work())
        unfinished = False
        if isinstance(value, Iterator):
            items = read(value)
            value = items.items
            unfinished = not items.finished
        changed = _first_changed(before, _snapshots(functions))
        if changed:
            return CHANGED, changed
        return RETURNED, cloudpickle.dumps(value), unfinished
    except BaseException as error:
        return RAISED, _line(error), _frames(error)


def run_with_ticket(call: bytes, ticket: str) -> tuple[Any, ...]:
    """As `run`, on a process pool, which cannot cancel the calls that are next in its queue.

    The worker and the kernel both try to delete the file `ticket`, and only one can succeed.
    """
    try:
        os.unlink(ticket)
    except FileNotFoundError:
        return (DECLINED,)
    return run(call)


def run_once(call: bytes, claim: str) -> tuple[Any, ...]:
    """As `run`, on Dask, which gives a task to another worker when the first one dies.

    A flag at the scheduler outlives the worker, and tells a second attempt from the first.
    """
    import distributed

    started: Any = distributed.Event(claim)  # type: ignore[no-untyped-call]
    if started.is_set():
        return (DECLINED,)
    started.set()
    return run(call)


def _line(error: BaseException) -> str:
    if any(kind.__module__ == "nbtools.errors" for kind in type(error).__mro__):
        return str(error).strip()
    return "".join(traceback.format_exception_only(error)).strip()


def _frames(error: BaseException) -> list[tuple[Any, ...]]:
    frames = []
    for frame in traceback.extract_tb(error.__traceback__):
        if frame.filename != _frames.__code__.co_filename:
            frames.append((frame.filename, frame.lineno, frame.name, frame.line))
    return frames


# A worker has only copies of the notebook's globals. A change to one would be lost, and each call
# would start again from the same value, so a counter would give 1 every time.


def named_values(function: Callable[..., Any]) -> dict[str, Any]:
    """The globals and enclosed variables that a function's code names."""
    values = {}
    pending = [function.__code__]
    while pending:
        code = pending.pop()
        pending += filter(inspect.iscode, code.co_consts)
        for name in function.__globals__.keys() & code.co_names:
            values[name] = function.__globals__[name]
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            values[name] = cell.cell_contents
        except ValueError:
            continue  # It is not bound yet.
    return values


def _snapshots(functions: list[Callable[..., Any]]) -> dict[tuple[int, str], list[Any]]:
    snapshots = {}
    for index, function in enumerate(functions):
        for name, value in named_values(function).items():
            # None waits to be filled in on first use, which a worker may safely do each time.
            if value is not None:
                snapshots[index, name] = contents(value)
    return snapshots


def contents(root: Any) -> list[Any]:
    """Every object in a value, as far as it is made of containers and the notebook's classes."""
    found = [root]
    opened = set()
    for value in found:
        members = _members(value)
        if members is not None and id(value) not in opened:
            opened.add(id(value))
            found += members
    return found


def _members(value: Any) -> list[Any] | None:
    if isinstance(value, dict):
        return [*value.keys(), *value.values()]
    if isinstance(value, (list, tuple, set, collections.deque)):
        return list(value)
    if type(value).__module__ == "__main__":
        return list(getattr(value, "__dict__", {}).values())
    return None


def _first_changed(
    before: dict[tuple[int, str], list[Any]], after: dict[tuple[int, str], list[Any]]
) -> str:
    for (index, name), old in before.items():
        new = after.get((index, name), [])
        if list(map(id, old)) != list(map(id, new)):
            return name
    return ""
