"""Keep one server running for each model in use.

`serve` fetches a model's file in one child process if it is missing, and starts its server in
another. Each model has a lock, so threads that ask for it at once wait for one start and then
share the server. A server that has died is replaced on the next request.

Plain `local` means the default model. If that cannot be served, it means the best stand-in that is
in the cache already. Failing that, the fallback is downloaded, but only when the trouble lies with
the default itself: a broken network or a full disk would stop that download too.
"""

import json
import os
import secrets
import threading
from dataclasses import asdict, dataclass, field
from importlib.util import find_spec
from typing import NamedTuple

from nbtools.errors import ConfigError, LocalModelError
from nbtools.models.local.catalog import DEFAULT, FALLBACK, STAND_INS, Model, Source, find
from nbtools.models.local.child import Child, Stopped, end_all
from nbtools.models.model import Report
from nbtools.stopping.token import CancelToken
from nbtools.util import fixes

# The environment variables that a download needs and a server does not.
_HUB_SETTINGS = (
    *("HF_*", "HUGGINGFACE_*", "HUGGING_FACE_*", "DO_NOT_TRACK", "SSL_CERT_*"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
)


@dataclass(frozen=True)
class LocalServer:
    """A running server: its base URL, the key it requires and the model it runs."""

    url: str
    key: str = field(repr=False)
    model: str
    call_opening: str
    """The text with which the model starts a call. It is empty if that is not known."""


class _Running(NamedTuple):
    """A server that was started, and the process that it runs in."""

    server: LocalServer
    child: Child


class _Unusable(LocalModelError):
    """The hub will not serve this model, or llama.cpp cannot run it. Another model may do."""


# The error to raise for each kind of message with which a fetch can fail.
_FETCH_ERRORS = {"refused": _Unusable, "failed": LocalModelError}

_running: dict[Model, _Running] = {}
_locks: dict[Model, threading.Lock] = {}
# What plain `local` means, once that is settled, and the lock that is held to settle it.
_default: Model | None = None
_choosing = threading.Lock()


def serve(name: str, report: Report, token: CancelToken | None = None) -> LocalServer:
    """Return a local model's server, first downloading and starting it if need be.

        server = serve("local/smollm2-135m", lambda text, transient: print(text))
        server.url  # "http://127.0.0.1:40123/v1"

    `report(text, transient)` is called on this thread; a transient line replaces the one before.
    Cancelling `token`, or any exception from `report`, ends the work in progress.
    """
    token = token or CancelToken()
    return _serve(_resolve(name, report, token), report, token)


def _serve(model: Model, report: Report, token: CancelToken) -> LocalServer:
    with _locks.setdefault(model, threading.Lock()):
        running = _running.get(model)
        if running is not None:
            if running.child.alive:
                return running.server
            running.child.end()
        _fetch(model, report, token)
        return _start(model, report, token)


def running() -> list[LocalServer]:
    """The servers that are alive."""
    return [each.server for each in list(_running.values()) if each.child.alive]


def stop() -> None:
    """End every server, and any download or conversion. `serve` starts afresh afterwards."""
    global _default
    _default = None
    _running.clear()
    end_all()


def _resolve(name: str, report: Report, token: CancelToken) -> Model:
    """The model that a name means. Plain `local` is settled once, so no chat changes midway."""
    global _default
    if name.lower() != "local":
        return find(name)
    with _choosing:
        if _default is None:
            _default = _choose_default(report, token)
        return _default


def _choose_default(report: Report, token: CancelToken) -> Model:
    """Start the best model that can be had, and tell the user why any better one could not."""
    _require("xllamacpp")
    cached = [model for model in STAND_INS if os.path.isfile(model.path)]
    candidates = [DEFAULT, *cached]
    failures: list[LocalModelError] = []
    while candidates:
        model = candidates.pop(0)
        if failures:
            report(f"{_cause(failures[-1])}. Using local/{model.name} instead.", False)
        try:
            _serve(model, report, token)
        except Stopped:
            raise
        except LocalModelError as error:
            failures.append(error)
            if model is DEFAULT and isinstance(error, _Unusable) and FALLBACK not in cached:
                candidates.append(FALLBACK)
        else:
            return model
    raise LocalModelError("\n\n".join(map(str, failures)))


def _cause(error: LocalModelError) -> str:
    """An error's first sentence, without the log or the fix that follows it."""
    first_line = str(error).partition("\n")[0]
    return first_line.partition(". ")[0].rstrip(".")


def _fetch(model: Model, report: Report, token: CancelToken) -> None:
    """Make sure that the model's GGUF file exists and that it can be served."""
    _require("xllamacpp")
    if os.path.isfile(model.path):
        return
    if not isinstance(model.source, Source):
        raise ConfigError(
            f"There is no file {model.path}. "
            "An absolute path keeps its own slash, as in local//data/model.gguf."
        )
    _require("gguf", "huggingface_hub")
    _download(model, model.source, report, token)


def _download(model: Model, source: Source, report: Report, token: CancelToken) -> None:
    """Have a child process put the model in the cache, and pass on its progress."""
    report(f"Looking for {model.name} on the model hub", True)
    job = {"source": asdict(source), "path": str(model.path)}
    child = Child("fetch", _HUB_SETTINGS)
    try:
        for message in child.run(job, token):
            if message.kind == "done":
                return
            if message.kind in _FETCH_ERRORS:
                raise _FETCH_ERRORS[message.kind](message.text)
            report(message.text, True)
        raise child.failure(f"Could not fetch {model.name}")
    finally:
        child.end()


def _start(model: Model, report: Report, token: CancelToken) -> LocalServer:
    """Start a server with a new key, and wait until it is listening."""
    report(f"Starting {model.name}", True)
    key = secrets.token_urlsafe(32)
    job = {
        "name": model.name,
        "path": str(model.path),
        "context": model.context,
        "template": model.template,
        "call_opening": model.call_opening,
        "key": key,
    }
    child = Child("llama")
    try:
        # The child's only message says that it is ready.
        message = next(child.run(job, token), None)
        if message is None:
            summary = f"llama.cpp could not start with {model.path}"
            raise child.failure(summary, secret=key, kind=_Unusable)
        ready = json.loads(message.text)
        server = LocalServer(f"{ready['address']}/v1", key, model.name, ready["call_opening"])
        _running[model] = _Running(server, child)
        return server
    except BaseException:
        child.end()
        raise


def _require(*modules: str) -> None:
    """Check that modules are installed, without importing them into this process."""
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        fix = fixes.install(*fixes.EXTRAS["local"])
        raise LocalModelError(
            f"Local models need {' and '.join(missing)}, from the `local` extra. {fix}"
        )
