"""Turns to the messages of a request.

Invariants, on every protocol:
- each call has one result, a unique id, a legal name and arguments that are a JSON object;
- each earlier turn ends with an assistant message;
- native parts go only to their origin, and bound reasoning only after the prefix that it saw;
- what is encoded stays as it is, so the prefix is byte-stable and each message is encoded once.
"""

import re
from collections.abc import Container, Sequence
from dataclasses import dataclass
from hashlib import blake2b

from nbtools.protocols import jsontext
from nbtools.protocols.base import Protocol, Quirks, Result, Use
NOT_STARTED = ""
from nbtools.record import Call, Definition, Json, Round, Turn
from nbtools.util.text import fingerprint

_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_NINE = re.compile(r"[A-Za-z0-9]{9}")
_ILLEGAL_IN_NAME = re.compile(r"[^A-Za-z0-9_-]")


@dataclass(frozen=True)
class Target:
    """All that decides how a history is written."""

    protocol: Protocol
    origin: str = ""
    quirks: Quirks = frozenset()
    system: str = ""
    tools: tuple[Definition, ...] = ()


class Transcript:
    """A history that only grows, as JSON fragments. Requests share `parts` and never copy it."""

    def __init__(
        self, target: Target, spoiled: Container[Round] = (), reuse: Sequence[bytes] = ()
    ) -> None:
        self.target = target
        self.parts: list[bytes] = []
        self.has_native = False
        self._spoiled = spoiled
        self._reuse = {part: part for part in reuse}
        self._turns: list[Turn] = []
        self._taken = 0
        self._last: Round | None = None
        self._unanswered: list[tuple[str, Call]] = []
        self._ids: set[str] = set()
        self._hash = blake2b(digest_size=12)
        if target.protocol.binds_reasoning:
            tools = [target.protocol.tool(tool) for tool in target.tools]
            self._hash.update(jsontext.write([target.system, tools]))
        self._append(_fragment(target.protocol.opening(target.system)))

    def leads_to(self, turns: list[Turn]) -> bool:
        return turns[: len(self._turns)] == self._turns

    def follow(self, turns: list[Turn], until: Round | None = None) -> None:
        """Encode what is new in `turns`: up to the round `until`, or to their very end."""
        for index in range(max(len(self._turns) - 1, 0), len(turns)):
            turn = turns[index]
            if index == len(self._turns):
                self._close()
                self._turns.append(turn)
                self._taken, self._last = 0, None
            for round in turn.rounds[self._taken :]:
                if round is until:
                    break
                if round.kept:
                    self._add(round)
                self._taken += 1
        if until is None:
            self._close()
        self._reuse = {}

    def tail(self, instruction: str) -> bytes:
        """What the next request adds: the question or the results, and any instruction."""
        question = self._turns[-1].prompt if self._last is None else ""
        text = "\n\n".join(filter(None, [question, instruction]))
        results = [self._result(id, call) for id, call in self._unanswered]
        return _fragment(self.target.protocol.user(results, text, self.target.quirks))

    def prefix(self, tail: bytes) -> str:
        if not self.target.protocol.binds_reasoning:
            return ""
        digest = self._hash.copy()
        digest.update(tail)
        return digest.hexdigest()

    def _add(self, round: Round) -> None:
        target = self.target
        tail = self.tail(round.instruction)
        whole = round.stop != "truncated"
        own = round.origin == target.origin
        trusted = (
            own
            and whole
            and "no_reasoning_back" not in target.quirks
            and round not in self._spoiled
            and round.prefix == self.prefix(tail)
        )
        calls = round.calls if whole else []
        uses = [self._use(call, own, trusted) for call in calls]
        native = round.native if trusted else None
        self.has_native |= bool(native) or any(use.native for use in uses)
        text = round.text if uses or round.text.strip() else "[No reply.]"
        self._append(tail)
        self._append(_fragment(target.protocol.assistant(text, uses, native, target.quirks)))
        self._unanswered = [(use.id, call) for use, call in zip(uses, calls, strict=True)]
        self._last = round

    def _close(self) -> None:
        """Give a turn that ended on results a last word, so that a question can follow it."""
        if self._unanswered:
            turn, target = self._turns[-1], self.target
            text = "[Done.]" if turn.ended_well else f"[No answer: the turn was {turn.status}.]"
            self._append(self.tail(""))
            self._append(_fragment(target.protocol.assistant(text, [], None, target.quirks)))
            self._unanswered = []

    def _use(self, call: Call, own: bool, trusted: bool) -> Use:
        id = call.id
        if "nine_character_ids" in self.target.quirks:
            legal = bool(_NINE.fullmatch(id))
        else:
            # A Chat Completions server may depend on its own odd ids, such as "functions.f:0".
            odd = own and self.target.protocol.name == "chat"
            legal = bool(id and (odd or _PORTABLE_ID.fullmatch(id)))
        while not legal or id in self._ids:
            id, legal = fingerprint(id, str(len(self._ids)))[:9], True
        self._ids.add(id)
        name = _ILLEGAL_IN_NAME.sub("_", call.written_name)[:64] or "unnamed"
        arguments = "{}" if call.problem else call.written
        return Use(id, name, arguments, call.native if trusted else None)

    def _result(self, id: str, call: Call) -> Result:
        text, images = call.content or NOT_STARTED, call.images
        if images and "no_images" in self.target.quirks:
            text, images = f"{text}\n[The user can see the image; you cannot.]", []
        return Result(id, text, call.status != "ok", images)

    def _append(self, part: bytes) -> None:
        if part:
            self.parts.append(self._reuse.get(part, part))
            if self.target.protocol.binds_reasoning:
                self._hash.update(part)


def _fragment(messages: list[Json]) -> bytes:
    return jsontext.write(messages)[1:-1]


def export(target: Target, turns: list[Turn]) -> list[Json]:
    transcript = Transcript(target)
    transcript.follow(turns)
    return list(jsontext.parse(f"[{b','.join(transcript.parts).decode()}]"))
