"""Give a language model tools in a Jupyter notebook.

%load_ext nbtools

from nbtools import Chat
Chat("gpt-5.5", tools=[get_weather]).ask("Is it raining in Oslo?").text
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nbtools.batch.batch import Batch as Batch
    from nbtools.chat import Chat as Chat
    from nbtools.errors import AuthError as AuthError
    from nbtools.errors import BudgetError as BudgetError
    from nbtools.errors import ConfigError as ConfigError
    from nbtools.errors import ContextError as ContextError
    from nbtools.errors import Error as Error
    from nbtools.errors import LocalModelError as LocalModelError
    from nbtools.errors import ModelError as ModelError
    from nbtools.errors import NotFoundError as NotFoundError
    from nbtools.errors import QuotaError as QuotaError
    from nbtools.errors import RecordError as RecordError
    from nbtools.errors import ReplayError as ReplayError
    from nbtools.errors import RequestError as RequestError
    from nbtools.errors import ToolError as ToolError
    from nbtools.notebook.session import current_chat as current_chat
    from nbtools.record import Call as Call
    from nbtools.record import Round as Round
    from nbtools.record import Turn as Turn
    from nbtools.record import Usage as Usage
    from nbtools.results.describe import formatter as formatter
    from nbtools.results.files import File as File
    from nbtools.tools.tool import Tool as Tool
    from nbtools.tools.tool import tool as tool

# Each name is imported on first use, which keeps %load_ext instant.
_EXPORTS = {
    "batch.batch": "Batch",
    "chat": "Chat",
    "errors": """AuthError BudgetError ConfigError ContextError Error LocalModelError ModelError
        NotFoundError QuotaError RecordError ReplayError RequestError ToolError""",
    "notebook.session": "current_chat",
    "record": "Call Round Turn Usage",
    "results.describe": "formatter",
    "results.files": "File",
    "tools.tool": "Tool tool",
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names.split()}

__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'nbtools' has no attribute {name!r}")
    return getattr(import_module(f"nbtools.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: Any) -> None:
    import_module("nbtools.notebook.magics").load(shell)


def unload_ipython_extension(shell: Any) -> None:
    import_module("nbtools.notebook.magics").unload(shell)
