"""What providers say when they fail, as tables. `failures` reads an error with them.

Every pattern is searched for in the error's codes and message, in lower case.
"""

from typing import Literal

BAD_CALL = (
    r"tool_use_failed|malformed_(function_call|tool_use)|unexpected_tool_call"
    r"|error parsing tool call"
)
"""The server rejected the model's call: Groq's code, Gemini's stop reason, Ollama's words."""

Meaning = Literal["bad_call", "quota", "oversized", "rate_limit", "context"]

MEANINGS: list[tuple[Meaning, str]] = [
    ("bad_call", BAD_CALL),
    # These last, though the rest of the message reads like a rate limit.
    ("quota", r"arrearage|free allocated quota exceeded|freetieronly"),  # DashScope
    ("quota", r"quotaid\W+\w*perday"),  # Gemini
    ("quota", r"free-models-per-day"),  # OpenRouter
    ("quota", r"^(1113|130[89]|131[013-9]|132[01])\b"),  # Zhipu
    # One request is larger than a whole minute's allowance, so waiting cannot help.
    ("oversized", r"request too large.{0,200}per min"),  # Groq, OpenAI
    # These pass, though the rest of the message reads like an empty account or a full context.
    ("rate_limit", r"#(token|rate)-limit|\bthrottling\b"),  # DashScope
    ("rate_limit", r"^(1302|1305)\b"),  # Zhipu
    ("rate_limit", r"(tokens|requests) per min"),
    ("quota", r"insufficient[_ ](user_)?(quota|balance|credits)|credit.balance"),
    ("quota", r"billing_(hard|error)|(spend|usage)_limit|api usage limits|exceeded_current_quota"),
    ("quota", r"余额不足|额度不足|额度已用尽"),
    ("context", r"context_length_exceeded|(prompt|input) is too long|maximum context length"),
    ("context", r"input length|exceed.{0,30}(context|token limit|number of tokens)"),
    ("context", r"request.too.large|maximum prompt length|prompt exceeds max length"),
    ("context", r"longer than the (model's context|maximum model) length"),  # SGLang, vLLM
    ("context", r"n_keep.{0,40}n_ctx|trying to keep the first"),  # LM Studio
    # Ollama has dropped the question to make room, and Qwen's template misses it.
    ("context", r"no user query found"),
]
"""The first row that fits decides."""

BAD_KEY = (
    r"authentication_error|(invalid|incorrect).api.key|api.key.{0,12}(invalid|not valid|expired)"
    r"|(pass|provide) a valid api.key"
)
NO_MODEL = r"model_not_found|invalid.model|not a valid model|model.{0,80}not (exist|found)"

POLICY = r"content_filter|_policy|policy_violation|data_?inspection_?failed"
"""The codes with which a provider objects to what a request says."""

PERMANENT = (
    rf"{POLICY}|invalid|permission|not_found|unsupported|data_residency"
    r"|(^|[ _])image(_|\b)"
)
"""The codes of errors that come inside a reply, with no status, and would come again."""

CONTEXT_SIZES = [
    r"maximum (?:context|prompt) length (?:is|of) (\d+)",  # OpenAI, vLLM, DeepSeek, xAI
    r"(\d+) maximum context length",  # Mistral
    r"\d(?: tokens)? > (\d+)",  # Anthropic
    r"n_ctx\W+(\d+)",  # llama.cpp, LM Studio
    r"context (?:length|size) (?:\(|of only |of |is )(\d+)",  # SGLang, LM Studio
    r"maximum model length of (\d+)",  # vLLM
    r"tokens allowed \((\d+)",  # Gemini
    r"token limit: (\d+)",  # Moonshot
    r"input length should be \[\d+, ?(\d+)",  # DashScope
    r"limit of (\d+) tokens",  # OpenAI
]
REQUEST_SIZES = [
    r"(?:resulted in|requested|contains|request has)\W+(?:about |a total of )?(\d+)",
    r"too long: (\d+)",  # Anthropic
    r"context limit: (\d+) \+",  # Anthropic
    r"(?:n_prompt_tokens|n_keep)\W+(\d+)",  # llama.cpp, LM Studio
    r"keep the first (\d+)",  # LM Studio
    r"(?:input|request|token count|prompt) \((?:length )?(\d+)",  # SGLang, Gemini, vLLM
]

WAITS = [
    r"retrydelay\W+([\d.]+s)",  # Gemini
    r"(?:try again|retry) (?:in|after) ((?:[\d.]+ ?(?:ms|[hms])[a-z]* ?)+)",  # OpenAI, Groq, Azure
]
"""Each captures a duration, such as "1m4.2s" or "20 seconds"."""
