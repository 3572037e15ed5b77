"""The rule for overlap: a tool must write nothing, and read nothing that another tool can write.

A call that runs alone is a barrier in its own reply. If it may change a file, the environment or a
variable, `gate` makes it one across the rows of a `map` too, so that the change is over before a
reader starts. A tool that is marked parallel or has an executor is no barrier.

| A tool reads | It runs alone if an offered tool |
|---|---|
| A container, an instance, a client | can change that object |
| A global number or text | can assign it, and is no barrier |
| Files, the environment, the working directory | runs code that is not known, and is no barrier |

A chat that is offered as a tool counts as all of its own tools, at any depth.

Data is looked at once for each `Overlap`, since only the offered tools run during its life and what
they can change counts as changed already. Variables are checked again before every call.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, NamedTuple

from nbtools.record import Alone
from nbtools.running.overlap import objects, reach
from nbtools.running.overlap.gate import Gate
from nbtools.tools.binding import Bound
from nbtools.tools.tool import Tool

if TYPE_CHECKING:
    from nbtools.running.overlap.findings import Findings
    from nbtools.running.overlap.layers import Layer

Kinds = frozenset[type]

_NO_KINDS: Kinds = frozenset()
_lasting: weakref.WeakKeyDictionary[Tool, dict[Kinds, Findings]] = weakref.WeakKeyDictionary()
"""The findings that depend on no data, and so can serve later turns."""


class Verdict(NamedTuple):
    """How one call may run."""

    alone: Alone | None
    """Why it must run alone, or None if it may overlap."""
    disturbs: bool
    """It may change what an overlapping call reads, and so must keep out those of other rows."""


class _Writers:
    """The name of a tool that can write each thing, among some of the offered tools."""

    def __init__(self) -> None:
        self.by_key: dict[Hashable, str] = {}

    def add(self, keys: Iterable[Hashable], tool: Tool) -> None:
        for key in keys:
            self.by_key.setdefault(key, tool.name)

    def of(self, keys: Iterable[Hashable]) -> str:
        for key in self.by_key.keys() & keys:
            return self.by_key[key]
        return self.by_key.get(reach.EVERYTHING, "")


class Overlap:
    """Says which calls may overlap, for one turn or one `map`. Threads may share it."""

    def __init__(self, tools: Iterable[Tool], named: Iterable[object] = ()) -> None:
        """`named` are the user's objects that a call may take by name."""
        tools = list(tools)
        # A server shares nothing with us but files, and may overlap only if it just reads.
        # `sql` writes nothing, though the analysis could not tell that from its code.
        # `web_search` runs nothing here.
        self._tools = [
            tool
            for tool in _with_chats_opened(tools)
            if not tool.remote and tool.builtin not in ("sql", "web_search")
        ]
        self._unbarred = [tool for tool in tools if tool.inner_tools and _always_overlaps(tool)]
        """The chats whose tools are no barriers here, since the user lets their calls overlap."""
        self._named = named
        self.gate = Gate()
        self._lock = threading.Lock()
        self._layers: dict[int, Layer] = {}
        self._findings: dict[tuple[Tool, Kinds], Findings] = {}
        self._verdicts: dict[tuple[Tool, Kinds], tuple[Findings, Verdict]] = {}
        self._writers: dict[bool, _Writers] = {}

    def judge(self, tool: Tool, bound: Bound, by_name: list[str]) -> Verdict:
        """`by_name` lists the user's objects that the call takes, which others could take too."""
        if is_decided(tool):
            return _as_marked(tool)
        if by_name:
            return Verdict(Alone("shared", f"it takes {by_name[0]}"), disturbs=True)
        if tool.inner_tools:
            alone = self._why_a_chat_is_alone(tool)
            return Verdict(alone, disturbs=alone is not None)
        given = [*bound.args, *bound.kwargs.values()]
        if objects.SCALARS.issuperset(map(type, given)):
            return self._verdict(tool, _NO_KINDS)

        from nbtools.running.overlap import kinds, layers

        try:
            return self._verdict(tool, kinds.kinds_among(given))
        except layers.TooFarError:
            return Verdict(Alone("shared", "its arguments are too large to check"), disturbs=True)

    def why_alone_always(self, tool: Tool) -> Alone | None:
        """Why a call runs alone even if its arguments are as declared, and none of them a name."""
        if is_decided(tool):
            return _as_marked(tool).alone
        if tool.inner_tools:
            return self._why_a_chat_is_alone(tool)
        return self._verdict(tool, _declared_kinds(tool)).alone

    def _why_a_chat_is_alone(self, chat: Tool) -> Alone | None:
        """A call that runs alone has the caller's thread, which its chat passes on to its tools."""
        for tool in _reached_from([chat])[1:]:
            reason = self._why_not_in_a_chat_that_overlaps(tool)
            if reason:
                return Alone("shared", f"its chat has {tool.name}, and {reason}")
        return None

    def _why_not_in_a_chat_that_overlaps(self, tool: Tool) -> str:
        if tool.confirm:
            return "it needs approval"
        # A chat's own tools are judged in their turn, and the provider runs a search.
        if (tool.inner_tools and not is_decided(tool)) or tool.definition.by_provider:
            return ""
        if tool.signature.runs_user_code and not is_decided(tool):
            return "checking its arguments runs your code"
        alone = self.why_alone_always(tool)
        return alone.reason if alone else ""

    def _verdict(self, tool: Tool, kinds: Kinds) -> Verdict:
        known = self._verdicts.get((tool, kinds))
        if known is not None and known[0].are_current():
            return known[1]
        with self._lock:
            findings = self._current_findings(tool, kinds)
            reason = findings.obstacle or self._conflict(findings)
            alone = Alone("shared", reason) if reason else None
            verdict = Verdict(alone, findings.disturbs)
            self._verdicts[tool, kinds] = (findings, verdict)
        return verdict

    def _current_findings(self, tool: Tool, kinds: Kinds) -> Findings:
        from nbtools.running.overlap import analysis

        earlier = self._findings.get((tool, kinds)) or _lasting.get(tool, {}).get(kinds)
        if earlier is not None and earlier.are_current():
            return earlier
        if (tool, kinds) in self._findings:
            # A variable was bound anew, so the other tools may have changed as well.
            self._writers = {}
        findings = self._findings[tool, kinds] = analysis.analyse(tool, kinds, self._layers)
        if findings.is_lasting:
            _lasting.setdefault(tool, {})[kinds] = findings
        return findings

    def _conflict(self, findings: Findings) -> str:
        """Other tools are looked at only if this one reads something that they could change."""
        for keys, name in findings.reads.items():
            if writer := self._writers_among(barriers=True).of(keys):
                return f"it reads {name}, which {writer} can change"
        for key, name in findings.reads_afresh.items():
            if writer := self._writers_among(barriers=False).of([key]):
                return f"it reads {name}, which {writer} can change"
        return ""

    def _writers_among(self, barriers: bool) -> _Writers:
        """Without `barriers`, only the tools that overlap whatever they do are counted."""
        if barriers not in self._writers:
            tools = [tool for tool in self._tools if barriers or _always_overlaps(tool)]
            tools += [tool for tool in _with_chats_opened(self._unbarred) if tool in self._tools]
            self._writers[barriers] = self._find_writers(tools)
        return self._writers[barriers]

    def _find_writers(self, tools: list[Tool]) -> _Writers:
        writers = _Writers()
        returned: set[Hashable] = set()
        changes_arguments = None
        for tool in tools:
            findings = self._current_findings(tool, _declared_kinds(tool))
            writers.add(findings.writes, tool)
            returned |= findings.returns
            if findings.changes_arguments:
                changes_arguments = tool
        if changes_arguments is not None:
            # The model could pass it a mentioned variable or an earlier result, by name.
            writers.add(returned | reach.keys_within_reach(self._named), changes_arguments)
        return writers


def _reached_from(tools: Iterable[Tool]) -> list[Tool]:
    """These tools, and those of each chat among them at any depth. A chat may hold itself."""
    reached = list(tools)
    opened = set()
    for tool in reached:
        if tool.inner_tools and tool.inner_tools not in opened:
            opened.add(tool.inner_tools)
            reached += tool.inner_tools()
    return reached


def _with_chats_opened(tools: Iterable[Tool]) -> list[Tool]:
    return [tool for tool in _reached_from(tools) if not tool.inner_tools]


def _declared_kinds(tool: Tool) -> Kinds:
    from nbtools.running.overlap import kinds

    return kinds.declared_kinds(tool)


def is_decided(tool: Tool) -> bool:
    """Whether the user has said how the tool runs, so that it needs no analysis."""
    return tool.parallel is not None or tool.executor is not None


def _always_overlaps(tool: Tool) -> bool:
    return is_decided(tool) and tool.parallel is not False


def _as_marked(tool: Tool) -> Verdict:
    if tool.parallel is False:
        return Verdict(Alone("marked", "it is marked serial"), disturbs=True)
    return Verdict(None, disturbs=False)
