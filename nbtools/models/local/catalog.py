"""What each local name means, and where its file lives."""

import os
from dataclasses import dataclass
from pathlib import Path

from nbtools.errors import ConfigError
from nbtools.util import cache
from nbtools.util.text import suggest


@dataclass(frozen=True)
class Source:
    """Weights on the Hugging Face hub: a GGUF file, or safetensors to convert."""

    repo: str
    files: tuple[str, ...] = ("model.safetensors",)
    revision: str = "main"


@dataclass(frozen=True)
class Model:
    """A model to serve.

    Attributes:
        source: Where to get it, or the user's own file.
        context: The size of its context window, in tokens.
        template: A file in `templates/` to use in the place of its own chat template.
        call_opening: How a call starts in that template.
    """

    name: str
    source: Source | Path
    context: int = 16384
    template: str | None = None
    call_opening: str | None = None

    @property
    def path(self) -> Path:
        """The GGUF file. One in the cache exists only once it is complete."""
        if isinstance(self.source, Path):
            return self.source
        return cache.folder() / "models" / f"{self.name}.gguf"


DEFAULT = Model(
    "qwen3.5-4b",
    Source(
        "unsloth/Qwen3.5-4B-GGUF",
        files=("Qwen3.5-4B-Q4_K_M.gguf",),
        revision="e87f176479d0855a907a41277aca2f8ee7a09523",
    ),
)
# SmolLM3's own chat template drops earlier calls and SmolLM2's ignores tools, so they get ours.
FALLBACK = Model(
    "smollm3-3b",
    Source(
        "HuggingFaceTB/SmolLM3-3B",
        files=("model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"),
    ),
    template="smollm3-3b.jinja",
    call_opening="<tool_call>\n",
)
SMALL = Model(
    "smollm2-1.7b",
    Source("HuggingFaceTB/SmolLM2-1.7B-Instruct"),
    context=8192,
    template="smollm2-1.7b.jinja",
    call_opening="<tool_call>[",
)
TINY = Model(
    "smollm2-135m",
    Source("HuggingFaceTB/SmolLM2-135M-Instruct"),
    context=8192,
    template="smollm2-135m.jinja",
    call_opening="<tool_call>[",
)
KNOWN = {f"local/{model.name}": model for model in (DEFAULT, FALLBACK, SMALL, TINY)}

# What can take the default's place, best first. TINY cannot, since its answers are only for tests.
STAND_INS = (FALLBACK, SMALL)


def context_of(name: str) -> int:
    """The size of a model's context. Plain `local` may turn out to mean any stand-in."""
    if name.lower() == "local":
        return min(model.context for model in (DEFAULT, *STAND_INS))
    return find(name).context


def find(name: str) -> Model:
    """The model that `local/NAME` or `local/PATH.gguf` names."""
    lowered = name.lower()
    if lowered in KNOWN:
        return KNOWN[lowered]
    if lowered.startswith("local/") and lowered.endswith(".gguf"):
        path = _absolute(name[len("local/") :])
        return Model(path.stem, path)
    choices = ", ".join(["local", *KNOWN])
    raise ConfigError(
        f"Unknown local model {name!r}.{suggest(name, KNOWN)} Choose {choices} or local/PATH.gguf."
    )


def _absolute(path: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))
