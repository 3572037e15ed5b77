"""The providers that `provider/model` can name."""

import os
from dataclasses import dataclass

from nbtools.protocols.base import Quirk


@dataclass(frozen=True)
class Provider:
    """A service, or a kind of local server, and what is known of it in advance."""

    name: str
    base: str
    """Its usual base URL. It is empty where each customer has their own."""
    keys: tuple[str, ...] = ()
    """The variables that may hold its key, best first."""
    quirks: tuple[Quirk, ...] = ()
    protocol: str = "chat"
    needs_key: bool = True
    variable: str = ""
    """The variable that moves it, where that is not NAME_BASE_URL."""

    @property
    def base_variable(self) -> str:
        return self.variable or f"{self.name.upper()}_BASE_URL"

    @property
    def moved_to(self) -> str:
        """The base URL that the environment gives it, if any."""
        return os.environ.get(self.base_variable, "").strip()


_DASHSCOPE = "https://dashscope.aliyuncs.com/compatible-mode/v1"
_DASHSCOPE_ABROAD = "https://dashscope-intl.aliyuncs.com/compatible-mode/v1"
_MOONSHOT_KEYS = ("MOONSHOT_API_KEY", "MOONSHOTAI_API_KEY")
LLAMA_CPP: tuple[Quirk, ...] = ("no_named_choice", "no_keep_alive", "no_pdfs")

PROVIDERS = {
    provider.name: provider
    for provider in [
        Provider("openai", "https://api.openai.com/v1", ("OPENAI_API_KEY",),
                 ("max_completion_tokens",), protocol="responses"),
        Provider("anthropic", "https://api.anthropic.com/v1",
                 ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"), protocol="messages"),
        Provider("azure", "", ("AZURE_OPENAI_API_KEY",), ("max_completion_tokens", "no_pdfs"),
                 variable="AZURE_OPENAI_ENDPOINT"),
        Provider("deepseek", "https://api.deepseek.com/v1", ("DEEPSEEK_API_KEY",),
                 ("needs_reasoning",)),
        Provider("qwen", _DASHSCOPE, ("DASHSCOPE_API_KEY",), ("no_pdfs",),
                 variable="DASHSCOPE_BASE_URL"),
        Provider("qwen-intl", _DASHSCOPE_ABROAD, ("DASHSCOPE_API_KEY",), ("no_pdfs",),
                 variable="DASHSCOPE_BASE_URL"),
        Provider("moonshot", "https://api.moonshot.ai/v1", _MOONSHOT_KEYS),
        Provider("moonshot-cn", "https://api.moonshot.cn/v1", _MOONSHOT_KEYS,
                 variable="MOONSHOT_BASE_URL"),
        Provider("gemini", "https://generativelanguage.googleapis.com/v1beta/openai",
                 ("GEMINI_API_KEY",)),
        Provider("openrouter", "https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",)),
        Provider("groq", "https://api.groq.com/openai/v1", ("GROQ_API_KEY",)),
        Provider("mistral", "https://api.mistral.ai/v1", ("MISTRAL_API_KEY",),
                 ("nine_character_ids", "no_user_after_tool")),
        Provider("ollama", "http://localhost:11434/v1", quirks=("no_pdfs",), needs_key=False),
        Provider("ollama-cloud", "https://ollama.com/v1", ("OLLAMA_API_KEY",), ("no_pdfs",),
                 variable="OLLAMA_CLOUD_BASE_URL"),
        Provider("vllm", "http://localhost:8000/v1", ("VLLM_API_KEY",), ("no_pdfs",),
                 needs_key=False),
        Provider("llamacpp", "http://localhost:8080/v1", quirks=LLAMA_CPP, needs_key=False),
        Provider("lmstudio", "http://localhost:1234/v1", quirks=("no_named_choice",),
                 needs_key=False),
    ]
}  # fmt: skip

KEY_VARIABLES = {variable for provider in PROVIDERS.values() for variable in provider.keys}
