"""A mentioned function, as its source."""

import inspect
import textwrap
from typing import Any


def as_source(value: Any) -> Any:
    """The text of a function, or of the one behind a tool or a decorator. Any other value stays."""
    if not callable(value) or isinstance(value, type):
        return value
    function = inspect.unwrap(value) if "__wrapped__" in dir(value) else value
    if not inspect.isroutine(function):
        return value
    try:
        return f"a function, with this source:\n{textwrap.dedent(inspect.getsource(function))}"
    except (OSError, TypeError):
        return f"a function whose source is not available:\n{_help(function)}"


def _help(function: Any) -> str:
    import pydoc

    return pydoc.plain(pydoc.TextDoc().document(function))
