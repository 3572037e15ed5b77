"""Find what an annotation means by a name that is imported only under `if TYPE_CHECKING:`."""

import ast
import importlib
import importlib.util
import linecache
import sys
from collections.abc import Iterator

from nbtools.record import Json


class UnavailableError(Exception):
    """The name is meant only for type checkers, and what it stands for cannot be had."""


def find(error: NameError, filename: str, namespace: Json) -> object:
    """The object for the name that was undefined. Raises `error` if it is simply a mistake.

    The author chose not to run the import, which may be slow or circular. So only the standard
    library and modules that are already loaded are looked in.
    """
    for statement in _guarded_imports(filename, namespace):
        for alias in statement.names:
            if (alias.asname or alias.name.partition(".")[0]) == error.name:
                return _imported(statement, alias, namespace)
    # The import may be in another cell, or the source may be gone.
    if "TYPE_CHECKING" in namespace:
        raise UnavailableError
    raise error


def _guarded_imports(filename: str, namespace: Json) -> Iterator[ast.Import | ast.ImportFrom]:
    try:
        tree = ast.parse("".join(linecache.getlines(filename, namespace)))
    except SyntaxError:
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING"):
            yield from (line for line in node.body if isinstance(line, ast.Import | ast.ImportFrom))


def _imported(statement: ast.Import | ast.ImportFrom, alias: ast.alias, namespace: Json) -> object:
    try:
        if isinstance(statement, ast.ImportFrom):
            relative = "." * statement.level + (statement.module or "")
            name = importlib.util.resolve_name(relative, namespace.get("__package__"))
            return getattr(_module(name), alias.name)
        module = _module(alias.name)
        return module if alias.asname else _module(alias.name.partition(".")[0])
    except (ImportError, AttributeError):
        raise UnavailableError from None


def _module(name: str) -> object:
    if name not in sys.modules and name.partition(".")[0] not in sys.stdlib_module_names:
        raise UnavailableError
    return importlib.import_module(name)
