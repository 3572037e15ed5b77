"""The steps that a script is made of."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, cast

from .request import Request


@dataclass(frozen=True)
class Call:
    """A tool call for the model to make, with its arguments as JSON text.

    For example, `call("add", a=1)` makes `Call("add", '{"a": 1}')`.
    """

    name: str
    arguments: str


def call(name: str, arguments: Mapping[str, Any] | str | None = None, /, **keywords: Any) -> Call:
    """Have the model call a tool.

        Provider(call("get_weather", city="Oslo"), "It is cold.")

    `arguments` may be a dict, or a string that is sent as it is, even if it is broken JSON.
    """
    if not isinstance(arguments, str):
        merged = {**(arguments or {}), **keywords}
        return Call(name, json.dumps(merged, ensure_ascii=False))
    if keywords:
        raise TypeError("Give the arguments as a string or as keywords, not both.")
    return Call(name, arguments)


@dataclass(frozen=True)
class Search:
    """A web search for the provider to run within its reply."""

    query: str
    sources: Mapping[str, str]
    error: str = ""
    pending: bool = False


def search(
    query: str, sources: Mapping[str, str] | None = None, *, error: str = "", pending: bool = False
) -> Search:
    """Have the provider search the web. Nothing is fetched.

        Provider([search("Oslo weather", {"https://example.com/oslo": "Forecast"}), "It is cold."])

    `sources` gives each page's title by its URL, and `error` is a code such as "unavailable". A
    `pending` search gets no result in this reply. On Messages, its result opens the next.
    """
    return Search(query, dict(sources or {}), error, pending)


@dataclass(frozen=True)
class Reply:
    """One reply from the model, and the way in which it is delivered.

        Reply("Checking.", calls=[call("now")], reasoning="I need the time.")

    Attributes:
        stop: Why the model stopped, if it did not finish naturally.
        usage: Input, output and cached tokens; input includes cached. Estimated by default.
        chunk: Characters in each streamed delta.
        delay: Seconds before the reply starts.
        pace: Seconds between streamed events.
        cut: Close the connection after the content, before any stop reason.
        stall: Go silent after the content, until the client leaves.
        searches: The web searches that come before the text.
        cites: Stretches of the text that do not overlap, each with the URL that it cites.
    """

    text: str = ""
    calls: Sequence[Call] = ()
    reasoning: str = ""
    stop: Literal["length", "refusal", "pause"] | None = None
    usage: tuple[int, int, int] | None = None
    chunk: int = 8
    delay: float = 0.0
    pace: float = 0.0
    cut: bool = False
    stall: bool = False
    searches: Sequence[Search] = ()
    cites: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.stop not in (None, "length", "refusal", "pause"):
            raise ValueError(f"stop is None, 'length', 'refusal' or 'pause', not {self.stop!r}.")
        if self.chunk < 1:
            raise ValueError(f"chunk must be at least 1, not {self.chunk}.")
        if not _are_calls(self.calls):
            raise TypeError(f"calls must be a list of call(...), not {self.calls!r}.")
        for words in self.cites:
            if words not in self.text:
                raise ValueError(f"cites has {words!r}, which is not in the text.")


def _are_calls(calls: object) -> bool:
    return isinstance(calls, Sequence) and all(isinstance(each, Call) for each in calls)


@dataclass(frozen=True)
class Failure:
    """An error response, in the shape of whichever protocol the request used.

    For example, `Failure(429, headers={"retry-after": "0"})`.
    """

    status: int
    message: str = "scripted failure"
    code: str | None = None
    param: str | None = None
    headers: Mapping[str, str] | None = None


@dataclass(frozen=True)
class Raw:
    """A response whose body is served byte for byte.

        Raw("<h1>Bad gateway</h1>", "text/html", 502)

    With `chunk`, the body is written that many bytes at a time.
    """

    body: str | bytes
    content_type: str = "application/json"
    status: int = 200
    headers: Mapping[str, str] | None = None
    chunk: int | None = None


Part: TypeAlias = str | Call | Search
Step: TypeAlias = "Part | Sequence[Part] | Reply | Failure | Raw | Callable[[Request], Step]"


def resolve(step: Step, request: Request) -> Reply | Failure | Raw:
    """Run a step's functions and spell out its shorthand."""
    while callable(step):
        step = step(request)
    match step:
        case Reply() | Failure() | Raw():
            return step
        case str():
            return Reply(step)
        case Call():
            return Reply(calls=[step])
        case Search():
            return Reply(searches=[step])
        case list() | tuple() if any(isinstance(part, Search) for part in step):
            return Reply(
                "".join(part for part in step if isinstance(part, str)),
                [part for part in step if not isinstance(part, str | Search)],
                searches=[part for part in step if isinstance(part, Search)],
            )
        case list() | tuple():
            return Reply(calls=cast(Sequence[Call], step))
    raise TypeError(f"{step!r} is not a step; use a str, call(...), Reply, Failure or Raw.")
