"""Reach the user, wherever nbtools runs: a kernel, terminal IPython or a script."""

import sys
from typing import Any

from nbtools import keys
from nbtools.record import Call
from nbtools.util.text import normalize, printable


def shell() -> Any:
    """The running IPython shell, or None. IPython is never imported just to find out."""
    ipython = sys.modules.get("IPython")
    return ipython.get_ipython() if ipython else None


def kernel() -> Any:
    return getattr(shell(), "kernel", None)


def request() -> dict[str, Any]:
    """The message that the kernel is executing; empty outside a kernel."""
    return (shell().get_parent() or {}) if kernel() else {}


def can_ask() -> bool:
    if kernel():
        return bool(request().get("content", {}).get("allow_stdin"))
    return sys.stdin is not None and sys.stdin.isatty()


def ask_key(prompt: str) -> str | None:
    import getpass

    try:
        return getpass.getpass(prompt) if can_ask() else None
    except EOFError:
        return None


def spelled_out(call: Call) -> str:
    """The whole of a call that awaits approval. repr shows characters that would be invisible."""
    values = ", ".join(f"{name}={value!r}" for name, value in (call.validated or {}).items())
    return printable(keys.hide(f"{call.name}({values})"))


def ask_approval(call: Call) -> bool | str:
    """True allows. Anything else denies, and text is the reason."""
    nobody = "this tool needs approval, and nobody could be asked"
    if not can_ask():
        return nobody
    try:
        answer = input(f"Allow {spelled_out(call)}? [y/N, or a reason to deny] ").strip()
    except EOFError:
        return nobody
    word = normalize(answer).lower().rstrip(".。!")
    if word in ("y", "yes", "allow", "ok", "是", "好", "允许", "同意"):
        return True
    return False if word in ("", "n", "no", "deny", "否", "不") else answer


class Status:
    """Lines about slow work. A transient line is replaced by the next, which may be empty."""

    def __init__(self) -> None:
        self._width = 0

    def __call__(self, text: str, transient: bool) -> None:
        if text or self._width:
            line = f"\r{text.ljust(self._width)}\r" if transient or self._width else text
            self._width = len(text) if transient else 0
            print(line, end="" if transient else "\n", flush=True)
