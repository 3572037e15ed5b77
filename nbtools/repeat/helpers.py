"""What a cell calls where plain Python cannot repeat a call."""

import asyncio
import inspect
from collections.abc import Mapping
from typing import Any

from nbtools.errors import ToolError
from nbtools.record import Call, Turn, Variable
from nbtools.record.frozen import FrozenList
from nbtools.results import iterators
from nbtools.running import event_loops, job, validation
from nbtools.tools.names import Names, ResultCounts
from nbtools.tools.tool import Function, tool


def call_as_written(
    function: Function,
    arguments: str,
    variables: Mapping[str, object] | None = None,
    results: Mapping[str, object] | None = None,
) -> Any:
    """Call a function with a model's JSON, which is checked and converted as in a turn.

        call_as_written(book, '{"stay": {"start": "2026-05-01", "nights": 2}}')

    `variables` and `results` are the objects that the arguments may name. As in a turn, an
    async function is waited for and an iterator is read into a list.
    """
    made = tool(function, "function")
    turn = Turn(FrozenList(Variable(name, "") for name in variables or ()))
    turn.live.objects = {**(variables or {}), **(results or {})}
    call = Call(made.name, written=arguments, real_names=dict(made.real_names))
    try:
        bound = validation.bind(call, made, Names([turn], ResultCounts()))
    except validation.InvalidCallError as error:
        raise ToolError(str(error)) from None
    value = made.fn(*bound.args, **bound.kwargs)
    if job.is_async(value):
        running = asyncio.run_coroutine_threadsafe(
            job.resolved(value, {}), event_loops.background()
        )
        try:
            value = running.result()
        finally:
            running.cancel()
    value = iterators.drained(value)
    return value.items if isinstance(value, iterators.Unfinished) else value


async def collected(stream: Any, limit: int | None = None) -> list[Any]:
    """The items of an async iterator, or the first `limit` of them.

    rows = await collected(fetch_rows())
    """
    while inspect.isawaitable(stream):
        stream = await stream
    items: list[Any] = []
    if limit == 0:
        return items
    async for item in stream:
        items.append(item)
        if len(items) == limit:
            break
    return items
