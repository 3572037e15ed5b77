"""Turns to the messages of a request.

Invariants, on every protocol:
- each call has one result, a unique id, a legal name and arguments that are a JSON object;
- each earlier turn ends with an assistant message, which says so if the turn broke off;
- each image and PDF is sent once, where it came, or else words stand there and say so;
- native parts go only to their origin, and bound reasoning only after the prefix that it saw;
- each web search has its result, or else is left out (see `search_history`);
- what is encoded stays as it is, so the prefix is byte-stable and each message is encoded once.

The turns are the only history that a chat keeps. A `Transcript` is a cache of their encoding for
one `Target`, and can always be thrown away and built again to the same bytes.

Each kept round adds two fragments of JSON: what its request added, and its reply. What a request
adds (the question or the latest results, and any instruction) is called the tail. The newest tail
stays out of the transcript until its reply has come, since a retry may change the instruction.

A round that got no whole reply is written when its turn is closed: the tail, and then any text that
had come. Its reasoning and its half-written calls are left out, since no server takes those back.
"""

import json
import re
from collections.abc import Container, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import NamedTuple

from nbtools import keys
from nbtools.protocols import attachments, jsontext, search_history
from nbtools.protocols.attachments import Piece, Place
from nbtools.protocols.base import Protocol, Quirks, Result, Use
from nbtools.protocols.shortened import WHOLE, Shortened
from nbtools.record import Attachment, Call, Definition, Image, Json, Round, Turn
from nbtools.util.text import fingerprint

# The ids and the names that every protocol accepts.
_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_NINE_CHARACTER_ID = re.compile(r"[A-Za-z0-9]{9}")
_ILLEGAL_IN_NAME = re.compile(r"[^A-Za-z0-9_-]")
_MAX_NAME = 64

# Servers refuse an empty reply and an empty result, so these stand in.
_NO_REPLY = "[No reply.]"
_NO_RESULT = "[No result.]"


@dataclass(frozen=True)
class Target:
    """All that decides how a history is written."""

    protocol: Protocol
    origin: str = ""
    """The server and the model that will read it, as in `Round.origin`."""
    quirks: Quirks = frozenset()
    system: str = ""
    tools: tuple[Definition, ...] = ()
    """They matter only where the protocol binds reasoning to them."""
    left_out: frozenset[Place] = frozenset()
    """The images and PDFs that go as words, besides those that the quirks rule out."""
    shortened: Shortened = WHOLE
    """What is left out so that the history fits the context."""


class _Unanswered(NamedTuple):
    """A call whose result is not in the transcript yet, and the id under which it was written."""

    id: str
    call: Call


class Transcript:
    """A history that only grows, as JSON fragments. Requests share `parts` and never copy it.

    Args:
        spoiled: The rounds whose reasoning the server would not take back.
        reuse: The parts of an earlier transcript. Equal ones are shared, to save memory.
    """

    def __init__(
        self, target: Target, spoiled: Container[Round] = (), reuse: Sequence[bytes] = ()
    ) -> None:
        self.target = target
        self.parts: list[bytes] = []
        """Each is one or more messages, with commas between them and no brackets around."""
        self.has_native = False
        """Whether it holds anything that only the target's server understands."""

        self._spoiled = spoiled
        self._reuse = {part: part for part in reuse}
        self._turns: list[Turn] = []
        self._rounds_seen = 0
        """How many rounds of the latest turn have been encoded or passed over."""
        self._question_written = False
        self._is_open = False
        """Whether the latest turn has yet to be closed."""
        self._unanswered: list[_Unanswered] = []
        self._open_searches: list[Json] = []
        """The last reply's searches whose results are due at the start of the next."""
        self._pause_lost = False
        """Whether the last reply paused in a search, and went without its blocks."""
        self._ids: set[str] = set()
        self._last_tail = b""

        protocol = target.protocol
        self._hash = blake2b(digest_size=12)
        if protocol.binds_reasoning:
            tools = [protocol.tool(tool) for tool in target.tools]
            self._hash.update(jsontext.write([target.system, tools]))
        self._append(_fragment(protocol.opening(target.system)))

    def leads_to(self, turns: list[Turn]) -> bool:
        """Whether `turns` starts with the turns that are encoded here, so `follow` can go on."""
        start = self.target.shortened.start
        return turns[start : start + len(self._turns)] == self._turns

    def follow(self, turns: list[Turn], until: Round | None = None) -> None:
        """Encode what is new in `turns`: up to the round `until`, or to their very end."""
        turns = turns[self.target.shortened.start :]
        known = len(self._turns)
        if 0 < known <= len(turns):
            self._add_new_rounds(turns[known - 1], until)
        for turn in turns[known:]:
            self._close_turn()
            self._open_turn(turn)
            self._add_new_rounds(turn, until)
        if until is None:
            self._close_turn()
        self._reuse = {}

    def tail(self, instruction: str) -> bytes:
        """What the next request adds: the question or the results, and any instruction."""
        if self._pause_lost:
            instruction = instruction or search_history.GO_ON
        paragraphs = [instruction]
        attached: list[Piece] = []
        if not self._question_written:
            paragraphs.insert(0, self._prompt())
            attached = self._attached(self._turns[-1])
        words = [piece for piece in attached if isinstance(piece, str)]
        if len(words) == len(attached):
            # A server that takes only text may take it only as one string.
            paragraphs[1:1] = words
            attached = []
        text = "\n\n".join(filter(None, paragraphs))
        results = [self._result(id, call) for id, call in self._unanswered]
        tail = _fragment(self._user_messages(results, text, attached))
        # The request that was sent and the history then share one copy of a large file.
        if tail != self._last_tail:
            self._last_tail = tail
        return self._last_tail

    def _prompt(self) -> str:
        shortened = self.target.shortened
        prompt = shortened.prompt(self._turns[-1])
        if shortened.preface and len(self._turns) == 1:
            return f"{shortened.preface}\n\n{prompt}"
        return prompt

    def _user_messages(self, results: list[Result], text: str, attached: list[Piece]) -> list[Json]:
        protocol, quirks = self.target.protocol, self.target.quirks
        if not (text and self._open_searches):
            return protocol.user(results, text, attached, quirks)
        # Only results may come between a search and its own result, so it is closed first.
        return [
            *protocol.user(results, "", [], quirks),
            *protocol.assistant("", [], search_history.closing(self._open_searches), quirks),
            *protocol.user([], text, attached, quirks),
        ]

    def prefix(self, tail: bytes) -> str:
        """A digest of all that a request with this tail holds, if the protocol needs one."""
        if not self.target.protocol.binds_reasoning:
            return ""
        digest = self._hash.copy()
        digest.update(tail)
        return digest.hexdigest()

    def _open_turn(self, turn: Turn) -> None:
        """The question is written later, with the first reply that follows it."""
        self._turns.append(turn)
        self._is_open = True
        self._rounds_seen = 0
        self._question_written = False

    def _close_turn(self) -> None:
        """Give a turn that broke off or ended on results a last word, for a question to follow."""
        if not self._is_open:
            return
        self._is_open = False
        turn = self._turns[-1]
        broken = turn.broken_round
        if broken:
            self._append_tail(self.tail(broken.instruction), broken.instruction)
            self._append_reply(last_word(turn, broken.text), [], None)
        elif self._unanswered or self._open_searches:
            self._append(self.tail(""))
            self._append_reply(last_word(turn), [], None)
        self._unanswered = []
        self._pause_lost = False

    def _add_new_rounds(self, turn: Turn, until: Round | None) -> None:
        for round in turn.rounds[self._rounds_seen :]:
            if round is until:
                return
            if round.kept:
                self._add_round(round)
            self._rounds_seen += 1

    def _add_round(self, round: Round) -> None:
        tail = self.tail(round.instruction)
        with_native = self._takes_native(round, tail)
        native = round.native if with_native else None
        if native:
            self.has_native = True

        uses = []
        self._unanswered = []
        # The calls of a reply that was cut off never ran, and may be incomplete.
        if round.stop != "truncated":
            for call in round.own_calls:
                use = self._use(call, round, with_native)
                uses.append(use)
                self._unanswered.append(_Unanswered(use.id, call))

        text = round.text
        blocks_lost = bool(round.native) and not native
        if blocks_lost or round.origin != self.target.origin:
            text = search_history.with_sources(round, self._turns[-1])
        if not uses and not text.strip():
            text = _NO_REPLY
        self._append_tail(tail, round.instruction)
        self._append_reply(text, uses, native)
        self._question_written = True
        self._pause_lost = (
            round.stop == "pause" and blocks_lost and search_history.has_search(round)
        )

    def _takes_native(self, round: Round, tail: bytes) -> bool:
        """Whether the target will accept this round's reasoning and vendor fields."""
        return (
            round.origin == self.target.origin
            and round.stop != "truncated"
            and "no_reasoning_back" not in self.target.quirks
            and round not in self._spoiled
            and round.prefix == self.prefix(tail)
        )

    def _use(self, call: Call, round: Round, with_native: bool) -> Use:
        """The call as it can be sent. Its result tells the model what was wrong with it."""
        id = self._unique_id(call.id, round)
        name = _ILLEGAL_IN_NAME.sub("_", call.written_name)[:_MAX_NAME] or "unnamed"
        arguments = "{}" if call.problem else call.written
        if with_native and call.native:
            self.has_native = True
            return Use(id, name, arguments, call.native)
        return Use(id, name, arguments, None)

    def _unique_id(self, id: str, round: Round) -> str:
        """The call's own id if it will do, or else one that is the same on every encoding."""
        if not self._is_legal_id(id, round):
            id = self._derived_id(id)
        while id in self._ids:
            id = self._derived_id(id)
        self._ids.add(id)
        return id

    def _is_legal_id(self, id: str, round: Round) -> bool:
        target = self.target
        if "nine_character_ids" in target.quirks:
            return bool(_NINE_CHARACTER_ID.fullmatch(id))
        if target.protocol.keeps_own_ids and round.origin == target.origin:
            return bool(id)
        return bool(_PORTABLE_ID.fullmatch(id))

    def _derived_id(self, id: str) -> str:
        """Nine hexadecimal digits, which every server accepts."""
        return fingerprint(id, str(len(self._ids)))[:9]

    def _result(self, id: str, call: Call) -> Result:
        shortened = self.target.shortened
        text = shortened.content(call) or _NO_RESULT
        failed = call.status != "ok"
        if call in shortened.stubs:
            return Result(id, text, failed, [])
        sent = []
        for index, part in enumerate(call.attachments):
            if self._takes(part, (call, index)):
                sent.append(part)
            elif not isinstance(part, Image):
                text += f"\n{attachments.in_words(part)}"
        images_sent = sum(isinstance(part, Image) for part in sent)
        if images_sent < len(call.images):
            text += f"\n{attachments.unseen_images(len(call.images), images_sent)}"
        return Result(id, text, failed, sent)

    def _attached(self, turn: Turn) -> list[Piece]:
        pieces = []
        for index, part in enumerate(self.target.shortened.attachments(turn)):
            pieces += attachments.pieces(part, self._takes(part, (turn, index)))
        return pieces

    def _takes(self, part: Attachment, place: Place) -> bool:
        quirk = "no_images" if isinstance(part, Image) else "no_pdfs"
        return quirk not in self.target.quirks and place not in self.target.left_out

    def _append_tail(self, tail: bytes, instruction: str) -> None:
        self._append(tail)
        if instruction:
            self._open_searches = []

    def _append_reply(self, text: str, uses: list[Use], native: list[Json] | None) -> None:
        if self._open_searches and not native:
            native = [{"type": "text", "text": text}]
        if native:
            native = search_history.paired(self._open_searches, native)
            self._open_searches = search_history.left_open(native)
        messages = self.target.protocol.assistant(text, uses, native, self.target.quirks)
        self._append(_fragment(messages))

    def _append(self, part: bytes) -> None:
        if not part:
            return
        self.parts.append(self._reuse.get(part, part))
        if self.target.protocol.binds_reasoning:
            self._hash.update(part)


def last_word(turn: Turn, partial_answer: str = "") -> str:
    if turn.ended_well:
        return "[Done.]"
    if partial_answer.strip():
        return f"{partial_answer}\n\n[The answer broke off here: the turn was {turn.status}.]"
    return f"[No answer: the turn was {turn.status}.]"


def _fragment(messages: list[Json]) -> bytes:
    """Messages as JSON without the brackets of their list, and with any key hidden."""
    return keys.hide_bytes(jsontext.write(messages)[1:-1])


def export(
    protocol: Protocol, origin: str, system: str, tools: Sequence[Definition], turns: list[Turn]
) -> Json:
    """The system prompt, the tools and the history, as the fields of a request to `origin`."""
    transcript = Transcript(Target(protocol, origin, system=system, tools=tuple(tools)))
    transcript.follow(turns)
    messages = b",".join(transcript.parts).decode()

    fields: Json = {}
    # A protocol that has no message for the system prompt takes it as a field.
    if system and not protocol.opening(system):
        fields["system"] = keys.hide(system)
    if tools:
        fields["tools"] = [protocol.tool(tool) for tool in tools]
    # Arguments may be nested to the limit of our own parser, and here they lie deeper still.
    fields[protocol.history_key] = json.loads(f"[{messages}]")
    return fields
