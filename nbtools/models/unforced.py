"""What takes the place of a forced choice, on a server that refuses one.

Structured output is asked for in the protocol's JSON schema mode, where that can be used. The text
that comes back is read as a call to the answer's tool, so the rest of the turn is as usual. In any
other case the model is told in words to call.
"""

import re
from dataclasses import dataclass

from nbtools.errors import RequestError
from nbtools.protocols.base import Protocol, Quirks, choice_in_schema_mode, demand, names_tool
from nbtools.protocols.strict import InexpressibleError
from nbtools.record import Round, Setup

_CAUSE = "The server refuses a forced choice"
_THE_MODE = re.compile(r"response_format|json_schema|text\.format|output_config|structured output")
_THIS_REQUEST = re.compile(r"invalid schema|format\.schema|too (complex|large|many)|combined|tool")


@dataclass(frozen=True)
class StandIn:
    """What a request holds in place of its forced choice."""

    choice: str
    instruction: str
    note: str
    schema_mode: bool = False


def stand_in(setup: Setup, round: Round, protocol: Protocol, quirks: Quirks) -> StandIn:
    """The surest way that is left to get the call that the round asks for."""
    if not setup.answer_tool or round.choice not in ("required", setup.answer_tool):
        return in_words(round)
    obstacle = _obstacle(setup, round, protocol, quirks)
    if obstacle:
        return in_words(round, obstacle)
    note = f"{_CAUSE}, so the answer was asked for in JSON schema mode."
    return StandIn(choice_in_schema_mode(round.choice), round.instruction, note, schema_mode=True)


def in_words(round: Round, obstacle: str = "") -> StandIn:
    """An instruction to call. `obstacle` says why schema mode would not do."""
    instruction = round.instruction
    if demand(round.choice) not in instruction:
        instruction = f"{instruction} {demand(round.choice)}".lstrip()
    note = f"{_CAUSE}, so the model was told to call instead. {obstacle}".rstrip()
    return StandIn("auto", instruction, note)


def lacks_schema_mode(error: RequestError) -> bool:
    """Whether the server refuses the mode itself, and not just this schema or these tools."""
    said = error.message.lower()
    return bool(_THE_MODE.search(said)) and not _THIS_REQUEST.search(said)


def _obstacle(setup: Setup, round: Round, protocol: Protocol, quirks: Quirks) -> str:
    if "no_schema_mode" in quirks:
        return "It has no JSON schema mode."
    if demand(round.choice) in round.instruction:
        return "The last reply was not the answer."
    if "schema_mode_blocks_calls" in quirks and not names_tool(round.choice):
        return "Its JSON schema mode would rule out the other tools."
    try:
        protocol.schema_mode(setup.answer)
    except InexpressibleError as shape:
        return f"Its JSON schema mode cannot express {shape}."
    return ""
