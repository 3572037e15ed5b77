"""An opened round, as a conversation: what was new in the request, beside what came back."""

from collections.abc import Sequence
from dataclasses import dataclass

from nbtools import keys
from nbtools.protocols import shortened
from nbtools.protocols.shortened import Shortened
from nbtools.record import Call, Definition, Image, Round, Turn, Variable
from nbtools.util.text import count, one_line
from nbtools.view import attachments, news, raw, rows, shortening, streaming
from nbtools.view.pen import Pen, text


@dataclass(frozen=True)
class _Room:
    """How much of a round is shown."""

    message: int
    """Characters of a message that is shown nowhere else."""
    repeated: int
    """Characters of the model's words, which have a row or the answer's place too."""
    entry: int
    """Characters of one call, result or tool in a list."""
    entries: int


# A saved page holds every round, and the rows of its calls hold their arguments and results.
_SAVED = _Room(message=600, repeated=200, entry=100, entries=8)
# A round that streams is sent to the widget again several times a second.
_STREAMING = _Room(message=1000, repeated=1000, entry=200, entries=12)
_LIVE = _Room(message=20_000, repeated=20_000, entry=2000, entries=100)
# A saved message does not scroll, so the rows of a narrow table would fill the screen.
_SAVED_LINES = 12

_STOPS = {
    "end": "finished",
    "pause": "paused, to go on in the next round",
    "truncated": "cut off at the token limit",
    "refused": "refused",
}


def body(pen: Pen, turn: Turn, number: int) -> str:
    """What round `number` shows when it is opened."""
    return _Drawing(pen, turn, number).body()


class _Drawing:
    """One round while it is drawn."""

    def __init__(self, pen: Pen, turn: Turn, number: int) -> None:
        self._pen = pen
        self._turn = turn
        self._number = number
        self._round = turn.rounds[number - 1]
        self._previous = shortening.previous_reply(turn, self._round)
        self._in_progress = streaming.in_progress(self._round)
        self._calls_before = sum(len(round.calls) for round in turn.rounds[: number - 1])
        self._room = _SAVED
        if pen.live:
            self._room = _STREAMING if self._in_progress else _LIVE

    def body(self) -> str:
        pen = self._pen
        columns = [pen("div", "column", side) for side in (self._request(), self._reply())]
        footer = "" if self._in_progress else raw.footer(pen, self._turn, self._number)
        return pen("div", "body", "".join(columns) + footer)

    # The request

    def _request(self) -> str:
        turn, round = self._turn, self._round
        if round.purpose == "summary":
            return self._summary_request()
        earlier = news.earlier_turns(turn)
        messages = self._offer(news.previous_offer(turn, self._previous, earlier))
        left_out = shortening.left_out(round.shortening)
        messages.append(self._said("Shortened", left_out, "retry", _LIVE.message))
        if self._previous:
            messages.append(self._results(self._previous))
        else:
            if earlier:
                messages += self._loose_ends(earlier)
            messages += self._question()
        messages.append(self._said("nbtools", round.instruction, "sent", self._room.message))

        facts = [self._fate(), news.history(turn.reply_rounds.index(round) + 1, earlier)]
        choice = news.choice(round)
        if choice != "auto" and turn.setup.tools:
            facts.append(f"choice: {choice}")
        if round.schema_mode:
            facts.append(f"JSON schema mode for {turn.setup.answer_tool}")
        if turn.setup.extra_body_digest:
            facts.append("extra_body may add to this or replace it")
        if not any(messages):
            facts.append("nothing new")
        return self._pen.label(rows.dotted(*facts)) + "".join(messages)

    def _summary_request(self) -> str:
        round = self._round
        facts = rows.dotted(self._fate(), shortening.covered(round), "no tools")
        held = "As text, with long data by its two ends, after any summary so far."
        messages = [
            self._said("Earlier turns", held, "sent", self._room.message),
            self._said("nbtools", round.instruction, "sent", self._room.message),
        ]
        return self._pen.label(facts) + "".join(messages)

    def _fate(self) -> str:
        """Only a request that a server began to answer is known to have been sent."""
        round = self._round
        exchange = round.live.exchange
        if round.replayed:
            return "Replayed, so not sent"
        if self._turn.imported:
            return "Imported, not sent by nbtools"
        answered = exchange is not None and exchange.response.status is not None
        if answered or round.stop or round.first_token is not None:
            return f"Sent to {round.host}" if round.host else "Sent"
        if exchange is None and not self._in_progress and not self._turn.live.saved_version:
            return "Not sent"
        return "Request"

    def _offer(self, before: news.Offer | None) -> list[str]:
        """The system prompt and the tools, unless the request before had the same."""
        now = news.offer(self._turn, self._round)
        limit = self._room.message
        if before is None:
            return [self._said("System", now.system, "sent", limit), self._tools(now.tools, "")]
        messages = []
        if now.system != before.system:
            about = "changed" if now.system else "removed"
            messages.append(self._message("System", self._start(now.system, limit), "sent", about))
        if now.tools != before.tools:
            messages.append(self._changed_tools(before.tools, now.tools))
        return messages

    def _changed_tools(self, before: Sequence[Definition], now: Sequence[Definition]) -> str:
        fresh = [tool for tool in now if tool not in before]
        names = {tool.name for tool in now}
        gone = [tool.name for tool in before if tool.name not in names]
        facts = [f"{len(now):,} on offer"]
        if fresh:
            facts.append(f"{len(fresh):,} new or changed")
        if gone:
            facts.append(one_line(f"no longer {', '.join(gone)}", self._room.entry))
        return self._tools(fresh, rows.dotted(*facts))

    def _tools(self, tools: Sequence[Definition], about: str) -> str:
        if not tools and not about:
            return ""
        entries = []
        for tool in tools[: self._room.entries]:
            parameters = ", ".join(tool.parameters.get("properties") or ())
            signature = self._entry(f"{tool.name}({parameters})")
            description = self._pen("span", "dim", self._entry(tool.description))
            entries.append(f"{signature} {description}" if tool.description else signature)
        return self._message("Tools", _listed(entries, len(tools)), "sent", about)

    def _question(self) -> list[str]:
        turn, room = self._turn, self._room
        messages = [self._said("User", turn.question, "sent", room.message)]
        variables = [part for part in turn.parts if isinstance(part, Variable)]
        if variables:
            entries = [self._start(part.text, room.message) for part in variables[: room.entries]]
            shown = self._message("Variables", _listed(entries, len(variables)), "sent")
            # A turn in format 1 had its question first.
            messages.insert(0 if turn.parts[0] is variables[0] else 1, shown)
        files = self._files()
        if files:
            entries = [self._entry(line) for line in files[: room.entries]]
            messages.append(self._message("Attached", _listed(entries, len(files)), "sent"))
        return messages

    def _files(self) -> list[str]:
        round = self._round
        # A text file has no data. It always goes as words, and `unsent` does not count it.
        position = 0
        lines = []
        for part in self._turn.attachments:
            fate = ""
            if part.data:
                if position in round.unsent or (round.blind and isinstance(part, Image)):
                    fate = "left out, with words in its place"
                position += 1
            lines.append(rows.dotted(one_line(part.name, 40), fate or part.about))
        return lines

    def _results(self, previous: Round) -> str:
        calls = previous.answered_calls
        if not calls:
            return ""
        entries = []
        first = self._calls_before - len(previous.calls) + 1
        numbers = {call: number for number, call in enumerate(previous.calls, first)}
        for call in calls[: self._room.entries]:
            carried = shortening.as_carried(call, self._round)
            entry = f"{numbers[call]}. {self._result(call, carried)}"
            files = attachments.received(call, previous, self._round)
            # Until the reply begins, it is not known which files the server will take.
            if files and (self._round.stop or self._round.first_token is not None):
                entry += self._pen("span", "dim", text(files))
            entries.append(entry)
        return self._message("Results", _listed(entries, len(calls)), "sent")

    def _loose_ends(self, earlier: list[Turn]) -> list[str]:
        changes = shortened.apply([*earlier, self._turn], self._round.shortening)
        if changes.start == len(earlier):
            return []
        calls, closing = news.loose_ends(earlier[-1])
        messages = []
        if calls:
            entries = [self._result(call, changes) for call in calls[: self._room.entries]]
            listed = _listed(entries, len(calls))
            messages.append(self._message("Results", listed, "sent", "of the turn before"))
        if closing:
            words = self._start(closing, self._room.repeated)
            messages.append(self._message("nbtools", words, "sent", "closing the turn before"))
        return messages

    def _result(self, call: Call, changes: Shortened) -> str:
        content = self._entry(changes.content(call))
        if call.status != "ok":
            content = self._pen("span", "bad", content)
        return f"{text(one_line(call.written_name or call.name, 64))} → {content}"

    # The reply

    def _reply(self) -> str:
        round = self._round
        retries = [self._entry(retry) for retry in round.retries[: self._room.entries]]
        messages = []
        if retries:
            messages.append(self._message("Retried", _listed(retries, len(round.retries)), "retry"))
        messages += self._words()
        messages.append(self._calls())
        if round.stop is None and round is self._turn.rounds[-1]:
            messages.append(self._said("Error", self._turn.error, "error", self._room.message))
        facts = rows.dotted("Reply", self._ending(), *_usage(round), _wait(round))
        return self._pen.label(facts) + "".join(messages)

    def _ending(self) -> str:
        round = self._round
        if round.stop == "end" and round.own_calls:
            return f"stopped for {count(len(round.own_calls), 'call')}"
        if round.stop:
            return _STOPS[round.stop]
        if self._in_progress:
            return "waiting" if round.first_token is None else "streaming"
        if self._turn.status == "interrupted":
            return "interrupted"
        return "broke off" if round.parts else "none"

    def _words(self) -> list[str]:
        limit = self._room.repeated
        draft = streaming.draft_of(self._round)
        if draft:
            growing = {"Reasoning": "".join(draft.reasoning), "Model": "".join(draft.text)}
            return [
                self._message(role, self._end(words, limit), "got")
                for role, words in growing.items()
                if words
            ]
        round = self._round
        return [
            self._said("Reasoning", round.reasoning, "got", limit),
            self._said("Model", round.text, "got", limit),
        ]

    def _calls(self) -> str:
        calls = streaming.calls(self._round)
        if not calls:
            return ""
        entries = []
        for number, call in enumerate(calls[: self._room.entries], self._calls_before + 1):
            written = self._entry(f"{call.written_name or call.name} {call.written}")
            entries.append(f"{number}. {written}")
        return self._message("Calls", _listed(entries, len(calls)), "got")

    # Messages

    def _message(self, role: str, inner: str, side: str, about: str = "") -> str:
        """`inner` is HTML already. `side` is the class that gives the message its colour."""
        heading = f"<b>{role}</b>"
        if about:
            heading += self._pen("span", "dim", text(f" · {about}"))
        return self._pen("div", f"message {side}", f"{heading}\n{inner}")

    def _said(self, role: str, words: str, side: str, limit: int) -> str:
        if not words.strip():
            return ""
        return self._message(role, self._start(words, limit), side)

    def _entry(self, words: str) -> str:
        if self._room is _LIVE:
            return self._start(words, self._room.entry)
        return text(one_line(words, self._room.entry))

    def _start(self, words: str, limit: int) -> str:
        """The start of a text. The cut is worded unlike those that a model is told of."""
        words = keys.hide(words).strip("\n")
        start = words[:limit]
        if self._room is _SAVED:
            start = "\n".join(start.split("\n")[:_SAVED_LINES])
        if start == words:
            return text(words)
        return f"{text(start)}… {self._not_shown(len(words) - len(start))}"

    def _end(self, words: str, limit: int) -> str:
        words = keys.hide(words)
        if len(words) <= limit:
            return text(words)
        return f"{self._not_shown(len(words) - limit)} …{text(words[-limit:])}"

    def _not_shown(self, characters: int) -> str:
        return self._pen("i", "dim", f"{count(characters, 'more character')} not shown")


def _listed(entries: list[str], total: int) -> str:
    if total > len(entries):
        entries = [*entries, f"<i>and {total - len(entries):,} more</i>"]
    return "\n".join(entries)


def _usage(round: Round) -> list[str]:
    usage = round.usage
    if not usage.input and not usage.output:
        return []
    tokens_in = f"{usage.input:,} in"
    if usage.cached:
        tokens_in += f" ({usage.cached:,} cached)"
    tokens_out = f"{usage.output:,} out"
    if usage.reasoning:
        tokens_out += f" ({usage.reasoning:,} reasoning)"
    if usage.estimated:
        return [tokens_in, tokens_out, "estimated"]
    return [tokens_in, tokens_out]


def _wait(round: Round) -> str:
    first_token = round.first_token
    if first_token is None or round.started is None:
        return ""
    return f"first token in {rows.seconds(first_token - round.started)}"
