"""How each provider's models spell effort, thinking and caching.

`providers` says what holds for a whole service. These rows also depend on the model, and every row
that fits applies. `protocols.base.Quirk` explains the quirks.
"""

import re
from dataclasses import dataclass

from nbtools.protocols.base import Quirk, Quirks


@dataclass(frozen=True)
class Dialect:
    """The quirks of the models whose names hold `model`, at the providers that match `provider`."""

    provider: str
    model: str
    quirks: tuple[Quirk, ...]
    protocols: tuple[str, ...] = ("chat", "responses")


_ANY = ".*"

_DIALECTS = [
    Dialect(_ANY, r"claude-(3|haiku-4|(sonnet|opus)-4(-[015]\b|-20|$|@))", ("thinking_budget",),
            ("messages",)),
    Dialect("minimax", _ANY, ("thinking_budget",), ("messages",)),
    Dialect("llamacpp|lmstudio|ollama|vllm", _ANY, ("output_cap_8k",), ("messages",)),
    Dialect("azure", _ANY, ("encrypts_on_request",)),
    Dialect("openrouter", r"^~?anthropic/", ("cache_on_request",)),
    Dialect("gemini", r"gemini-(?![12]\b)", ("needs_signature",)),
    Dialect("qwen|siliconflow", _ANY, ("thinking_budget",)),
    Dialect("deepseek", _ANY, ("off_by_thinking_type", "no_schema_mode"), ("chat",)),
    Dialect("moonshot", r"kimi-k2\.[56]", ("thinking_switch", "needs_reasoning")),
    Dialect("moonshot|cerebras", r"kimi-k3", ("efforts_low_high_max",)),
    Dialect("zhipu|zai", r"glm-(4|5(?!\.[2-9]))", ("thinking_switch",)),
    Dialect("zhipu|zai", r"glm-5\.2", ("off_by_thinking_type",)),
    Dialect("zhipu|zai|cerebras", r"glm-5\.3", ("efforts_low_high_max",)),
    Dialect("ark", _ANY, ("efforts_minimal_to_high",)),
    Dialect("xai", r"grok-4\.3", ("efforts_none_to_high",)),
    Dialect("xai", r"grok-4\.[56]", ("efforts_low_to_high",)),
    Dialect("together", r"^(?!.*gpt-oss)", ("off_by_reasoning_enabled",)),
    Dialect("cerebras|fireworks|groq|together", r"gpt-oss", ("efforts_low_to_high",)),
    Dialect("cerebras", r"^zai", ("reasoning_in_tags",)),
    Dialect("mistral", r"mistral-(small|medium)", ("efforts_none_or_high",)),
    # It ignores tool_choice, so no refusal would ever teach this.
    Dialect("ollama", _ANY, ("no_forcing",)),
    # These hold every token of a reply to the schema, so no call could begin.
    Dialect("fireworks|llamacpp|lmstudio|ollama|vllm", _ANY, ("schema_mode_blocks_calls",)),
]  # fmt: skip


def quirks_of(provider: str, model: str, protocol: str) -> Quirks:
    """`provider` is empty for a gateway. A name such as qwen also covers qwen-intl."""
    family = provider.partition("-")[0]
    quirks: set[Quirk] = set()
    for row in _DIALECTS:
        if protocol not in row.protocols or not re.fullmatch(row.provider, family):
            continue
        if re.search(row.model, model.lower()):
            quirks.update(row.quirks)
    return frozenset(quirks)
