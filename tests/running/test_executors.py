"""Tools on executors: the standard pools, and notebook functions on a real Dask cluster."""

import asyncio
import threading
import time
from concurrent.futures import Executor, Future, ThreadPoolExecutor

import pytest
from kernels import Kernel

from nbtools import tool
from nbtools.testing import Provider, call

# These workers cannot import nbtools. They ignore Jupyter's Interrupt, which would end them.
STARTUP = """
startup = "import signal, sys; sys.modules['nbtools'] = None; signal.signal(2, signal.SIG_IGN)"
"""
EXECUTORS = {
    "dask": """
import distributed
cluster = distributed.LocalCluster(
    n_workers=1, threads_per_worker=4, host="127.0.0.1", dashboard_address=None,
    scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    preload=[startup],
)
client = distributed.Client(cluster)
executor = client.get_executor()
""",
    "processes": """
import concurrent.futures, multiprocessing
executor = concurrent.futures.ProcessPoolExecutor(
    2, multiprocessing.get_context("spawn"), exec, (startup,)
)
""",
}

TOOLS = """%%tools
import dataclasses, os, pathlib, threading, time, uuid
from nbtools import current_chat
from nbtools import tool

@dataclasses.dataclass
class Found:
    key: str
    workers: int
    pid: int

class Odd(Exception):
    def __init__(self, a, b):
        super().__init__(f"{a} and {b}")

lock = threading.Lock()

def _deep():
    raise Odd("this", "that")

@tool(executor=executor)
def find(key: str, workers: int): return Found(key, workers, os.getpid())

@tool(executor=executor)
def factorial(n: int): return n * factorial(n - 1) if n else 1

@tool(executor=executor)
def fail(): _deep()

@tool(executor=executor)
def locked(): return lock.locked()

@tool(executor=executor)
def unsendable(): return threading.Lock()

@tool(executor=executor)
def numbers(n: int): yield from range(n)

@tool(executor=executor)
async def later(): return os.getpid()

@tool(executor=executor, timeout=30)
def meet():
    pathlib.Path(f"met-{(mine := uuid.uuid4().hex)}").touch()
    while len(list(pathlib.Path().glob("met-*"))) < 2:
        time.sleep(0.01)
    return mine

@tool(executor=executor, timeout=0.3)
def slow(): time.sleep(1)

@tool(executor=executor)
def wait():
    pathlib.Path("waiting").touch()
    time.sleep(2)

@tool(executor=executor)
def crash():
    with open("crashes", "a") as log:
        log.write("once")
    os._exit(1)
"""


class Notebook:
    def __init__(self, kind, kernel, provider):
        self.kind, self.kernel, self.provider = kind, kernel, provider

    def ask(self, *calls):
        """The calls as the timeline saved them."""
        self.provider.add(list(calls), "Done.")
        self.ran = self.kernel.ok("%%ask --new\nGo.")
        return self.ran.turn.calls

    def value(self, expression):
        return self.kernel.value(
            expression.replace("VALUE", "current_chat().turns[-1].calls[0].value")
        )


@pytest.fixture(scope="module", params=EXECUTORS)
def notebook(request, tmp_path_factory):
    with Provider() as provider, Kernel(tmp_path_factory.mktemp(request.param)) as kernel:
        kernel.ok(f"%load_ext nbtools\n%chat scripted --base-url {provider.url}")
        kernel.ok(STARTUP + EXECUTORS[request.param])
        kernel.ok(TOOLS)
        yield Notebook(request.param, kernel, provider)
        kernel.ok("cluster.close()" if request.param == "dask" else "executor.shutdown()")


def test_results_come_back_as_the_notebooks_own_objects(notebook):
    calls = notebook.ask(call("find", key="k", workers=3), call("factorial", n=5))
    assert [made.status for made in calls] == ["ok", "ok"], calls[0].content
    assert calls[1].content == "120"
    found = notebook.value(
        "(type(VALUE) is Found, VALUE.key, VALUE.workers, VALUE.pid != os.getpid())"
    )
    assert found == (True, "k", 3, True)


def test_generators_and_coroutines_run_on_the_worker(notebook):
    later, few, many = notebook.ask(call("later"), call("numbers", n=3), call("numbers", n=10**12))
    assert int(later.content) != notebook.value("os.getpid()")
    assert few.content == "[0, 1, 2]" and "not read to its end" in many.content


def test_an_error_shows_the_notebooks_lines(notebook):
    (failed,) = notebook.ask(call("fail"))
    assert (failed.status, failed.content) == ("error", "Odd: this and that")
    assert failed.traceback.splitlines()[1::2] == [
        "    def fail(): _deep()",
        '    raise Odd("this", "that")',
    ]
    assert "in _deep" in notebook.ran.html


def test_what_cannot_be_pickled_fails_only_its_call(notebook):
    there, back, fine = notebook.ask(call("locked"), call("unsendable"), call("factorial", n=1))
    assert "cannot be sent to another process" in there.content
    assert "cannot pickle" in back.content
    assert [there.status, back.status, fine.status] == ["error", "error", "ok"]


def test_identical_calls_overlap_and_both_run(notebook):
    first, second = notebook.ask(call("meet"), call("meet"))
    assert first.status == second.status == "ok" and first.content != second.content


def test_workers_run_the_latest_definition(notebook):
    notebook.kernel.ok(
        "def version(): return 1\ncurrent_chat().tools.add(version, executor=executor)"
    )
    assert notebook.ask(call("version"))[0].content == "1"
    notebook.kernel.ok("def version(): return 2, os.getpid()")
    notebook.ask(call("version"))
    assert notebook.value("(VALUE[0], VALUE[1] != os.getpid())") == (2, True)


STATEFUL = """%%tools
import itertools, random, numpy
rng, dice, tickets = numpy.random.default_rng(), {"a": random.Random()}, itertools.count()
total, seen, model, RATES = 0, [], None, {"a": [1.5, float("nan")], "b": numpy.ones(2)}
def _note(): seen.append(1)
@tool(executor=executor)
def draw(): return rng.random()
@tool(executor=executor)
def roll(): return dice["a"].random()
@tool(executor=executor)
def ticket(): return next(tickets)
@tool(executor=executor)
def add():
    global total
    total += 1
    return total
@tool(executor=executor)
def note(): _note()
@tool(executor=executor)
def read():
    global model
    model = model or "loaded"
    return model, RATES["a"][0], random.Random(1).randrange(1), 0 <= random.random() < 1
"""


def test_state_that_a_worker_could_only_copy_is_named(notebook):
    notebook.kernel.ok(STATEFUL)
    names = {"draw": "rng", "roll": "dice", "ticket": "tickets", "add": "total", "note": "seen"}
    *stateful, reading = notebook.ask(*map(call, names), call("read"))
    for made in stateful:
        assert made.status == "error" and f" {names[made.name]}," in made.content
    assert reading.content == '["loaded", 1.5, 0, true]'


def test_a_timeout_does_not_claim_to_have_stopped_it(notebook):
    (slow,) = notebook.ask(call("slow"))
    assert slow.status == "timeout" and "may still be running" in notebook.ran.html


def test_interrupt(notebook):
    kernel = notebook.kernel
    notebook.provider.add(call("wait"))
    ran = kernel.send("%%ask --new\nGo.")
    deadline = time.monotonic() + 30
    while not (kernel.folder / "waiting").exists() and time.monotonic() < deadline:
        time.sleep(0.01)
    kernel.manager.interrupt_kernel()
    (waited,) = kernel.finish(ran).turn.calls
    assert (ran.status, waited.status) == ("error", "interrupted")
    assert "may still be running" in waited.content
    assert notebook.ask(call("factorial", n=3))[0].content == "6"


def test_a_killed_worker(notebook):
    """Last, since it breaks a process pool for good."""
    (crashed,) = notebook.ask(call("crash"))
    assert crashed.status == "error"
    assert {"dask": "not run again", "processes": "BrokenProcessPool"}[
        notebook.kind
    ] in crashed.content
    assert (notebook.kernel.folder / "crashes").read_text() == "once"


@pytest.mark.parametrize("during", ["a call", "another cell"])
def test_an_interrupt_that_breaks_a_pool_is_named_with_its_cure(kernel, provider, during):
    kernel.ok("import concurrent.futures\nexecutor = concurrent.futures.ProcessPoolExecutor(2)")
    kernel.ok(TOOLS)
    notebook = Notebook("processes", kernel, provider)
    assert notebook.ask(call("factorial", n=3))[0].status == "ok"
    if during == "a call":
        provider.add(call("wait"))
    ran = kernel.send("%%ask --new\nGo." if during == "a call" else "wait()")
    while not (kernel.folder / "waiting").exists():
        time.sleep(0.01)
    kernel.manager.interrupt_kernel()
    kernel.finish(ran)
    kernel.ok("while not executor._broken: time.sleep(0.01)")
    (refused,) = notebook.ask(call("factorial", n=3))
    assert refused.content.startswith("An Interrupt broke this executor")
    assert "did not run" in refused.content

    cure = refused.content.rpartition("with: ")[2]
    kernel.ok(
        f"import signal\nfrom concurrent.futures import ProcessPoolExecutor\nexecutor = {cure}"
    )
    kernel.ok(TOOLS)
    assert notebook.ask(call("factorial", n=3))[0].status == "ok"
    kernel.manager.interrupt_kernel()
    assert notebook.ask(call("factorial", n=4))[0].content == "24"
    kernel.ok("executor.shutdown()")


def test_workers_that_nbtools_forks_do_not_share_numpys_seed(kernel, provider):
    kernel.ok("import concurrent.futures\nexecutor = concurrent.futures.ProcessPoolExecutor(2)")
    kernel.ok(
        TOOLS
        + "import numpy.random\n@tool(executor=executor)\ndef draw(): return meet() and numpy.random.random()"
    )
    first, second = Notebook("processes", kernel, provider).ask(call("draw"), call("draw"))
    assert float(first.content) != float(second.content)
    kernel.ok("executor.shutdown()")


@pytest.fixture
def threads():
    with ThreadPoolExecutor(1, "pool") as pool:
        yield pool


def test_threads_capture_prints_and_errors(make, threads):
    def where():
        print("here")
        yield threading.current_thread().name

    async def later():
        return threading.current_thread().name

    def fail():
        raise KeyError("x")

    tools = [tool(fn, executor=threads) for fn in (where, later, fail)]
    chat = make([call("where"), call("later"), call("fail")], "Done.", tools=tools)
    first, second, failed = asyncio.run(chat.ask_async("Go.")).calls
    assert (first.value, first.output, second.value) == (["pool_0"], "here\n", "pool_0")
    assert failed.traceback.splitlines()[1:] == ['    raise KeyError("x")', "KeyError: 'x'"]


@pytest.mark.parametrize("ending", ["timeout", "interrupt"])
def test_a_queued_call_is_reported_as_not_run(make, threads, ending):
    release, ran = threading.Event(), []
    threads.submit(release.wait, 30)
    queued = tool(lambda: ran.append(1), "queued", executor=threads)
    if ending == "timeout":
        (made,) = (
            make(call("queued"), "Done.", tools=[queued.flagged(timeout=0.1)]).ask("Go.").calls
        )
        assert made.status == "timeout" and made.content.endswith("it did not run.")
    else:
        chat = make(call("queued"), tools=[queued])

        async def interrupt():
            task = asyncio.create_task(chat.ask_async("Go."))
            while threads._work_queue.empty():
                await asyncio.sleep(0.01)
            await asyncio.sleep(0.05)
            task.cancel()
            await asyncio.wait([task])

        asyncio.run(interrupt())
        assert chat.turns[0].calls[0].status == "skipped"
    release.set()
    threads.shutdown()
    assert ran == []


def test_any_other_executor_gets_the_plain_call(make):
    class Inline(Executor):
        def submit(self, fn):
            future = Future()
            future.set_result(fn())
            return future

    class Cancelling(Executor):
        def submit(self, fn):
            future = Future()
            future.cancel()
            return future

    async def later():
        await asyncio.sleep(0.05)
        return "late"

    tools = [tool(later, executor=Inline()), tool(later, "dropped", executor=Cancelling())]
    done, dropped = make([call("later"), call("dropped")], "Done.", tools=tools).ask("Go.").calls
    assert done.value == "late"
    assert dropped.status == "error" and "executor cancelled" in dropped.content
