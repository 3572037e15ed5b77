"""Tell from a bare name whether a model is OpenAI's, and if it is not, where it may be.

A question goes to OpenAI only under a name of one of its families. Any other name is refused, and
never sent on a guess: `deepseek-r1` may be at DeepSeek, or on the user's own Ollama.
"""

import re

from nbtools import keys
from nbtools.models.providers import BY_NAME, PROVIDERS
from nbtools.util.text import suggest

_OPENAI = re.compile(
    r"ft:.+|chat-latest|o\d+(-[\w.-]+)?|(gpt|chatgpt|codex|computer-use|davinci|babbage)-[\w.-]+",
    re.IGNORECASE,
)
# These look like OpenAI's names, but are weights that people run elsewhere.
_OPEN_WEIGHTS = re.compile(r"gpt-(oss|j|neox?|2|sw3)\b.*|.*\.gguf", re.IGNORECASE)
# Bedrock's ids begin with the maker, and before that perhaps a region.
_BEDROCK = re.compile(r"([a-z]+\.)?(anthropic|openai|amazon|meta|mistral|deepseek|qwen)\.[a-z]")

# How a family's names begin, and the provider that serves it.
_FAMILIES = {
    "deepseek": "deepseek",
    "qwen": "qwen",
    "qwq": "qwen",
    "kimi": "moonshot",
    "moonshot": "moonshot",
    "gemini": "gemini",
    "mistral": "mistral",
    "ministral": "mistral",
    "magistral": "mistral",
    "codestral": "mistral",
    "devstral": "mistral",
    "glm": "zhipu",
    "doubao": "ark",
    "ep-": "ark",
    "minimax": "minimax",
    "grok": "xai",
}
_ANYWHERE = (
    "Write PROVIDER/NAME, such as openai/NAME or ollama/NAME, "
    "or give its server: %chat NAME --base-url URL (base_url= in Python)."
)


def is_openai(model: str) -> bool:
    return bool(_OPENAI.fullmatch(model)) and not _OPEN_WEIGHTS.fullmatch(model)


def refusal(model: str) -> str:
    """What to tell a user whose model's name does not say where it runs."""
    if model.startswith("sk-") or keys.looks_random(model):
        # It is not repeated, since the output is saved with the notebook.
        return f"That looks like a key, and not like a model's name. {_ANYWHERE}"
    if model.lower() in BY_NAME:
        return f"{model} is a provider. Name one of its models, as in {model.lower()}/NAME."
    if model.lower().endswith(".gguf"):
        return f"To run that file on this machine, write local/{model}."
    prefix, slash, _ = model.partition("/")
    if model.startswith("accounts/"):
        return f"That is how Fireworks names a model. Write fireworks/{model}."
    if slash:
        return (
            f"There is no provider {prefix!r}.{suggest(prefix, [*BY_NAME, 'local'])} "
            f"If that is a model's id, put its provider first, as in huggingface/{model}. "
            f"Give a base URL with --base-url or base_url=, or use one of: {', '.join(PROVIDERS)}."
        )
    return f"The name {model} does not say where the model runs.{_guess(model)} {_ANYWHERE}"


def _guess(model: str) -> str:
    """A sentence that offers the likeliest whole name, or nothing."""
    from nbtools.models.local.catalog import KNOWN

    lowered = model.lower()
    if f"local/{lowered}" in KNOWN or lowered.startswith("smol"):
        return suggest(f"local/{lowered}", KNOWN)
    if _BEDROCK.match(lowered):
        return f" Did you mean bedrock/{model}?"
    if ":" in model:
        # A tag, as in qwen3:4b, is Ollama's way to name a size.
        return f" Did you mean ollama/{model}?"
    for start, provider in _FAMILIES.items():
        if lowered.startswith(start):
            return f" Did you mean {provider}/{model}?"
    if re.match(r"gpt ?\d(\.\d+|o)?(-|$)", lowered):
        return f" Did you mean gpt-{lowered.removeprefix('gpt').strip()}?"
    return suggest(model, ["local", *(f"{name}/NAME" for name in PROVIDERS)])
