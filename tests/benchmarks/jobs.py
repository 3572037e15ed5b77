"""What is timed inside a worker. Each job checks its result and returns its figures."""

import asyncio
import contextlib
import functools
import gc
import time
import tracemalloc

import samples
from clients import CLIENTS

_SCRIPTS = {
    "rounds": lambda n, prefix: (samples.define(samples.lookups(20, prefix)), f"{n} rounds"),
    "chunks": lambda n, prefix: ([], samples.prose(n)),
    "waits": lambda n, prefix: ([samples.wait], f"{n} waits"),
    "argument": lambda n, prefix: ([samples.store], f"stored {n}"),
}


@contextlib.contextmanager
def _timed():
    figures = {}
    gc.collect()
    wall, cpu = time.perf_counter(), time.process_time()
    yield figures
    figures.update(wall=time.perf_counter() - wall, cpu=time.process_time() - cpu)


@contextlib.contextmanager
def _traced():
    figures = {}
    tracemalloc.start()
    yield figures
    gc.collect()
    figures["kept"], figures["peak"] = tracemalloc.get_traced_memory()
    tracemalloc.stop()


@functools.cache
def _loop():
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    return loop


def _check(answer, expected):
    assert answer == expected, f"expected {expected!r:.200}, not {answer!r:.200}"


def cold(name, url):
    import IPython  # noqa: F401

    tools = samples.define(samples.lookups(1))
    with _timed() as figures:
        client = CLIENTS[name](url, "rounds-1", "chat", False)
        client.register(tools)
        answer = client.ask("Go.")
    _check(answer, "1 rounds")
    return figures


def turn(name, url, script, size, protocol="chat", asynchronous=False):
    """One question, to a client that is already made and has its tools."""
    tools, expected = _SCRIPTS[script](size, "async " * asynchronous)
    run = _loop().run_until_complete
    client = CLIENTS[name](url, f"{script}-{size}", protocol, asynchronous)
    client.register(tools)
    with _timed() as figures:
        answer = run(client.ask_async("Go.")) if asynchronous else client.ask("Go.")
    _check(answer, expected)
    return figures


def register(name, url, count):
    """The first answer is included, so that putting work off gains nothing."""
    tools = samples.define(samples.varied(count))
    client = CLIENTS[name](url, "offered", "chat", False)
    with _timed() as figures:
        client.register(tools)
        answer = client.ask("Go.")
    _check(answer, f"{count} tools")
    return figures


def turns(name, url, count):
    client = CLIENTS[name](url, "rounds-1", "chat", False)
    client.register(samples.define(samples.lookups(1)))
    with _traced() as figures:
        for number in range(count):
            _check(client.ask(f"Question {number}."), "1 rounds")
    _check(len(client.chat.turns), count)
    return figures


def rows(name, url, count, milliseconds, traced):
    chat = CLIENTS[name](url, f"echo-{milliseconds}", "chat", False).chat
    prompts = [f"Row {number}." for number in range(count)]
    with _traced() if traced else _timed() as figures:
        answers = chat.map(prompts, concurrency=64)
    _check([answer.text for answer in answers], prompts)
    return figures
