"""Take structured output that a model wrote as text, in schema mode or against a forced choice."""

import dataclasses
import re

from pydantic_core import from_json

from nbtools.record import Call, Definition, Reply, Round, Setup, Text

_FENCED = re.compile(r"```(?:json)?[^\S\n]*\n?(.*?)```", re.DOTALL | re.IGNORECASE)
_NOTE = "The model wrote its structured answer as text, which was read as a call."


def as_call(reply: Reply, setup: Setup, round: Round) -> Reply:
    """The reply with a call to the answer tool, if it has no call and its text is that answer.

    From there on the answer is validated, repaired and saved like any other.
    """
    expected = setup.answer_tool and round.choice in ("required", setup.answer_tool)
    has_call = any(isinstance(part, Call) and not part.by_provider for part in reply.parts)
    if not expected or reply.stop != "end" or has_call:
        return reply
    text = _after_any_search(reply)
    tool = setup.answer
    written = _arguments(text.strip(), tool) or _arguments(_only_block(text), tool)
    if not written:
        return reply
    call = Call(tool.name, written_name=tool.name, written=written)
    notes = reply.notes if round.schema_mode else [*reply.notes, _NOTE]
    return dataclasses.replace(reply, parts=[*reply.parts, call], notes=notes)


def _after_any_search(reply: Reply) -> str:
    """What a model says before its last search only announces that search."""
    pieces: list[str] = []
    for part in reply.parts:
        if isinstance(part, Call):
            pieces.clear()
        elif isinstance(part, Text):
            pieces.append(part.text)
    return "".join(pieces)


def _only_block(text: str) -> str:
    """With two blocks of code, only the model knows which is its answer."""
    blocks: list[str] = _FENCED.findall(text)
    if len(blocks) != 1:
        return ""
    return blocks[0].strip()


def _arguments(text: str, tool: Definition) -> str:
    """The text as the tool's arguments, with every digit as it was written, or nothing."""
    try:
        value = from_json(text, allow_inf_nan=False)
    except ValueError:
        return ""
    # A type that is no object, such as a list, is offered as the one field of an object.
    wrapped = list(tool.parameters.get("properties", ())) == ["value"]
    if isinstance(value, dict) and (not wrapped or "value" in value):
        return text
    if wrapped:
        return _arguments(f'{{"value":{text}}}', tool)
    return ""
