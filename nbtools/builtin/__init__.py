"""Ready-made tools. None is offered unless you ask for it.

from nbtools.builtin import sql
Chat("gpt-5.5", tools=[sql]).ask("Which region sold most?", variables={"sales": df})
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from nbtools.errors import ConfigError
from nbtools.util import fixes

if TYPE_CHECKING:
    from nbtools.builtin.code.tool import python as python
    from nbtools.builtin.queries.tool import sql as sql
    from nbtools.builtin.reading import read as read
    from nbtools.builtin.search import web_search as web_search

# Each tool is imported on first use, so that one never pays for another.
_MODULES = {"sql": "queries.tool", "python": "code.tool", "read": "reading", "web_search": "search"}

__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'nbtools.builtin' has no attribute {name!r}")
    if name == "sql" and not (find_spec("duckdb") and find_spec("pandas")):
        raise ConfigError(f"sql needs DuckDB and pandas. {fixes.install(*fixes.EXTRAS['sql'])}")
    return getattr(import_module(f"nbtools.builtin.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
