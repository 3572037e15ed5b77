"""One `effort` setting, in the spelling that each server documents.

A level that a model lacks becomes the nearest that it has. A word that is no known level goes as
it was typed, in the protocol's own field, so that a new level works and a slip is named.
"""

from nbtools.protocols.base import Quirk, Quirks
from nbtools.record import Json
from nbtools.util.text import normalize

# The tokens of thinking that stand for each level, where a server takes only a budget.
_BUDGETS = {
    "minimal": 1024, "low": 2048, "medium": 8192, "high": 16_384, "xhigh": 24_000, "max": 24_000,
}  # fmt: skip
_SMALLEST_BUDGET = 1024
# Thinking counts towards the output cap, and the answer needs room too.
_SHARE_OF_THE_CAP = 0.75

_NEAREST: dict[Quirk, dict[str, str]] = {
    "efforts_low_high_max": {"none": "low", "minimal": "low", "medium": "high", "xhigh": "max"},
    "efforts_low_to_high": {"none": "low", "minimal": "low", "xhigh": "high", "max": "high"},
    "efforts_none_to_high": {"minimal": "low", "xhigh": "high", "max": "high"},
    "efforts_minimal_to_high": {"none": "minimal", "xhigh": "high", "max": "high"},
    "efforts_none_or_high": dict.fromkeys(_BUDGETS, "high"),
}
# What turns thinking off on the Chat Completions servers that have no level for that.
_OFF: dict[Quirk, Json] = {
    "thinking_budget": {"enable_thinking": False},
    "thinking_switch": {"thinking": {"type": "disabled"}},
    "off_by_thinking_type": {"thinking": {"type": "disabled"}},
    "off_by_reasoning_enabled": {"reasoning": {"enabled": False}},
}


def level(effort: str | None, quirks: Quirks) -> str | None:
    """The level to ask for, if any."""
    if not effort:
        return None
    wanted = normalize(effort).lower()
    for quirk, nearest in _NEAREST.items():
        if quirk in quirks:
            return nearest.get(wanted, wanted)
    return wanted


def for_chat(effort: str | None, quirks: Quirks) -> Json:
    """The fields that ask for an effort in Chat Completions."""
    wanted = level(effort, quirks)
    if wanted == "none":
        for quirk, fields in _OFF.items():
            if quirk in quirks:
                return fields
    if wanted in _BUDGETS and "thinking_budget" in quirks:
        return {"enable_thinking": True, "thinking_budget": _BUDGETS[wanted]}
    if wanted in _BUDGETS and "thinking_switch" in quirks:
        return {"thinking": {"type": "enabled"}}
    return {"reasoning_effort": wanted}


def for_messages(effort: str | None, max_tokens: int, quirks: Quirks) -> Json:
    """The fields that ask for an effort in Messages."""
    wanted = level(effort, quirks)
    if wanted is None:
        return {}
    if wanted == "none":
        return {"thinking": {"type": "disabled"}}
    if wanted in _BUDGETS and "thinking_budget" in quirks:
        budget = min(_BUDGETS[wanted], int(max_tokens * _SHARE_OF_THE_CAP))
        return {"thinking": {"type": "enabled", "budget_tokens": max(budget, _SMALLEST_BUDGET)}}
    fields: Json = {}
    if "no_thinking_option" not in quirks:
        fields["thinking"] = {"type": "adaptive", "display": "summarized"}
    return fields | {"output_config": {"effort": "low" if wanted == "minimal" else wanted}}
