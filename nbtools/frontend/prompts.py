"""Ask the user for a key, or for approval, through `input`."""

from nbtools.frontend.ipython import can_ask
from nbtools.record import Call
from nbtools.util.text import normalize

_YES = ("y", "yes", "allow", "ok", "是", "好", "允许", "同意")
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


def ask_approval(call: Call) -> bool | str:
    """True allows. Anything else denies, and text is the reason."""
    from nbtools.view.approval import full_call

    if not can_ask():
        return _NOBODY
    try:
        answer = input(f"Allow {full_call(call)}? [y/N, or a reason to deny] ").strip()
    except EOFError:
        return _NOBODY
    word = normalize(answer).lower().rstrip(".。!")
    if word in _YES:
        return True
    if word in _NO:
        return False
    return answer
