"""What kind of failure an error body describes, and whether another attempt could help."""

import json

import pytest

from nbtools.errors import AuthError, ContextError, NotFoundError, QuotaError, RequestError
from nbtools.protocols import failures


@pytest.mark.parametrize(
    ("status", "error", "kind", "transient"),
    [
        (400, {"message": "Bad field"}, RequestError, False),
        (400, {"code": "tool_use_failed"}, failures.BadCallError, False),
        (400, {"message": "prompt is too long"}, ContextError, False),
        (400, {"message": "API key not valid"}, AuthError, False),
        (400, {"message": "The model m does not exist"}, NotFoundError, False),
        (401, {}, AuthError, False),
        (402, {}, QuotaError, False),
        (403, {"message": "余额不足"}, QuotaError, False),
        (405, {}, NotFoundError, False),
        (408, {}, RequestError, True),
        (413, {}, ContextError, False),
        (429, {}, RequestError, True),
        (429, {"code": "insufficient_quota"}, QuotaError, False),
        (429, {"details": {"error_code": "spend_limit"}}, QuotaError, False),
        (500, {"message": "invalid api key"}, RequestError, True),
        (500, {"message": "maximum context length"}, ContextError, False),
    ],
)
def test_kinds(status, error, kind, transient):
    failure = failures.from_status(status, json.dumps({"error": error}))
    assert (type(failure), failure.status, failure.transient) == (kind, status, transient)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('{"error": {"message": "a\\n b"}}', "a b"),
        ('[{"error": {"message": "a"}}]', "a"),
        ('{"error": "a"}', "a"),
        ('{"msg": "a"}', "a"),
        ('{"message": {"detail": "a"}}', "a"),
        ('{"detail": [{"loc": "x", "msg": "a", "input": "my text"}]}', "x: a"),
        ('{"error": {"message": "a", "metadata": {"raw": "b"}}}', "a: b"),
        (" <html><TITLE>Bad gateway</TITLE>", "an HTML page, not an API reply: Bad gateway"),
        ("<h1>No</h1>", "an HTML page, not an API reply: <h1>No</h1>"),
        ("x" * 1000, "x" * 199 + "…"),
        (json.dumps({"message": "x" * 1000}), "x" * 599 + "…"),
        ("", "an empty body"),
    ],
    ids=lambda text: text[:30],
)
def test_messages(body, message):
    assert failures.from_status(400, body).message == message


@pytest.mark.parametrize(
    ("data", "status", "transient"),
    [
        ({"error": {"type": "overloaded_error"}}, None, True),
        ({"error": {"type": "invalid_request_error"}}, None, False),
        ({"code": 503}, 503, True),
        ({"error": {"code": 400}}, 400, False),
        ({"hello": "world"}, None, False),
        ([], None, False),
    ],
)
def test_errors_after_status_200(data, status, transient):
    failure = failures.inside_reply(data)
    assert (failure.status, failure.transient) == (status, transient)
