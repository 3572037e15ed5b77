"""What to do about a failure: change the request, or tell the user the fix."""

import re
from dataclasses import dataclass

from nbtools.errors import AuthError, ContextError, NotFoundError, QuotaError, RequestError
from nbtools.protocols.base import Quirk


@dataclass(frozen=True)
class Remedy:
    """If the error says `complaint` and the request held `sent`, turn `quirk` on or off."""

    complaint: str
    sent: str
    quirk: Quirk
    note: str
    on: bool = True
    protocol: str = ""


_REMEDIES = [
    Remedy(r"(?<![a-z])(image|vision|multi-?modal)", r'"type":"(image|image_url|input_image)"',
           "no_images", "the model takes no images, so it gets a note for each"),
    Remedy(r"stream_options|include_usage", '"stream_options"', "no_stream_options",
           "stream_options is left out"),
    Remedy(r"cache_control", '"cache_control"', "no_cache_control", "caching is off"),
    Remedy(r"max_tokens.*max_completion_tokens", '"max_tokens"', "max_completion_tokens",
           "max_tokens goes as max_completion_tokens", protocol="chat"),
    Remedy(r"max_completion_tokens", '"max_completion_tokens"', "max_completion_tokens",
           "max_completion_tokens goes as max_tokens", on=False, protocol="chat"),
    Remedy(r"tools.*reasoning_effort|reasoning_effort.*tools", '"tools"', "effort_none",
           "reasoning is off, or this model takes no tools here; --protocol responses keeps it on",
           protocol="chat"),
    Remedy(r"reasoning_content.*(missing|required|passed back)|missing.{0,12}reasoning_content",
           '"tool_calls"', "needs_reasoning", "earlier calls get an empty reasoning_content",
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
]  # fmt: skip

_STALE_REASONING = re.compile(
    r"bound to a different|signature|encrypted|of type 'reasoning'|rs_\w+"
)
_CHOICE = re.compile(r"tool.?choice")


def words(error: RequestError) -> str:
    return f"{error.code} {error.message}".lower()


def remedy_for(error: RequestError, body: bytes, protocol: str, tried: set[Quirk]) -> Remedy | None:
    # A rate limit may well mention images or max_tokens. llama.cpp refuses images with a 500,
    # and OpenRouter with a 404.
    if error.status not in (400, 404, 415, 422, 500) or isinstance(
        error, QuotaError | ContextError
    ):
        return None
    if error.status == 500 and "support" not in words(error):
        return None
    for remedy in _REMEDIES:
        if (
            remedy.quirk not in tried
            and remedy.protocol in ("", protocol)
            and re.search(remedy.complaint, words(error))
            and re.search(remedy.sent.encode(), body)
        ):
            return remedy
    return None


def blames_reasoning(error: RequestError) -> bool:
    # Some gateways report a bad signature as a 429.
    return error.status in (400, 404, 422, 429) and bool(_STALE_REASONING.search(words(error)))


def blames_choice(error: RequestError) -> bool:
    return error.status in (400, 404, 422) and bool(_CHOICE.search(words(error)))


def fix_for(error: RequestError, model: str, url: str, variable: str, had_key: bool) -> str:
    source = "api_key= or --key-env NAME" if variable == "API_KEY" else variable
    match error:
        case AuthError():
            return (
                f"Check the key in {source}."
                if had_key
                else f"No key was sent; give one in {source}."
            )
        case QuotaError():
            return "Add credit or raise the limit with the provider, or choose another model."
        case ContextError():
            return "Start afresh with %%ask --new or chat.reset(), or choose a larger model."
        case NotFoundError() if "model" in words(error):
            return f"Check the model's name, {model}."
        case NotFoundError():
            return f"Check the base URL and the protocol: the request went to {url}."
        case RequestError(code="certificate"):
            return "Set SSL_CERT_FILE to the certificate of the authority that signed the server's."
        case RequestError(code="connect"):
            return "Check the base URL, that the server is running, and any proxy variables."
        case RequestError(code="silent"):
            return "Ask again, or raise timeout."
        case RequestError(status=403):
            return f"Check that the key in {source} may use this model from here."
        case RequestError(transient=True):
            return (
                f"Ask again in {error.wait:,.0f} s."
                if error.wait and error.wait > 1
                else "Ask again."
            )
    if "/v1/responses" in error.message:
        return "Use --protocol responses."
    named = re.search(r"temperature|max_tokens|effort", words(error))
    return f"Change or unset {named[0]}." if named else ""
