"""What stays the same across the turns of one `ask` or `map`, checked before anything is sent."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from nbtools import keys
from nbtools.errors import ConfigError
from nbtools.loop import variables
from nbtools.loop.nesting import OuterCall
from nbtools.models import credentials, redaction
from nbtools.models.budget import Budget
from nbtools.models.model import KEPT_REPLY_BYTES, Model, Report
from nbtools.models.throttle import Throttle
from nbtools.protocols import jsontext
from nbtools.record import CHOICES, Attachment, Setup, Variable
from nbtools.record.events import Listener
from nbtools.results import describe, files
from nbtools.running.approval import Approve
from nbtools.running.capture import Detour
from nbtools.running.overlap import Overlap
from nbtools.settings import Settings
from nbtools.tools.names import ResultCounts
from nbtools.tools.tool import Tool, answer_tool
from nbtools.util.text import fingerprint, normalize, suggest, valid_unicode

# Where a context is small, one result may fill about a quarter of it. Digits and Chinese take
# far more tokens than English does, so a character is reckoned as half a token.
_CHARACTERS_PER_CONTEXT_TOKEN = 0.5


@dataclass(frozen=True, repr=False)
class User:
    """The ways in which a turn reaches its user. They are all that it knows of a front end."""

    approve: Approve
    ask_key: Callable[[str], str | None]
    report: Report
    detours: Sequence[Detour] = ()
    """How to capture what a tool displays."""
    namespace: Mapping[str, object] | None = None
    """The globals of the user's cells."""
    owner: object = None
    """As in `Origin.owner`."""
    outer: OuterCall | None = None
    """The call whose tool is asking, through which the user is then reached."""


@dataclass(frozen=True, repr=False)
class Options:
    """What the user can say of one question, beside its words."""

    choice: str = "auto"
    max_rounds: int | None = None
    schema: Any = None
    variables: Mapping[str, object] | None = None
    followed: Mapping[str, object] = dataclasses.field(default_factory=dict)
    """As in `LiveTurn.followed`."""
    attach: object = None
    """A path or a `File`, or several."""


@dataclass(frozen=True, repr=False)
class Plan:
    """All that a turn needs, apart from its question and its history."""

    model: Model
    settings: Settings
    setup: Setup
    tools: Sequence[Tool]
    choice: str
    objects: Mapping[str, object]
    variables: Sequence[Variable]
    """What the model is told of `objects`."""
    attachments: Sequence[Attachment]
    """The pictures among `objects`, and then the attached files."""
    followed: Mapping[str, object]
    max_result: int
    """The characters that the model gets of a variable, or of a tool with no limit of its own."""
    context_tokens: int | None
    """What was known of the model when `max_result` was chosen. Replay cuts results by it."""
    user: User
    counts: ResultCounts
    overlap: Overlap
    listeners: Sequence[Listener] = ()
    throttle: Throttle | None = None
    kept_reply_bytes: int = KEPT_REPLY_BYTES
    budget: Budget = dataclasses.field(default_factory=Budget)

    @property
    def outer(self) -> OuterCall | None:
        return self.user.outer


def make_plan(
    model: Model,
    settings: Settings,
    tools: Sequence[Tool],
    options: Options,
    user: User,
    counts: ResultCounts,
) -> Plan:
    """This reads the user's variables, so it belongs on the caller's thread."""
    if options.max_rounds is not None:
        settings = dataclasses.replace(settings, max_rounds=options.max_rounds)
    if not isinstance(options.variables, Mapping | None):
        kind = type(options.variables).__name__
        raise ConfigError(f"variables must be a dict of names and values, not a {kind}.")
    extra_body_digest = _checked_digest(settings.extra_body)
    _learn_keys(settings)

    offered = list(tools)
    answer_name = ""
    if options.schema is not None:
        offered.append(_answer_tool(options.schema, tools))
        answer_name = offered[-1].definition.name
    setup = Setup(
        valid_unicode(settings.system or "").strip(),
        tuple(tool.definition for tool in offered),
        answer_name,
        settings.max_tokens,
        settings.temperature,
        settings.effort,
        extra_body_digest,
    )
    model.check_offer(setup)
    choice = wire_choice(options.choice, offered, structured=bool(answer_name))
    objects = dict(options.variables or {})
    context_tokens = model.context_tokens
    max_result = settings.max_result or _usual_max_result(context_tokens)
    mentioned = [
        variables.for_the_model(name, value, max_result, tools) for name, value in objects.items()
    ]
    pictures = [picture for _, shown in mentioned for picture in shown]
    return Plan(
        model=model,
        settings=settings,
        setup=setup,
        tools=offered,
        choice=choice,
        objects=objects,
        variables=[variable for variable, _ in mentioned],
        attachments=[*pictures, *files.attachments(options.attach)],
        followed=options.followed,
        max_result=max_result,
        context_tokens=context_tokens,
        user=user,
        counts=counts,
        overlap=Overlap(tools, objects.values()),
    )


def _usual_max_result(context_tokens: int | None) -> int:
    if context_tokens is None:
        return describe.LIMIT
    return min(int(context_tokens * _CHARACTERS_PER_CONTEXT_TOKEN), describe.LIMIT)


def wire_choice(written: str, tools: Sequence[Tool], structured: bool) -> str:
    """A choice as the user typed it, to a mode or to the name under which its tool is offered."""
    offered = {tool.name: tool.definition.name for tool in tools}
    choice = normalize(str(written))
    if written not in CHOICES and choice in offered:
        return offered[choice]
    mode = choice.lower()
    if mode == "any":
        mode = "required"  # This is Anthropic's word for it.
    if mode not in CHOICES:
        known = [*CHOICES, *offered]
        raise ConfigError(
            f"The choice {written} is not one of: {', '.join(known)}.{suggest(choice, known)}"
        )
    if mode == "required" and not tools:
        raise ConfigError("The choice is required, but there are no tools to call.")
    if mode == "none" and structured:
        raise ConfigError("Structured output comes through a tool, so the choice cannot be none.")
    return mode


def _learn_keys(settings: Settings) -> None:
    """This must come before any text enters the record, as a variable may hold a key."""
    credentials.remember_environment()
    for secret in redaction.secrets_in(settings.extra_body):
        keys.remember(secret)


def _checked_digest(extra_body: Mapping[str, Any] | None) -> str:
    if not extra_body:
        return ""
    try:
        return fingerprint(jsontext.write(dict(extra_body)).decode())
    except ValueError as error:
        raise ConfigError(f"extra_body must be plain JSON: {error}") from None


def _answer_tool(schema: Any, others: Sequence[Tool]) -> Tool:
    answer = answer_tool(schema)
    if any(tool.name == answer.name for tool in others):
        return answer.flagged(name=f"{answer.name}_answer")
    return answer
