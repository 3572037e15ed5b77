"""Whatever happens in a chat, each request holds the history's invariants.

A generated chat is played against strict servers, which sign their reasoning and bind it to the
request. Between turns the server, the protocol, the quirks, the tools and the system prompt may
change, earlier turns may be dropped, and the history may be shortened.
"""

import base64
import json
import re
from dataclasses import replace
from typing import get_args

from hypothesis import given, settings
from hypothesis import strategies as st
from sample_files import image, pdf
from strict_server import StrictServer

from nbtools.protocols import PROTOCOLS, jsontext, shortened
from nbtools.protocols.attachments import held_in
from nbtools.protocols.base import Quirk
from nbtools.protocols.history import Target, Transcript
from nbtools.record import (
    Call,
    Definition,
    Document,
    Image,
    Reasoning,
    Round,
    Setup,
    Shortening,
    Text,
    Turn,
)
from nbtools.testing import Reply, call, search

TOOLS = (Definition("echo", "", {"type": "object"}), Definition("web_search", "", {}, True))
PAGE = {"https://a.test/": "A"}
SEARCHES = [search("q", PAGE), search("q", error="unavailable"), search("q", PAGE, pending=True)]
PLAN = re.compile(rb"plan of (\w+ \w+)")
IMAGE = Image("image/png", base64.b64encode(image()).decode())
PDF = Document("a.pdf", "application/pdf", base64.b64encode(pdf("Words")).decode())
NOTES = Document("a.txt", "text/plain", text="Notes")


def one_of(*values):
    return st.sampled_from(values)


calls = st.fixed_dictionaries(
    {
        "written_name": one_of("echo", "天气 ?", "x" * 200, ""),
        "arguments": one_of("{}", '{"text": "北京"}', "{", "[1]"),
        # None keeps the server's own id.
        "id": one_of(None, "", "same", "functions.echo:0", "abcdefghi"),
        "status": one_of("ok", "error", "skipped"),
        "content": one_of("result", "", "long " * 100),
        "images": one_of([], [IMAGE], [IMAGE, IMAGE]),
        "documents": one_of([], [], [PDF]),
    }
)
rounds = st.fixed_dictionaries(
    {
        "instruction": one_of("", "Answer now."),
        "text": one_of("Hi.", "", "\n"),
        "reasons": st.booleans(),
        "calls": st.lists(calls, max_size=3),
        "searches": st.lists(one_of(*SEARCHES), max_size=2),
        "stop": one_of(None, None, None, None, "length", "refusal", "pause", "failed"),
    }
)
places = st.fixed_dictionaries(
    {
        "host": one_of("a", "b"),
        "protocol": one_of(*PROTOCOLS),
        "quirks": st.frozensets(one_of(*get_args(Quirk)), max_size=4),
        "system": one_of("", "S"),
        "tools": one_of(TOOLS, TOOLS, TOOLS[:1]),
    }
)
shortenings = st.builds(
    Shortening,
    dropped_turns=one_of(0, 0, 1, 9),
    stubbed_calls=one_of(0, 1, 9),
    stubbed_questions=one_of(0, 1, 9),
    cut_to=one_of(None, 0, 250),
)
turns = st.fixed_dictionaries(
    {
        "shortening": st.none() | shortenings,
        "place": one_of(0, 0, 0, 1),
        "attached": st.lists(one_of(IMAGE, PDF, NOTES), max_size=3),
        "leave_out": one_of(0, 0, 1, 3),
        "forget_the_first": one_of(False, False, False, True),
        "rounds": st.lists(rounds, max_size=3),
        "status": one_of("done", "limit", "interrupted", "failed"),
        "withheld": one_of(False, False, False, True),
    }
)


def entries(request):
    """The history as (role, id, text), alike on every protocol."""
    for message in request.get("messages") or request["input"]:
        kind, content = message.get("type"), message.get("content")
        if kind == "function_call":
            yield "call", message["call_id"], ""
        elif kind == "function_call_output":
            yield "result", message["call_id"], message["output"]
        elif message.get("role") == "tool":
            yield "result", message["tool_call_id"], content
        elif kind not in ("reasoning", "web_search_call"):
            blocks = content if isinstance(content, list) else [{"type": "text", "text": content}]
            for block in blocks:
                if block["type"] == "tool_use":
                    yield "call", block["id"], ""
                elif block["type"] == "tool_result":
                    yield "result", block["tool_use_id"], block["content"]
                else:
                    yield message["role"], "", block.get("text") or ""
            for use in message.get("tool_calls", ()):
                yield "call", use["id"], ""


def broke_off(turn):
    """Whether a reply was still due, and the model is to be told that it never came whole."""
    last_stop = turn.rounds[-1].stop if turn.rounds else None
    unfinished = turn.status in ("interrupted", "failed") and last_stop in (None, "pause")
    return unfinished and not turn.withheld


def check_invariants(raw, target, chat):
    """What the strict server does not check by itself."""
    chat = chat[target.shortened.start :]
    if target.shortened.preface:
        preface = jsontext.write(f"{target.shortened.preface}\n\n")[1:-1]
        assert raw.count(preface) == 1
        raw = raw.replace(preface, b"")
    history = list(entries(json.loads(raw)))
    kept = [round for turn in chat for round in turn.rounds if round.kept]
    made = [call for round in kept if round.stop != "truncated" for call in round.own_calls]
    ids = [id for role, id, _ in history if role == "call"]
    assert len(set(ids)) == len(made)
    assert [id for role, id, text in history if role == "result" and text] == ids
    if "nine_character_ids" in target.quirks:
        assert all(re.fullmatch("[A-Za-z0-9]{9}", id) for id in ids)

    asked = [at for at, (_, _, text) in enumerate(history) if str(text).startswith("Question")]
    seen = [turn for turn in chat[:-1] if broke_off(turn) or any(r.kept for r in turn.rounds)]
    assert seen == [turn for turn in chat[:-1] if turn.digest]
    assert [history[at][2].split("\n")[0] for at in asked] == [
        t.question for t in (*seen, chat[-1])
    ]
    for turn, following in zip(seen, asked[1:], strict=True):
        role, _, last_word = history[following - 1]
        assert role == "assistant"
        if broke_off(turn):
            assert last_word.endswith(f"the turn was {turn.status}.]")
        partial = [round.text for round in turn.rounds if round.stop is None]
        assert last_word.startswith("Half") == (broke_off(turn) and partial == ["Half Hi."])
    assert b"half a plan" not in raw

    assert set(PLAN.findall(raw)) <= {target.origin.encode()}
    if "no_reasoning_back" in target.quirks:
        assert not PLAN.search(raw)
    if "no_images" in target.quirks:
        assert b"image/png" not in raw
    check_attachments(raw, target, [*seen, chat[-1]], made)


def check_attachments(raw, target, asked, made):
    """Each file is there once, as itself or in words."""
    sent = {IMAGE: 0, PDF: 0}
    in_words = {IMAGE: 0, PDF: 0, NOTES: 0}
    stubbed = 0
    for owner in (*asked, *made):
        if owner in target.shortened.stubs:
            stubbed += sum(part is not NOTES for part in owner.attachments)
            continue
        for index, part in enumerate(owner.attachments):
            quirk = "no_images" if part is IMAGE else "no_pdfs"
            if part is NOTES or quirk in target.quirks or (owner, index) in target.left_out:
                in_words[part] += 1
            else:
                sent[part] += 1
    assert {part: raw.count(part.data.encode()) for part in sent} == sent
    assert raw.count(b"[Page 1]\\nWords") == in_words[PDF]
    assert raw.count(b"[File a.txt]\\nNotes") == in_words[NOTES]
    assert (b"The user can see" in raw) == bool(in_words[IMAGE])
    unsent = in_words[IMAGE] + in_words[PDF] + stubbed
    assert len(list(held_in(asked))) == sum(sent.values()) + unsent


def scripted(script, target):
    origin = target.origin
    searches = script["searches"] if target.tools == TOOLS else []
    return Reply(
        script["text"],
        [call("echo", wanted["arguments"]) for wanted in script["calls"]],
        reasoning=f"plan of {origin}" if script["reasons"] else "",
        stop=None if script["stop"] == "failed" else script["stop"],
        searches=searches,
        cites={"Hi.": "https://a.test/"} if searches and script["text"] == "Hi." else {},
    )


def with_results(parts, script):
    outcomes = iter(script["calls"])
    for part in parts:
        if isinstance(part, Call) and not part.by_provider:
            outcome = next(outcomes)
            id = part.id if outcome["id"] is None else outcome["id"]
            fields = {
                name: outcome[name] for name in ("written_name", "status", "content", "images")
            }
            fields["documents"] = outcome["documents"]
            if outcome["status"] != "ok":
                # Only a call that succeeded has files.
                fields |= {"images": [], "documents": []}
            part = replace(part, id=id, **fields)
        yield part


def play(script, server, transcript, chat):
    """Send the request of the last round, check it, and fill in its reply."""
    target = transcript.target
    # The recorder fills in a round where it stands. This list stands in for it.
    rounds = chat[-1].rounds

    before = list(transcript.parts)
    transcript.follow(chat, until=rounds[-1])
    assert transcript.parts[: len(before)] == before
    tail = transcript.tail(script["instruction"])

    at_once = Transcript(target)
    at_once.follow(chat, until=rounds[-1])
    assert at_once.parts == transcript.parts
    assert at_once.tail(script["instruction"]) == tail
    assert at_once.prefix(tail) == transcript.prefix(tail)

    setup = Setup(target.system, target.tools)
    head = target.protocol.head("m", setup, "auto", False, target.quirks, {})
    raw = head + b",".join(filter(None, [*transcript.parts, tail])) + b"]}"
    check_invariants(raw, target, chat)
    body = server.answer(target.protocol.name, raw, scripted(script, target))
    if script["stop"] == "failed":
        partial = [Reasoning("half a plan"), Text(script["text"].replace("Hi.", "Half Hi."))]
        rounds[-1] = replace(rounds[-1], parts=partial, origin=target.origin)
        return

    draft = target.protocol.draft({tool.name for tool in target.tools})
    draft.resume(rounds[-2].native if len(rounds) > 1 else None)
    draft.feed_body(json.dumps(body))
    reply = draft.finish()
    rounds[-1] = replace(
        rounds[-1],
        parts=list(with_results(reply.parts, script)),
        stop=reply.stop,
        native=reply.native,
        origin=target.origin,
        prefix=transcript.prefix(tail),
    )


def goes_on(round):
    """Whether the loop could send another request after this round."""
    return round.stop == "pause" or (round.stop == "end" and round.own_calls)


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(st.tuples(places, places), st.lists(turns, min_size=2, max_size=5))
def test_any_chat_gives_requests_that_hold_the_invariants(places, scripts):
    servers = {"a": StrictServer(), "b": StrictServer()}
    chat = []
    transcript = None
    for number, script in enumerate(scripts):
        if script["forget_the_first"]:
            del chat[:1]
        ending = {"status": script["status"], "withheld": script["withheld"]}
        chat.append(Turn([Text(f"Question {number}"), *script["attached"]], rounds=[], **ending))

        place = places[script["place"]]
        origin = f"{place['host']} {place['protocol']}"
        oldest = list(held_in(chat))[: script["leave_out"]]
        left_out = frozenset(held.place for held in oldest)
        target = Target(
            PROTOCOLS[place["protocol"]],
            origin,
            place["quirks"],
            place["system"],
            place["tools"],
            left_out,
        )
        shortening = script["shortening"]
        for round_script in script["rounds"]:
            instruction = round_script["instruction"]
            chat[-1].rounds.append(Round(instruction=instruction, shortening=shortening))
            target = replace(target, shortened=shortened.apply(chat, shortening))
            if transcript is None or transcript.target != target or not transcript.leads_to(chat):
                transcript = Transcript(target)
            play(round_script, servers[place["host"]], transcript, chat)
            if not goes_on(chat[-1].rounds[-1]):
                break
