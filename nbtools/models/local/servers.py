"""Keep one server running for each model in use.

`serve` fetches a model's file in one child process if it is missing, and starts its server in
another. Each model has a lock, so threads that ask for it at once wait for one start and then
share the server. A server that has died is replaced on the next request.
"""

import secrets
import threading
from dataclasses import asdict, dataclass, field
from importlib.util import find_spec
from typing import NamedTuple

from nbtools.errors import ConfigError, LocalModelError
from nbtools.models.local.catalog import DEFAULT, FALLBACK, Model, Source, find
from nbtools.models.local.child import Child, end_all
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


class _Running(NamedTuple):
    """A server that was started, and the process that it runs in."""

    server: LocalServer
    child: Child


class _Refused(LocalModelError):
    """The hub answered 401, 403 or 404."""


class _Offline(LocalModelError):
    """The hub could not be reached."""


# The error to raise for each kind of message with which a fetch can fail.
_FETCH_ERRORS = {"refused": _Refused, "offline": _Offline, "failed": LocalModelError}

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
    model = _resolve(name, report, token)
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
    """Fetch the default model, or tell the user why the fallback takes its place."""
    try:
        _fetch(DEFAULT, report, token)
    except _Refused:
        problem = "The model hub refused Qwen3.5-4B"
    except _Offline:
        # With no hub, the fallback helps only if it is in the cache already.
        if not FALLBACK.path.exists():
            raise
        problem = "The model hub cannot be reached for Qwen3.5-4B"
    else:
        return DEFAULT
    report(f"{problem}, so this uses SmolLM2-1.7B-Instruct.", False)
    return FALLBACK


def _fetch(model: Model, report: Report, token: CancelToken) -> None:
    """Make sure that the model's GGUF file exists and that it can be served."""
    _require("xllamacpp")
    if model.path.is_file():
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
        "key": key,
    }
    child = Child("llama")
    try:
        # The child's only message is its address.
        address = next(child.run(job, token), None)
        if address is None:
            raise child.failure(f"llama.cpp could not start with {model.path}", secret=key)
        server = LocalServer(f"{address.text}/v1", key, model.name)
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
