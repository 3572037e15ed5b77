"""Some functions read or write according to their arguments. A guard says that a call only reads.

A guard sees the call as it is written, so what it depends on must be a literal. It is never asked
about a call with `*` arguments, or one that a library makes; those are not safe. Keywords that
come through `**` could be any, and so count as given.
"""

import ast
import re
from collections.abc import Callable

Guard = Callable[[ast.Call], bool]

_READING_VERBS = ("GET", "HEAD", "OPTIONS")
_TARGETS = ("buf", "path_or_buf", "target")
# pandas takes a method's name in the place of a function.
_NAMED_WRITER = re.compile(r"to_\w+|plot|hist|boxplot|sample|eval|query|pipe|apply")


def read_mode(call: ast.Call) -> bool:
    """`open(path, mode)`."""
    return _is_read_mode(_argument(call, 1, "mode")) and not _has_keyword(call, "opener")


def read_mode_first(call: ast.Call) -> bool:
    """`path.open(mode)`."""
    return _is_read_mode(_argument(call, 0, "mode"))


def reading_verb(call: ast.Call) -> bool:
    """`client.request(method, url)`."""
    return _text(_argument(call, 0, "method")).upper() in _READING_VERBS


def no_body(call: ast.Call) -> bool:
    """urllib posts whenever it is given data."""
    if len(call.args) > 1 or _has_keyword(call, "data"):
        return False
    method = _argument(call, 1, "method")
    return method is None or _text(method).upper() in _READING_VERBS


def no_target(call: ast.Call) -> bool:
    """`frame.to_csv()` returns text and `rows.copy()` a list, but given a path they write it."""
    return not call.args and not _has_keyword(call, *_TARGETS)


def no_new_path(call: ast.Call) -> bool:
    """A path's `rename` and `replace` take exactly one argument, which is no dict or function."""
    if _has_keyword(call, "target"):
        return False
    if len(call.args) != 1 or call.keywords:
        return True
    return isinstance(call.args[0], ast.Dict | ast.Lambda)


def one_argument(call: ast.Call) -> bool:
    """With more, `numpy.load` could map its file for writing."""
    return len(call.args) == 1 and not call.keywords


def no_named_writer(call: ast.Call) -> bool:
    """`frame.agg("sum")` calls the method of that name, with any further arguments."""
    function = _argument(call, 0, "func")
    if function is None or isinstance(function, ast.Lambda):
        return True
    if any(_NAMED_WRITER.fullmatch(_text(node)) for node in ast.walk(function)):
        return False
    return len(call.args) <= 1 and all(word.arg in ("axis", "func") for word in call.keywords)


def plain_query(call: ast.Call) -> bool:
    """A query is code, so it must be a literal that calls nothing."""
    query = query_of(call)
    return bool(query) and not re.search(r"[\w\])`]\(|\.\s*[^\W\d]|@\w+\s*[(\[]", query)


def query_of(call: ast.Call) -> str:
    return _text(_argument(call, 0, "expr"))


def _is_read_mode(mode: ast.expr | None) -> bool:
    return mode is None or _text(mode) in ("r", "rb", "rt", "br", "tr")


def _argument(call: ast.Call, position: int, name: str) -> ast.expr | None:
    if position < len(call.args):
        return call.args[position]
    given = {keyword.arg: keyword.value for keyword in call.keywords}
    return given.get(name, given.get(None))


def _has_keyword(call: ast.Call, *names: str) -> bool:
    return any(keyword.arg is None or keyword.arg in names for keyword in call.keywords)


def _text(node: ast.AST | None) -> str:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    return ""
