"""What takes the place of a forced choice, on a server that refuses or ignores one.

Structured output is asked for in the protocol's JSON schema mode, where that can be used. The text
that comes back is read as a call to the answer's tool, so the rest of the turn is as usual. In any
other case the model is told in words to call.
"""

import re
from dataclasses import dataclass

from nbtools.errors import RequestError
from nbtools.protocols.base import Protocol, Quirks, choice_in_schema_mode, demand, names_tool
from nbtools.protocols.strict import InexpressibleError
from nbtools.record import Setup

_CAUSE = "The server ignores or refuses a forced choice"
_THE_MODE = re.compile(
    r"response_format|json_schema|text\.format|output_config(?!\.effort)|structured output"
)
_THIS_REQUEST = re.compile(r"invalid schema|format\.schema|too (complex|large|many)|combined|tool")


@dataclass(frozen=True)
class StandIn:
    """What a request holds in place of its forced choice."""

    choice: str
    note: str
    schema_mode: bool = False


def stand_in(
    setup: Setup, choice: str, instruction: str, protocol: Protocol, quirks: Quirks
) -> StandIn:
    """The surest way that is left to get the call that `choice` asks for."""
    told = f"{_CAUSE}, so the model was told to call instead."
    if not setup.answer_tool or choice not in ("required", setup.answer_tool):
        return StandIn("auto", told)
    if demand(choice) in instruction:
        # The model is being reminded, so the mode has had its chance.
        return StandIn("auto", told)
    obstacle = _obstacle(setup, choice, protocol, quirks)
    if obstacle:
        return StandIn("auto", f"{told} {obstacle}")
    note = f"{_CAUSE}, so the answer was asked for in JSON schema mode."
    return StandIn(choice_in_schema_mode(choice), note, schema_mode=True)


def lacks_schema_mode(error: RequestError) -> bool:
    """Whether the server refuses the mode itself, and not just this schema or these tools."""
    said = error.message.lower()
    if error.status not in (400, 404, 422):
        return False
    return bool(_THE_MODE.search(said)) and not _THIS_REQUEST.search(said)


def _obstacle(setup: Setup, choice: str, protocol: Protocol, quirks: Quirks) -> str:
    if "no_schema_mode" in quirks:
        return "It refuses JSON schema mode too."
    if "schema_mode_blocks_calls" in quirks and not names_tool(choice):
        return "Its JSON schema mode would rule out the other tools."
    try:
        protocol.schema_mode(setup.answer)
    except InexpressibleError as shape:
        return f"Its JSON schema mode cannot express {shape}."
    return ""
