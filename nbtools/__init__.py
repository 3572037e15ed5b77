"""Give a language model tools in a Jupyter notebook.

%load_ext nbtools

from nbtools import Chat
Chat("gpt-5.5", tools=[get_weather]).ask("Is it raining in Oslo?").text
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nbtools.batch.batch import Batch
    from nbtools.chat import Chat
    from nbtools.errors import (
        AuthError,
        ConfigError,
        ContextError,
        Error,
        LocalModelError,
        ModelError,
        NotFoundError,
        QuotaError,
        RecordError,
        ReplayError,
        RequestError,
        ToolError,
    )  # fmt: skip
    from nbtools.notebook.session import current_chat
    from nbtools.record import Call, Round, Turn, Usage
    from nbtools.results.describe import formatter
    from nbtools.tools.tool import Tool, tool

__all__ = [
    "AuthError", "Batch", "Call", "Chat", "ConfigError", "ContextError", "Error", "LocalModelError",
    "ModelError", "NotFoundError", "QuotaError", "RecordError", "ReplayError", "RequestError",
    "Round", "Tool", "ToolError", "Turn", "Usage", "current_chat", "formatter", "tool",
]  # fmt: skip

# Each name is imported on first use, which keeps %load_ext instant.
_HOMES = {
    "Batch": "batch.batch",
    "Chat": "chat",
    "current_chat": "notebook.session",
    "formatter": "results.describe",
    **dict.fromkeys(("Tool", "tool"), "tools.tool"),
    **dict.fromkeys(("Call", "Round", "Turn", "Usage"), "record.turn"),
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'nbtools' has no attribute {name!r}")
    return getattr(import_module(f"nbtools.{_HOMES.get(name, 'errors')}"), name)


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: Any) -> None:
    import_module("nbtools.notebook.magics").load(shell)


def unload_ipython_extension(shell: Any) -> None:
    import_module("nbtools.notebook.magics").unload(shell)
