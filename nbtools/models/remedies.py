"""What a refusal says of the request, and the change that may get it accepted."""

import re
from dataclasses import dataclass

from nbtools.errors import ContextError, QuotaError, RequestError
from nbtools.protocols import wordings
from nbtools.protocols.base import Quirk, Quirks


@dataclass(frozen=True)
class Remedy:
    """If the error says `complaint` and the request held `sent`, turn `quirk` on or off."""

    complaint: str
    sent: str
    quirk: Quirk
    note: str
    """What changed, for the user."""
    on: bool = True
    protocol: str = ""
    """The one protocol to which it applies, if not all."""

    def fits(self, error: RequestError, body: bytes, protocol: str) -> bool:
        if self.protocol not in ("", protocol) or not re.search(self.complaint, words(error)):
            return False
        return bool(re.search(self.sent.encode(), body))

    def applied_to(self, quirks: Quirks) -> Quirks:
        if not self.on:
            return quirks - {self.quirk}
        if self.quirk == "no_reasoning_back":
            quirks -= {"needs_reasoning"}  # The two contradict each other.
        return quirks | {self.quirk}


_OUTPUT_CAP = r"max_(completion_)?tokens|output tokens|in the completion"

_REMEDIES = [
    Remedy(r"stream_options|include_usage", '"stream_options"', "no_stream_options",
           "stream_options is left out"),
    Remedy(r"cache_control", '"cache_control"', "no_cache_control", "caching is off"),
    # Gateways pass this on from Gemini's own API.
    Remedy(r"unknown name \W*additional_?properties", '"additionalProperties"',
           "no_additional_properties", "additionalProperties is left out of the tools' schemas"),
    Remedy(r"max_tokens.*max_completion_tokens", '"max_tokens"', "max_completion_tokens",
           "max_tokens goes as max_completion_tokens", protocol="chat"),
    Remedy(r"max_completion_tokens", '"max_completion_tokens"', "max_completion_tokens",
           "max_completion_tokens goes as max_tokens", on=False, protocol="chat"),
    Remedy(r"tools.*reasoning_effort|reasoning_effort.*tools", '"tools"', "effort_none",
           "reasoning is off, or this model takes no tools on Chat Completions",
           protocol="chat"),
    Remedy(r"reasoning_content.*(missing|required|passed back)|missing.{0,12}reasoning_content",
           '"assistant"', "needs_reasoning", "earlier replies get a blank reasoning_content",
           protocol="chat"),
    Remedy(r"reasoning(_content|_details)?\b(?!_)|extra_content",
           r'"(reasoning|reasoning_content|reasoning_details|extra_content)":',
           "no_reasoning_back", "reasoning is not sent back", protocol="chat"),
    Remedy(r"reasoning\.summary|reasoning summar|adaptive|thinking\.(display|type)",
           r'"summary":"auto"|"type":"adaptive"', "no_thinking_option",
           "the reasoning is not asked for"),
    Remedy(r"content.*(empty|blank|at least 1)|empty.*content", '"content":""', "null_content",
           "empty content goes as null", protocol="chat"),
    Remedy(r"tool.call.id.*length of 9", '"tool_calls"', "nine_character_ids",
           "calls get nine-character ids"),
    Remedy(r"role 'user' after role 'tool'", '"role":"tool"', "no_user_after_tool",
           "an assistant message follows the results"),
    Remedy(_OUTPUT_CAP, '"max_tokens":32000,', "output_cap_8k", "max_tokens is 8,192",
           protocol="messages"),
    Remedy(_OUTPUT_CAP, '"max_tokens":8192,', "output_cap_4k", "max_tokens is 4,096",
           protocol="messages"),
    Remedy(r"not support\w* the effort|effort.*not (supported|permitted)|output_config: extra",
           '"effort":', "thinking_budget", "the effort goes as a budget", protocol="messages"),
    Remedy(r"missing.{0,12}thought.?signature", '"tool_calls"', "needs_signature",
           "calls that the model did not sign get a stand-in", protocol="chat"),
    Remedy(r"encrypted content is not supported|\binclude\b", r'"reasoning\.encrypted_content"',
           "encrypts_on_request", "encrypted reasoning is not asked for", on=False),
    Remedy(r"thinking|content.*string", '"type":"thinking"', "no_reasoning_back",
           "reasoning is not sent back", protocol="chat"),
]  # fmt: skip

_STALE_REASONING = re.compile(
    r"bound to a different|signature|encrypted|of type 'reasoning'|rs_\w+"
)
_CHOICE = re.compile(r"tool.?choice")
_RESPONSES = re.compile(r"v1/responses|responses api")
# The user must change these, so no change of ours is worth a request.
_EXPLAINED = re.compile(rf"{wordings.POLICY}|temperature|top_p")


def words(error: RequestError) -> str:
    """All that the server said, in lower case."""
    return f"{error.code} {error.message}".lower()


def remedy_for(error: RequestError, body: bytes, protocol: str, tried: set[Quirk]) -> Remedy | None:
    if not is_about_the_request(error) and not blames_output_cap(error):
        return None
    for remedy in _REMEDIES:
        if remedy.quirk not in tried and remedy.fits(error, body, protocol):
            return remedy
    return None


def is_about_the_request(error: RequestError) -> bool:
    """A rate limit may well mention images or max_tokens, so the words alone do not tell."""
    if isinstance(error, QuotaError | ContextError):
        return False
    if error.status == 500:
        return "support" in words(error)  # This is how llama.cpp refuses images.
    # OpenRouter refuses them with a 404.
    return error.status in (400, 404, 415, 422)


def blames_output_cap(error: RequestError) -> bool:
    """Some servers count the cap towards the context, so a lower one may let the request fit."""
    return isinstance(error, ContextError) and bool(re.search(_OUTPUT_CAP, words(error)))


def blames_reasoning(error: RequestError) -> bool:
    # Some gateways report a bad signature as a 429.
    return error.status in (400, 404, 422, 429) and bool(_STALE_REASONING.search(words(error)))


def blames_choice(error: RequestError) -> bool:
    return error.status in (400, 404, 422) and bool(_CHOICE.search(words(error)))


def names_responses(error: RequestError) -> bool:
    return error.status in (400, 404, 422) and bool(_RESPONSES.search(words(error)))


def is_unexplained(error: RequestError) -> bool:
    """Whether the request itself was refused, for no cause that the user could act on."""
    refused = type(error) is RequestError and error.status in (400, 422) and not error.transient
    return refused and not _EXPLAINED.search(words(error))
