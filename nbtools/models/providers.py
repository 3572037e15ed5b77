"""The providers that `provider/model` can name."""

import re
from dataclasses import dataclass
from functools import cached_property

from nbtools.models import base_urls
from nbtools.protocols.base import Quirk


@dataclass(frozen=True)
class Provider:
    """A service, or a kind of local server, and what is known of it in advance."""

    name: str
    base: str
    """Its usual base URL. It is empty where each customer has their own, and may hold {region}."""
    keys: tuple[str, ...] = ()
    """The variables that may hold its key, best first."""
    quirks: tuple[Quirk, ...] = ()
    protocol: str = "chat"
    needs_key: bool = True
    variable: str = ""
    """The variable that moves it, where that is not NAME_BASE_URL."""
    aliases: tuple[str, ...] = ()
    """The other names that people type for it."""
    other_hosts: str = ""
    """A pattern for the hosts that are its own, beside the one in `base`."""

    @property
    def base_variable(self) -> str:
        return self.variable or f"{self.name.upper()}_BASE_URL"

    @cached_property
    def base_variables(self) -> tuple[str, ...]:
        """Other libraries read NAME_API_BASE, and the key beside it is for that host too."""
        older = self.base_variable.replace("_BASE_URL", "_API_BASE")
        return tuple(dict.fromkeys([self.base_variable, older]))

    @property
    def is_regional(self) -> bool:
        return "{region}" in self.base

    def lives_at(self, site: str) -> bool:
        """Whether a scheme, host and port are the provider's own."""
        if site == self._usual_site:
            return True
        return bool(self.other_hosts and re.fullmatch(f"https://({self.other_hosts}):443", site))

    @cached_property
    def _usual_site(self) -> str | None:
        if not self.base or self.is_regional:
            return None
        return base_urls.site(base_urls.parsed(self.base))


_DASHSCOPE = "https://dashscope.aliyuncs.com/compatible-mode/v1"
_DASHSCOPE_ABROAD = "https://dashscope-intl.aliyuncs.com/compatible-mode/v1"
_MOONSHOT_KEYS = ("MOONSHOT_API_KEY", "MOONSHOTAI_API_KEY")
_GLM: tuple[Quirk, ...] = ("no_forcing", "no_named_choice")
LLAMA_CPP: tuple[Quirk, ...] = ("no_named_choice", "no_keep_alive", "no_pdfs")

PROVIDERS = {
    provider.name: provider
    for provider in [
        Provider("openai", "https://api.openai.com/v1", ("OPENAI_API_KEY",),
                 ("max_completion_tokens",), protocol="responses",
                 other_hosts=r"[a-z]+\.api\.openai\.com"),
        Provider("anthropic", "https://api.anthropic.com/v1",
                 ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"), protocol="messages"),
        Provider("azure", "", ("AZURE_OPENAI_API_KEY",), ("max_completion_tokens", "no_pdfs"),
                 variable="AZURE_OPENAI_ENDPOINT"),
        Provider("deepseek", "https://api.deepseek.com/v1", ("DEEPSEEK_API_KEY",),
                 ("needs_reasoning",)),
        Provider("qwen", _DASHSCOPE, ("DASHSCOPE_API_KEY",), ("no_pdfs",),
                 variable="DASHSCOPE_BASE_URL", aliases=("dashscope", "bailian", "tongyi")),
        Provider("qwen-intl", _DASHSCOPE_ABROAD, ("DASHSCOPE_API_KEY",), ("no_pdfs",),
                 variable="DASHSCOPE_BASE_URL", aliases=("dashscope-intl",)),
        Provider("moonshot", "https://api.moonshot.ai/v1", _MOONSHOT_KEYS, aliases=("kimi",)),
        Provider("moonshot-cn", "https://api.moonshot.cn/v1", _MOONSHOT_KEYS,
                 variable="MOONSHOT_BASE_URL", aliases=("kimi-cn",)),
        Provider("gemini", "https://generativelanguage.googleapis.com/v1beta/openai",
                 ("GEMINI_API_KEY",)),
        Provider("openrouter", "https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",)),
        Provider("groq", "https://api.groq.com/openai/v1", ("GROQ_API_KEY",)),
        Provider("mistral", "https://api.mistral.ai/v1", ("MISTRAL_API_KEY",),
                 ("nine_character_ids", "no_user_after_tool")),
        Provider("zhipu", "https://open.bigmodel.cn/api/paas/v4",
                 ("ZHIPU_API_KEY", "ZHIPUAI_API_KEY"), _GLM,
                 aliases=("glm", "zhipuai", "bigmodel")),
        Provider("zai", "https://api.z.ai/api/paas/v4", ("ZAI_API_KEY",), _GLM,
                 aliases=("z.ai", "zhipu-intl", "glm-intl")),
        Provider("ark", "https://ark.cn-beijing.volces.com/api/v3",
                 ("ARK_API_KEY", "VOLCENGINE_API_KEY"), aliases=("doubao", "volcengine")),
        Provider("siliconflow", "https://api.siliconflow.cn/v1",
                 ("SILICONFLOW_CN_API_KEY", "SILICONFLOW_API_KEY"), aliases=("siliconflow-cn",)),
        Provider("siliconflow-intl", "https://api.siliconflow.com/v1", ("SILICONFLOW_API_KEY",),
                 variable="SILICONFLOW_BASE_URL"),
        # These paths mean Messages. The same hosts speak Chat Completions under /v1.
        Provider("minimax", "https://api.minimax.io/anthropic/v1", ("MINIMAX_API_KEY",),
                 aliases=("minimax-intl",)),
        Provider("minimax-cn", "https://api.minimaxi.com/anthropic/v1", ("MINIMAX_API_KEY",),
                 variable="MINIMAX_BASE_URL"),
        Provider("xai", "https://api.x.ai/v1", ("XAI_API_KEY",), aliases=("grok",)),
        Provider("together", "https://api.together.xyz/v1", ("TOGETHER_API_KEY",),
                 aliases=("together_ai",), other_hosts=r"api\.together\.ai"),
        Provider("fireworks", "https://api.fireworks.ai/inference/v1", ("FIREWORKS_API_KEY",),
                 aliases=("fireworks_ai",)),
        Provider("cerebras", "https://api.cerebras.ai/v1", ("CEREBRAS_API_KEY",)),
        Provider("huggingface", "https://router.huggingface.co/v1", ("HF_TOKEN",),
                 aliases=("hf",)),
        Provider("bedrock", "https://bedrock-mantle.{region}.api.aws",
                 ("AWS_BEARER_TOKEN_BEDROCK",), aliases=("aws",),
                 other_hosts=r"bedrock-mantle\.[a-z0-9-]+\.api\.aws"),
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
BASE_VARIABLES = {
    variable for provider in PROVIDERS.values() for variable in provider.base_variables
}
REGION_VARIABLES = ("AWS_REGION", "AWS_DEFAULT_REGION")

BY_NAME = {
    name: provider for provider in PROVIDERS.values() for name in (provider.name, *provider.aliases)
}
"""Each provider under its name and under each of its aliases."""
