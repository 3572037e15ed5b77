"""Bring the record of an earlier release up to the present format.

Each step works on plain JSON and takes one version to the next. A step is never changed once it
has been released, and tests/fixtures keeps a notebook of each version.
"""

import itertools
import json
import re
from typing import Any

from nbtools.record.setup import Json


def upgrade(fields: Any, version: int) -> Any:
    for step in _STEPS[version - 1 :]:
        fields = step(fields)
    return fields


def _turn_from_1(turn: Json) -> Json:
    """Version 2 has ordered parts where version 1 had a field for each kind of content."""
    question = {"type": "text", "text": turn.pop("question")}
    variables = _variables_from_1(turn.pop("variables", []), turn.pop("attached", ""))
    turn["parts"] = [question, *variables]
    turn["history_digest"] = turn.pop("history", "")
    turn.setdefault("duration", 0.0)
    setup = turn.setdefault("setup", {})
    setup["answer_tool"] = setup.pop("answer", "")
    setup["extra_body_digest"] = setup.pop("extra_body", "")
    turn["rounds"] = [_round_from_1(round) for round in turn.get("rounds", [])]
    # Version 1 never sent a question or a reply that broke off, and the digests of its later turns
    # rest on that. Nor does it say whether such a question could be sent at all.
    turn["withheld"] = turn.get("status") in ("interrupted", "failed")
    turn["replay_failed"] = _replay_failed_in_1(turn)
    return turn


def _replay_failed_in_1(turn: Json) -> bool:
    if turn.get("status") == "interrupted":
        return any(round.get("replayed") for round in turn["rounds"][-1:])
    return bool(turn.get("error", "").startswith("Not replayed: "))


def _variables_from_1(names: list[str], attached: str) -> list[Json]:
    """Version 1 joined the summaries with blank lines. Joined again, these give the same text."""
    variables = []
    for name, following in itertools.pairwise(names):
        boundary = re.search(f"\n\n(?={re.escape(following)}: )", attached)
        if boundary is None:
            raise ValueError("a variable has no summary")
        variables.append({"type": "variable", "name": name, "text": attached[: boundary.start()]})
        attached = attached[boundary.end() :]
    if names:
        variables.append({"type": "variable", "name": names[-1], "text": attached})
    return variables


def _round_from_1(round: Json) -> Json:
    parts = []
    for kind in ("reasoning", "text"):
        text = round.pop(kind, "")
        if text:
            parts.append({"type": kind, "text": text})
    round["parts"] = parts + [_call_from_1(call) for call in round.pop("calls", [])]
    round.setdefault("started", 0.0)
    return round


def _call_from_1(call: Json) -> Json:
    call["type"] = "call"
    if call.get("status") == "invalid":
        call["stale_name"] = " was lost when the kernel restarted; " in call.get("content", "")
    reason = call.pop("alone", "")
    if reason:
        cause = "marked" if reason == "it is marked serial" else "shared"
        call["alone"] = {"cause": cause, "reason": reason}
    # Version 1 saved the arguments twice. The second copy differed only in its parameters' names.
    arguments = call.pop("arguments", {})
    if arguments:
        written = json.loads(call.get("written", "{}"))
        stand_ins = [name for name in written if name not in arguments]
        real_names = [name for name in arguments if name not in written]
        call["real_names"] = dict(zip(stand_ins, real_names, strict=False)) or None
    return call


_STEPS = [_turn_from_1]
