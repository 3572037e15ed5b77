"""Find the running IPython, if there is one. It is never imported just to find out."""

import sys
from typing import Any


def shell() -> Any:
    """The running IPython shell, or None."""
    ipython = sys.modules.get("IPython")
    if ipython is None:
        return None
    return ipython.get_ipython()


def kernel() -> Any:
    return getattr(shell(), "kernel", None)


def user_namespace() -> dict[str, Any] | None:
    """The globals of the user's cells."""
    return getattr(shell(), "user_global_ns", None)


def request() -> dict[str, Any]:
    """The message that the kernel is executing. It is empty outside a kernel."""
    if not kernel():
        return {}
    return shell().get_parent() or {}


def can_ask() -> bool:
    """Whether someone is there to answer a prompt."""
    if kernel():
        return bool(request().get("content", {}).get("allow_stdin"))
    return sys.stdin is not None and sys.stdin.isatty()
