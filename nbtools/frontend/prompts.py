"""Ask the user for a key, or for approval, through `input`."""

import sys

from nbtools.frontend.ipython import can_ask, kernel
from nbtools.record import Call
from nbtools.running.approval import Allow, Verdict, may_allow_the_rest
from nbtools.util.text import normalize

_YES = ("y", "yes", "allow", "ok", "是", "好", "允许", "同意")
_ALL = ("a", "all", "全部", "全部允许")
_NO = ("", "n", "no", "deny", "否", "不")
_NOBODY = "this tool needs approval, and nobody could be asked"


def ask_key(prompt: str) -> str | None:
    import getpass

    if not can_ask():
        return None
    try:
        return getpass.getpass(prompt)
    except EOFError:
        return None


def ask_approval(call: Call) -> Verdict:
    """True allows. Anything else denies, and text is the reason."""
    if not can_ask():
        return _NOBODY
    try:
        answer = input(_question(call)).strip()
    except EOFError:
        return _NOBODY
    word = normalize(answer).lower().rstrip(".。!")
    if word in _YES:
        return True
    if word in _ALL and may_allow_the_rest(call):
        return Allow.REST_OF_TURN
    if word in _NO:
        return False
    return answer


def _question(call: Call) -> str:
    from nbtools.view.approval import full_call

    choices = "[y/N, or a reason to deny]"
    if may_allow_the_rest(call):
        choices = f"[y/N, a for all {call.name} calls in this turn, or a reason to deny]"
    shown = full_call(call, coloured=not kernel() and sys.stdout.isatty())
    if "\n" in shown:
        return f"{shown}\nAllow this call? {choices} "
    return f"Allow {shown}? {choices} "
