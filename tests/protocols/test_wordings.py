"""Each provider's way of saying that it is out of credit, out of room or busy."""

import json

import pytest

from nbtools.errors import AuthError, ContextError, QuotaError, RequestError
from nbtools.protocols import failures

TOKEN_LIMIT = "For details, see: https://help.aliyun.com/zh/model-studio/error-code#token-limit"
OVER_QUOTA = "You exceeded your current quota, please check your plan and billing details."


def failure(status, message="No.", **fields):
    return failures.from_status(status, json.dumps([{"error": {"message": message, **fields}}]))


def gemini(quota):
    return [{"violations": [{"quotaId": quota}]}, {"retryDelay": "34s"}]


@pytest.mark.parametrize(
    ("error", "kind", "transient"),
    [
        (failure(429, f"{OVER_QUOTA} {TOKEN_LIMIT}", code="insufficient_quota"), RequestError, True),
        (failure(429, OVER_QUOTA, code="insufficient_quota"), QuotaError, False),
        (failure(429, f"Free allocated quota exceeded. {TOKEN_LIMIT}"), QuotaError, False),
        (failure(400, "Access denied.", code="Arrearage"), QuotaError, False),
        (failure(429, OVER_QUOTA, details=gemini("RequestsPerMinutePerProject")), RequestError, True),
        (failure(429, OVER_QUOTA, details=gemini("RequestsPerDayPerProject")), QuotaError, False),
        (failure(400, "Please pass a valid API key", code=400), AuthError, False),
        (failure(413, "Request too large for model `m` on tokens per minute (TPM): Limit 6000"), RequestError, False),
        (failure(429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000"), RequestError, False),
        (failure(429, "This would exceed the token limit of 30,000 input tokens per minute"), RequestError, True),
        (failure(500, "no user query found in messages"), ContextError, False),
        *[(failure(429, code=str(code)), QuotaError, False) for code in (1113, *range(1308, 1312), *range(1313, 1322))],
        *[(failure(429, code=str(code)), RequestError, True) for code in (1302, 1305, 1312)],
    ],
)  # fmt: skip
def test_meanings(error, kind, transient):
    assert (type(error), error.transient) == (kind, transient)


@pytest.mark.parametrize(
    ("message", "context", "sent"),
    [
        ("This model's maximum context length is 8192 tokens. However, your messages resulted in 9000 tokens.", 8192, 9000),
        ("This endpoint's maximum context length is 8,192 tokens. However, you requested about 9,000 tokens", 8192, 9000),
        ("prompt is too long: 210000 tokens > 200000 maximum", 200000, 210000),
        ("input length and `max_tokens` exceed context limit: 199000 + 8192 > 200000", 200000, 199000),
        ("The input (9000 tokens) is longer than the model's context length (8192 tokens).", 8192, 9000),
        ("The number of tokens to keep is greater (n_keep: 9000 >= n_ctx: 4096)", 4096, 9000),
        ("Trying to keep the first 9000 tokens. The model is loaded with context length of only 4096 tokens", 4096, 9000),
        ("The input token count (9000) exceeds the maximum number of tokens allowed (8192).", 8192, 9000),
        ("Your request exceeded model token limit: 8192 (requested: 9000)", 8192, 9000),
        ("Range of input length should be [1, 30720]", 30720, None),
        ("Your input exceeds the context window of this model.", None, None),
    ],
)  # fmt: skip
def test_an_overflow_gives_the_sizes_that_the_server_states(message, context, sent):
    error = failure(400, message)
    assert (type(error), error.context_tokens, error.request_tokens) == (
        ContextError,
        context,
        sent,
    )


def test_sizes_in_fields_of_their_own():
    error = failure(400, "the request exceeds the context size", n_prompt_tokens=9000, n_ctx=4096)
    assert (error.context_tokens, error.request_tokens) == (4096, 9000)


@pytest.mark.parametrize(
    ("error", "seconds"),
    [
        (failure(429, details=gemini("PerMinute")), 34),
        (failure(429, "Please try again in 4.2s. Need more tokens?"), 4.2),
        (failure(429, "Please try again in 250ms."), 0.25),
        (failure(429, "Please try again in 1h7m12.5s"), 4032.5),
        (failure(429, "Please retry after 20 seconds."), 20),
        (failure(429, "Try again in 2 minutes"), 120),
        (failure(429, "word " * 200 + "Please retry in 30.5s."), 30.5),
        (failure(429, "Try again in ...s, or later"), None),
    ],
)
def test_a_wait_in_the_body(error, seconds):
    assert error.wait == pytest.approx(seconds)


@pytest.mark.parametrize(
    ("code", "transient"),
    [
        ("bio_policy", False),
        ("misalignment_policy_violation", False),
        ("data_residency_mismatch", False),
        ("image_too_large", False),
        ("image_parse_error", False),
        ("empty_image_file", False),
        ("server_error", True),
        ("rate_limit_exceeded", True),
        ("vector_store_timeout", True),
    ],
)
def test_codes_inside_a_stream(code, transient):
    assert failures.inside_reply({"error": {"code": code, "message": "No."}}).transient == transient
