"""A chat's settings. Each is declared here once, for `Chat` and for `%config NBTools` alike."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from nbtools.errors import ConfigError

_TOO_LARGE = 1e9
# Any less would not hold the words that say what was cut.
LEAST_MAX_RESULT = 500


@dataclass(frozen=True)
class Rule:
    """What a setting is for, and which values it takes."""

    help: str
    kind: type
    wanted: str
    """The same in words, to follow "must be"."""
    least: float = 0
    optional: bool = True
    too_large: float = _TOO_LARGE

    def allows(self, value: object) -> bool:
        if value is None:
            return self.optional
        if self.kind is bool:
            return True  # Any value has a truth.
        if self.kind not in (int, float):
            return isinstance(value, self.kind)
        return isinstance(value, int | self.kind) and self.least <= value < self.too_large


def _setting(default: Any, rule: Rule) -> Any:
    return dataclasses.field(default=default, metadata={"rule": rule})


@dataclass(frozen=True, repr=False)
class Settings:
    """How a chat asks. It is frozen, so a change made during a turn waits for the next one."""

    system: str | None = _setting(None, Rule("The system prompt.", str, "text"))
    max_rounds: int = _setting(
        10, Rule("Rounds of calls in one turn.", int, "1 or more", least=1, optional=False)
    )
    stream: bool = _setting(True, Rule("Stream replies.", bool, "True or False"))
    retries: int = _setting(
        2, Rule("Retries after a transient failure.", int, "0 or more", optional=False)
    )
    timeout: float | None = _setting(
        300,
        Rule("Seconds a server may be silent.", float, "a positive number of seconds", least=1e-3),
    )
    max_tokens: int | None = _setting(
        None, Rule("The cap on each reply.", int, "1 or more", least=1)
    )
    temperature: float | None = _setting(
        None, Rule("Sampling temperature.", float, "a number from 0 up")
    )
    effort: str | None = _setting(
        None, Rule("Reasoning effort, such as low.", str, "text, such as 'low'")
    )
    max_result: int | None = _setting(
        None,
        Rule(
            "The characters that a model gets of a result or a variable.",
            int,
            f"{LEAST_MAX_RESULT} or more",
            least=LEAST_MAX_RESULT,
        ),
    )
    extra_body: Mapping[str, Any] | None = _setting(
        None, Rule("More fields for each request.", Mapping, "a dict")
    )
    cost_limit: float | None = _setting(
        None, Rule("The US dollars that the chat may spend.", float, "US dollars, 0 or more")
    )
    token_limit: int | None = _setting(
        None,
        Rule("The tokens that the chat may use.", int, "a whole number, 0 or more", too_large=1e15),
    )

    def __post_init__(self) -> None:
        for name, rule in RULES.items():
            value = getattr(self, name)
            if not rule.allows(value):
                raise ConfigError(f"{name} must be {rule.wanted}, not {_shown(value)}.")


RULES: dict[str, Rule] = {
    field.name: field.metadata["rule"] for field in dataclasses.fields(Settings)
}


def _shown(value: object) -> str:
    """Only a number is repeated, since text in the wrong place may be a key."""
    if isinstance(value, int | float):
        return repr(value)
    return f"a {type(value).__name__}"
