"""Replies as servers write them, and a way to decode them with no transport."""

import json
from pathlib import Path

from nbtools.protocols import PROTOCOLS
from nbtools.record import Call, Round

OFFERED = {"get_weather", "get_time"}
# What the transport reports as a reply that cannot be read.
MALFORMED = (ValueError, TypeError, AttributeError, LookupError, RecursionError)


def rows(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


QUIRKS = rows(Path(__file__).parents[1] / "fixtures" / "quirks.jsonl")


def server_sent_events(body):
    """The data and the name of each event in a body."""
    for block in body.replace("\r\n", "\n").split("\n\n"):
        name, data = "message", []
        for line in block.split("\n"):
            field, _, value = line.partition(":")
            if field == "event":
                name = value.strip()
            elif field == "data":
                data.append(value.removeprefix(" "))
        if data:
            yield "\n".join(data), name


def fed(protocol, events):
    """A draft that has taken these events. One that is text goes as it is."""
    draft = PROTOCOLS[protocol].draft(OFFERED)
    for event in events:
        draft.feed(event if isinstance(event, str) else json.dumps(event), "message")
    return draft


def streamed(protocol, *events):
    return fed(protocol, events).finish()


def whole(protocol, body):
    draft = PROTOCOLS[protocol].draft(OFFERED)
    draft.feed_body(json.dumps(body))
    return draft.finish()


def decoded(protocol, body):
    """The reply in an HTTP body of either kind."""
    draft = PROTOCOLS[protocol].draft(OFFERED)
    body = body.removeprefix("\ufeff")
    if body.lstrip().startswith(("{", "[")):
        draft.feed_body(body)
    else:
        for data, name in server_sent_events(body):
            if not draft.over:
                draft.feed(data, name)
    return draft.finish()


def as_round(reply, **fields):
    return Round(parts=reply.parts, stop=reply.stop, native=reply.native, **fields)


def runnable(reply):
    """The name and the arguments of each call that the loop would try to run."""
    if reply.stop != "end":
        return []
    return [[call.name, call.arguments] for call in as_round(reply).calls if not call.problem]


def outline(reply):
    """The parts, in a form that compares by value."""
    return [
        ("call", part.name, part.arguments) if isinstance(part, Call) else (part.type, part.text)
        for part in reply.parts
    ]


def delta(finish=None, **fields):
    """An event of Chat Completions."""
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def fragment(arguments=None, name=None, **fields):
    """An event of Chat Completions with a piece of a call."""
    return delta(tool_calls=[fields | {"function": {"name": name, "arguments": arguments}}])


def block_start(index, **block):
    return {"type": "content_block_start", "index": index, "content_block": block}


def block_delta(index, kind, **fields):
    return {"type": "content_block_delta", "index": index, "delta": {"type": kind, **fields}}


def stopped(reason, **fields):
    return {"type": "message_delta", "delta": {"stop_reason": reason, **fields}}


def completed(*items, **fields):
    return {"type": "response.completed", "response": {"output": list(items), **fields}}
