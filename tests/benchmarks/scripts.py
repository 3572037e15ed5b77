"""The provider's side. A request's model, such as `rounds-50`, names its script and size.

Scripts keep no state and check what comes back, so a client that skips work gets a 400.
Streams are not pre-rendered with `Raw`, which cannot give each event an HTTP chunk of its own as
real servers do. The tables show the provider's CPU time instead.
"""

import functools

import samples
from samples import TOKEN

from nbtools.testing import Failure, Provider, Reply, call

_prose = functools.cache(samples.prose)


def serve():
    return Provider(default=_play, strict=False, record=False).url


def _play(request):
    name, _, size = request.body["model"].partition("-")
    return globals()[name](request, int(size or 0))


def _last_number(request):
    return int(request.results[-1].split()[0]) if request.results else 0


def short(request, _):
    return "Hello."


def offered(request, _):
    return f"{len(request.tools)} tools"


def echo(request, milliseconds):
    return Reply(request.question, delay=milliseconds / 1000)


def rounds(request, count):
    done = _last_number(request)
    assert request.results == [samples.page(done)] * bool(done), "a result was changed"
    assert len(request.raw) > 1000 * done, "the history was cut"
    if done == count:
        return f"{done} rounds"
    return call(f"tool_{done % len(request.tools)}", n=done + 1)


def chunks(request, tokens):
    return Reply(_prose(tokens), chunk=TOKEN)


def paced(request, tokens):
    return Reply(_prose(tokens), chunk=TOKEN, pace=0.005)


def brisk(request, tokens):
    return Reply(_prose(tokens), chunk=50 * TOKEN, pace=0.01)


def block(request, tokens):
    return Reply(samples.code(tokens), chunk=50 * TOKEN, pace=0.01)


def waits(request, count):
    if not request.results:
        return [call("wait", n=n) for n in range(count)]
    assert request.results == [f"waited {n}" for n in range(count)], "a result was changed"
    return f"{count} waits"


def argument(request, size):
    if request.results:
        return request.results[0]
    return Reply(calls=[call("store", text="x" * size)], chunk=64)


def busy(request, count):
    """Ten calls a round, then twenty tokens for each call: about 4 s for 1,000 calls."""
    if (done := _last_number(request)) < count:
        return Reply(calls=[call("square", n=done + n + 1) for n in range(10)], delay=0.02)
    return Reply(_prose(20 * count), chunk=10 * TOKEN, pace=0.001)


def fetch(request, n):
    return f"{len(request.results[0])} characters" if request.results else call("fetch", n=n)


def overloaded(request, seconds):
    return Failure(503, headers={"retry-after": str(seconds)})
