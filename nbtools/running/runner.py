"""Run one reply's calls: validate, ask where needed, overlap what is safe, and keep the order."""

import functools
import inspect
import json
import re
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from typing import Any

from nbtools.record import Call, Turn
from nbtools.running import capture, overlap
from nbtools.running.job import GRACE, Job
from nbtools.running.threads import Home, spawn, uninterrupted
from nbtools.tools.binding import Bound, InvalidArgumentsError
from nbtools.tools.names import Names
from nbtools.tools.tool import Tool
from nbtools.util.text import clip, one_line, suggest

Approve = Callable[[Call], Any]

MOST_AT_ONCE = 64
REPEATED = (
    "\n[You have made this same call three times or more, with the same result. "
    "Use the result, or try something else.]"
)
# What models leak around a tool's name from their own prompt formats.
_WRAPPING = re.compile(r"^\s*(functions?|tools?|default_api)[.:]|<\|.*|\s+$")


class Named(str):
    """Stands for an object that was passed by name."""

    def __repr__(self) -> str:
        return str(self)


class Runner:
    def __init__(
        self, turn: Turn, tools: Sequence[Tool], names: Names, home: Home, approve: Approve,
        publisher: object = None,
    ) -> None:  # fmt: skip
        self._turn, self._names, self._home = turn, names, home
        self._approve, self._publisher = approve, publisher
        self._tools = {tool.definition.name: tool for tool in tools}
        self._by_real_name = {tool.name: tool for tool in tools}
        self._repeats: Counter[int] = Counter()

    def identify(self, call: Call) -> str:
        """Give the call its tool's own names, and return the name that the request used."""
        if (tool := self._tool_of(call)) is None:
            return ""
        call.name, call.written_name = tool.name, tool.definition.name
        if tool.real_names:
            call.arguments = {tool.real_names.get(k, k): v for k, v in call.arguments.items()}
        return tool.definition.name

    def run(self, calls: list[Call]) -> None:
        jobs: list[Job] = []
        running: deque[Job] = deque()
        try:
            with capture.routing(self._publisher):
                for call in calls:
                    if call.status == "pending" and (job := self._job(call, running)):
                        jobs.append(job)
                        self._launch(job, running, only=len(calls) == 1)
                    self._home.check()
                self._join(running)
        except BaseException:
            with uninterrupted():
                for job in jobs:
                    job.halt("interrupted")
                deadline = time.monotonic() + GRACE
                for job in jobs:
                    job.conclude(deadline)
            raise
        finally:
            self._finish(calls, jobs)

    def _tool_of(self, call: Call) -> Tool | None:
        name = call.written_name
        if name not in self._tools:
            name = _WRAPPING.sub("", name[:200])
        return self._tools.get(name) or self._by_real_name.get(name)

    def _job(self, call: Call, running: deque[Job]) -> Job | None:
        tool = self._tool_of(call)
        if tool is None:
            name, known = one_line(call.written_name, 80), ", ".join(self._tools) or "none"
            _reject(
                call,
                f"There is no tool {name}.{suggest(name, self._tools)} The tools are: {known}.",
            )
            return None
        if (bound := self._bind(call, tool)) is None:
            return None
        if tool.definition.name == self._turn.setup.answer_tool:
            call.value, call.summary = bound.args[0], "The structured answer"
            call.close("ok", "Recorded.")
            return None
        taken = self._names.taken
        call.alone = overlap.why_alone(tool, bound, list(taken.values()))
        if call.alone:
            self._join(running)
        if tool.confirm:
            call.validated = {
                name: Named(taken[id(value)]) if id(value) in taken else value
                for name, value in bound.values.items()
            }
            if not self._allowed(call):
                return None
        return Job(call, tool, bound, self._turn, self._home)

    def _bind(self, call: Call, tool: Tool) -> Bound | None:
        self._names.taken = {}
        if call.problem:
            written = one_line(call.written, 300)
            _reject(call, f"The arguments are not a valid JSON object ({call.problem}): {written}")
            return None
        try:
            return tool.signature.bind(call.arguments, self._names)
        except InvalidArgumentsError as error:
            offered = {real: stand_in for stand_in, real in tool.real_names.items()}
            lines = [
                f"{'.'.join(offered.get(str(part), str(part)) for part in path)}: {words}".lstrip(
                    ": "
                )
                for path, words in error.problems
            ]
            _reject(call, f"Invalid arguments: {'; '.join(lines)}")
        except Exception as error:  # from a validator of the user's own
            _reject(call, f"Invalid arguments: {type(error).__name__}: {error}")
        return None

    def _allowed(self, call: Call) -> bool:
        with self._home.alone():
            call.asked, call.status = self._turn.clock(), "waiting"
            verdict = self._home.call(lambda: self._approve(call))
            if inspect.isawaitable(verdict):
                verdict = self._home.awaited(verdict)
        if verdict is True:
            call.status = "pending"
            return True
        reason = clip(verdict.strip(), 2000) if isinstance(verdict, str) else ""
        call.ended, call.summary = self._turn.clock(), one_line(f"Denied: {reason}".rstrip(": "))
        call.close("denied", f"This call was denied{f': {reason}' if reason else '.'}")
        return False

    def _launch(self, job: Job, running: deque[Job], only: bool) -> None:
        # With nothing to overlap, a call starts sooner and stops more surely on this thread.
        if job.call.alone or (only and self._home.here):
            with self._home.alone():
                job.run()
                job.conclude(time.monotonic() + GRACE)
        else:
            self._join(running, leave=MOST_AT_ONCE - 1)
            running.append(job)
            spawn(functools.partial(job.run, on_worker=True))

    def _join(self, running: deque[Job], leave: int = 0) -> None:
        deadline = 0.0
        while len(running) > leave:
            if not running[0].settled.is_set() or not deadline:
                self._home.wait(running[0].settled)
                deadline = time.monotonic() + GRACE
            running.popleft().conclude(deadline)

    def _finish(self, calls: list[Call], jobs: list[Job]) -> None:
        """Done in the calls' order, so that names do not depend on which call ended first."""
        outcomes = {job.call: job.outcome for job in jobs}
        for call in calls:
            said = hash((call.name, json.dumps(call.arguments, sort_keys=True), call.content))
            done = outcomes.get(call)
            if done and done.error is None and (done.described.partial or done.described.cut):
                call.ref = self._names.give(call)
                if done.described.cut:
                    call.content += (
                        f"\n[A tool can take the whole of this by its name, {call.ref}.]"
                    )
                else:
                    call.content = f"{call.ref}: {call.content}"
            else:
                call.ref = ""
            self._repeats[said] += 1
            if self._repeats[said] >= 3 and call.content:
                call.content += REPEATED


def _reject(call: Call, words: str) -> None:
    call.summary = one_line(words)
    call.close("invalid", clip(words, 2000))
