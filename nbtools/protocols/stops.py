"""What a server's stop reason means, and what the user should be told about it.

Gateways pass on their upstream's words, so one table serves all the protocols. Every reason here
is in lower case.
"""

import re

from nbtools.errors import RequestError
from nbtools.protocols import wordings
from nbtools.protocols.failures import BadCallError
from nbtools.record import Stop
from nbtools.util.text import one_line

_FINISHED = (
    "",
    "stop",
    "end_turn",
    "stop_sequence",
    "completed",
    "complete",
    "eos",
    "eos_token",
    "end",
    "normal",
)
_WANTS_CALLS = ("tool_calls", "tool_call", "function_call", "tool_use")
_REFUSED = (
    "content_filter",
    "refusal",
    "safety",
    "sensitive",
    "recitation",
    "prohibited_content",
    "content_filtered",
    "guardrail_intervened",
)
_TOKEN_LIMIT = ("length", "max_tokens", "max_output_tokens")
_GAVE_UP = ("error", "failed", "cancelled", "network_error", "insufficient_system_resource")

_STOPS: dict[str, Stop] = {
    **dict.fromkeys(_FINISHED, "end"),
    **dict.fromkeys(_WANTS_CALLS, "end"),
    **dict.fromkeys(_REFUSED, "refused"),
    "pause_turn": "pause",
}

# The markers that chat templates put around a call, or a reply that opens with a call's JSON.
_CALL_AS_TEXT = re.compile(
    r"<tool_call>|<function[=_]|\[TOOL_CALLS\]|<\|python_tag\|>|<｜tool.calls?.begin"
    r'|\A[\s`\[]*(?:json\s*)?\{\s*"name"\s*:\s*"[^"]*"\s*,\s*"(?:arguments|parameters)"'
)


def is_ordinary(reason: str) -> bool:
    """Whether the model finished of its own accord."""
    return _STOPS.get(reason) == "end"


def meaning(reason: str) -> Stop:
    """How the reply ended. Raises if the server gave up, since another attempt may succeed."""
    if reason in _GAVE_UP:
        raise RequestError(f"The server gave up on the reply ({reason}).", transient=True)
    if reason not in _STOPS and re.search(wordings.BAD_CALL, reason):
        raise BadCallError(f"The tool call could not be read ({one_line(reason, 60)}).")
    # After an unknown reason the reply may be incomplete, so none of its calls should run.
    return _STOPS.get(reason, "truncated")


def refusal_note(reason: str, explanation: str) -> str:
    return one_line(f"The model refused ({reason}). {explanation}", 300)


def truncation_note(reason: str) -> str:
    if reason in _TOKEN_LIMIT:
        return (
            "The reply was cut off at the token limit. Raise max_tokens, "
            "as with `%config NBTools.max_tokens = N`, or ask for less."
        )
    return f"The reply was cut off: the server stopped with {one_line(reason, 60)}."


def answer_note(reason: str, text: str) -> str:
    """What is odd about a reply that ended with no calls, if anything is."""
    if reason in _WANTS_CALLS:
        return "The server announced a call but sent none. Ask again, or try another protocol."
    if _CALL_AS_TEXT.search(text):
        return (
            "The model seems to have written a call as text, so nothing ran. "
            "Check the server's tool-call parser and chat template, or try another model."
        )
    if not text.strip():
        return "The model's reply was empty."
    return ""
