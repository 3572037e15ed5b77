"""What stays the same across the turns of one request to a chat, and the start of each turn."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from nbtools import frontend, keys
from nbtools.errors import ConfigError
from nbtools.loop import run
from nbtools.models import credentials
from nbtools.models.http_model import Link, Remote, Sending
from nbtools.record import CHOICES, Round, Setup, Turn
from nbtools.results import describe
from nbtools.running.runner import Approve, Runner
from nbtools.running.threads import Home
from nbtools.tools.names import Names
from nbtools.tools.tool import Tool
from nbtools.util.text import fingerprint, normalize, suggest, valid_unicode

VARIABLE_CHARACTERS = 4000
_SETTINGS: dict[str, tuple[Any, float, str]] = {
    "max_rounds": (int, 1, "1 or more"),
    "retries": (int, 0, "0 or more"),
    "max_tokens": (int | None, 1, "1 or more"),
    "temperature": (int | float | None, 0, "a number from 0 up"),
    "timeout": (int | float | None, 1e-3, "a positive number of seconds"),
    "effort": (str | None, 0, "text, such as 'low'"),
    "extra_body": (Mapping | None, 0, "a dict"),
    "variables": (Mapping | None, 0, "a dict of names and values"),
    "system": (str | None, 0, "text"),
}
Reply = Callable[[Round], None]


@dataclass(repr=False)
class Plan:
    """A chat's settings, checked and frozen."""

    link: Callable[[], Link]
    """Called only when a model is needed, which in a replay may be never."""
    sending: Sending
    setup: Setup
    tools: Sequence[Tool]
    choice: str
    max_rounds: int
    approve: Approve
    counts: dict[str, int]
    objects: dict[str, object] = field(default_factory=dict)
    attached: str = ""

    def attach(self, variables: Mapping[str, object]) -> None:
        credentials.remember_environment()
        self.objects = dict(variables)
        self.attached = "\n\n".join(
            f"{name}: {_summary(value)}" for name, value in variables.items()
        )

    def turn(self, prompt: object, history: Sequence[Turn], chat: str) -> Turn:
        if not isinstance(prompt, str):
            raise ConfigError(f"The question must be text, not {type(prompt).__name__}.")
        if not prompt.strip():
            raise ConfigError("The question is empty.")
        turn = Turn(
            keys.hide(valid_unicode(prompt)), self.attached, list(self.objects), self.setup,
            chat=chat,
            # A turn that got no reply is in no request, so deleting its cell breaks no link.
            parent=next((earlier.id for earlier in reversed(history) if earlier.digest), None),
            history=fingerprint(*filter(None, (earlier.digest for earlier in history))),
        )  # fmt: skip
        turn.objects = dict(self.objects)
        return turn

    def run(
        self, turn: Turn, history: Sequence[Turn], home: Home,
        through: Callable[[Turn, Reply], Reply] | None = None,
    ) -> Turn:  # fmt: skip
        """`through` may stand between the loop and the model, as a replay does."""
        turns = [*history, turn]
        remote: Remote | None = None

        def ask(round: Round) -> None:
            nonlocal remote
            remote = remote or Remote(self.link(), self.sending, turns, home)
            remote.reply(round)

        publisher = getattr(frontend.shell(), "display_pub", None)
        runner = Runner(turn, self.tools, Names(turns, self.counts), home, self.approve, publisher)
        reply = through(turn, ask) if through else ask
        run.run(turn, reply, runner, home, self.choice, self.max_rounds)
        return turn


def check_settings(settings: Mapping[str, Any]) -> None:
    for name, (kinds, least, words) in _SETTINGS.items():
        value = settings[name]
        if not isinstance(value, kinds) or (
            isinstance(value, int | float) and not least <= value < 1e9
        ):
            raise ConfigError(f"{name} must be {words}, not {_shown(value)}.")


def _shown(value: object) -> str:
    return repr(value) if isinstance(value, int | float) else f"a {type(value).__name__}"


def _summary(value: object) -> str:
    described = describe.describe(value, VARIABLE_CHARACTERS)
    unseen = described.figures or described.images
    return described.text + ("\n[To see the picture, have a tool return it.]" if unseen else "")


def wire_choice(choice: str, tools: Sequence[Tool], structured: bool) -> str:
    """A choice as the user typed it, to a mode or the name under which its tool is offered."""
    offered = {tool.name: tool.definition.name for tool in tools}
    mode = normalize(str(choice)).lower()
    if choice not in CHOICES and normalize(str(choice)) in offered:
        return offered[normalize(choice)]
    mode = "required" if mode == "any" else mode
    if mode not in CHOICES:
        options = [*CHOICES, *offered]
        raise ConfigError(
            f"The choice {choice} is not one of: {', '.join(options)}."
            + suggest(str(choice), options)
        )
    if mode == "required" and not tools:
        raise ConfigError("The choice is required, but there are no tools to call.")
    if mode == "none" and structured:
        raise ConfigError("Structured output comes through a tool, so the choice cannot be none.")
    return mode
