"""Keep one server running for each model in use."""

import secrets
import threading
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from importlib.util import find_spec

from nbtools.errors import ConfigError, LocalModelError
from nbtools.models.local.catalog import DEFAULT, FALLBACK, Model, Source, find
from nbtools.models.local.child import Child, end_all

Report = Callable[[str, bool], None]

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


class _Refused(LocalModelError):
    """The hub answered 401, 403 or 404."""


class _Offline(LocalModelError):
    """The hub could not be reached."""


_running: dict[Model, tuple[LocalServer, Child]] = {}
_locks: dict[Model, threading.Lock] = {}
_default: Model | None = None
_choosing = threading.Lock()


def serve(name: str, report: Report) -> LocalServer:
    """Return a local model's server, first downloading and starting it if need be.

        server = serve("local/smollm2-135m", lambda text, transient: print(text))
        server.url  # "http://127.0.0.1:40123/v1"

    `report(text, transient)` is called on this thread; a transient line replaces the one before.
    An Interrupt, or any exception from `report`, ends the work in progress.
    """
    model = _choose_default(report) if name.lower() == "local" else find(name)
    with _locks.setdefault(model, threading.Lock()):
        if running := _running.get(model):
            server, child = running
            if child.alive:
                return server
            child.end()
        _fetch(model, report)
        return _start(model, report)


def stop() -> None:
    """End every server, and any download or conversion. `serve` starts afresh afterwards."""
    global _default
    _default = None
    _running.clear()
    end_all()


def _choose_default(report: Report) -> Model:
    """Settle what plain `local` means, once, so that a chat never changes model midway."""
    global _default
    with _choosing:
        if _default:
            return _default
        try:
            _fetch(DEFAULT, report)
        except _Refused:
            report("The model hub refused Qwen3.5-4B, so this uses SmolLM2-1.7B-Instruct.", False)
            _default = FALLBACK
        except _Offline:
            if not FALLBACK.path.exists():
                raise
            notice = "The model hub cannot be reached for Qwen3.5-4B, so this uses"
            report(f"{notice} SmolLM2-1.7B-Instruct.", False)
            _default = FALLBACK
        else:
            _default = DEFAULT
        return _default


def _fetch(model: Model, report: Report) -> None:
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
    report(f"Looking for {model.name} on the model hub", True)
    child = Child("fetch", _HUB_SETTINGS)
    try:
        for message in child.run({"source": asdict(model.source), "path": str(model.path)}):
            match message["kind"]:
                case "progress":
                    report(message["text"], True)
                case "done":
                    return
                case "refused":
                    raise _Refused(message["text"])
                case "offline":
                    raise _Offline(message["text"])
                case "failed":
                    raise LocalModelError(message["text"])
        raise child.failure(f"Could not fetch {model.name}")
    finally:
        child.end()


def _start(model: Model, report: Report) -> LocalServer:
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
        for message in child.run(job):
            server = LocalServer(f"{message['text']}/v1", key, model.name)
            _running[model] = server, child
            return server
        raise child.failure(f"llama.cpp could not start with {model.path}", secret=key)
    except BaseException:
        child.end()
        raise


def _require(*modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise LocalModelError(
            f"Local models need {' and '.join(missing)}: install the `local` extra, "
            'e.g. pip install ".[local]" in the nbtools checkout.'
        )
