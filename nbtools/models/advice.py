"""Tell the user what to do about a request that failed for good."""

import re

from nbtools.errors import AuthError, ContextError, NotFoundError, QuotaError, RequestError
from nbtools.models import culprits
from nbtools.models.credentials import NO_VARIABLE, Key
from nbtools.models.remedies import words
from nbtools.protocols import failures
from nbtools.record import Round, Setup
from nbtools.util import fixes

_BY_KIND: dict[type[RequestError], str] = {
    QuotaError: "Add credit or raise the limit with the provider, or choose another model.",
    ContextError: (
        "Ask with fewer or smaller variables, files and tools, start afresh with %%ask --new "
        "(chat.reset() in Python), or use a larger model."
    ),
}
_OLLAMA_CONTEXT = (
    "Restart Ollama with a larger context, as with `OLLAMA_CONTEXT_LENGTH=32768 ollama serve`, "
    "or start afresh with %%ask --new (chat.reset() in Python)."
)
_OVER_THE_MINUTE = (
    "One request is more than this account may send in a minute. Send less, lower max_tokens, "
    "start afresh with %%ask --new (chat.reset() in Python), or raise the limit with the provider."
)
_BY_CODE = {
    "no_responses": "This server has no Responses API at that address. Choose another model.",
    "certificate": (
        "Set SSL_CERT_FILE to the certificate of the authority that signed the server's, "
        "as with `%env SSL_CERT_FILE=PATH`."
    ),
    "connect": "Check the base URL, that the server is running, and any proxy variables.",
    "silent": "Ask again, or raise timeout: `%config NBTools.timeout = 900` (timeout= in Python).",
}


def explained(error: RequestError, round: Round, url: str, key: Key, setup: Setup) -> RequestError:
    """A fresh exception that names the host and the fix. The old one's traceback holds the key."""
    source = round.host
    if error.status:
        source += f" answered {error.status}"
    final = type(error)(
        error.message,
        status=error.status,
        code=error.code,
        transient=error.transient,
        wait=error.wait,
    )
    if isinstance(error, ContextError) and isinstance(final, ContextError):
        final.context_tokens = error.context_tokens
        final.request_tokens = error.request_tokens
    fix = _for_the_key(error, key) or _for_the_address(error, round.model, url)
    fix = fix or culprits.refused_tool(error.message, round)
    fix = fix or _for_the_size(error) or _other(error, setup)
    final.args = (f"{source}: {final.message}\n{fix}".strip(),)
    return final


def blames_key(error: RequestError) -> bool:
    """Whether another key might do better: this one is wrong, has no credit or has no access."""
    return isinstance(error, AuthError | QuotaError) or _is_forbidden(error)


def _is_forbidden(error: RequestError) -> bool:
    return type(error) is RequestError and error.status == 403


def give_key(key: Key) -> str:
    """How to give a host its key."""
    if key.variable == NO_VARIABLE:
        how = (
            f"Put MY_KEY=… in a .env file, or run {fixes.set_key('MY_KEY')}. "
            "Then run `%chat --key-env MY_KEY` (key_env= in Python)."
        )
    else:
        how = (
            f"Set {key.variable} in a .env file or before Python starts, "
            f"or run {fixes.set_key(key.variable)}."
        )
    return f"{how} {key.note}".strip()


def _for_the_key(error: RequestError, key: Key) -> str:
    if not isinstance(error, AuthError) and not _is_forbidden(error):
        return ""
    if not key.value:
        return f"No key was sent. {give_key(key)}"
    if key.source == "prompt":
        return "The key that you typed was refused. Ask again, and you can type another."
    place = "api_key=" if key.source == "argument" else key.variable
    if key.file:
        place += f" in {key.file}"
    check = f"Check the key in {place}."
    if _is_forbidden(error):
        check = f"Check that the key in {place} may use this model from here."
    if key.source == "argument":
        return f"{check} Under the magics, `%chat --key-env NAME` takes one from a variable."
    if key.file:
        return f"{check} The next question reads that file again."
    return f"{check} To change it, run {fixes.set_key(key.variable)}."


def _for_the_address(error: RequestError, model: str, url: str) -> str:
    if not isinstance(error, NotFoundError):
        return ""
    if "model" in words(error):
        return f"Check the model's name, {model}."
    return f"Check the base URL and the protocol: the request went to {url}."


def _for_the_size(error: RequestError) -> str:
    if not failures.is_oversized(error):
        return ""
    if not isinstance(error, ContextError):
        return _OVER_THE_MINUTE
    if re.search(r"ollama_context|no user query", words(error)):
        return _OLLAMA_CONTEXT
    return _BY_KIND[ContextError]


def _other(error: RequestError, setup: Setup) -> str:
    known = _BY_KIND.get(type(error)) or _BY_CODE.get(error.code)
    if known:
        return known
    if error.transient:
        if error.wait and error.wait > 1:
            return f"Ask again in {error.wait:,.0f} s."
        return "Ask again."
    if "/v1/responses" in error.message:
        return "Run `%chat --protocol responses` (protocol= in Python)."
    setting = re.search(r"temperature|max_tokens|effort", words(error))
    if not setting:
        return ""
    name = setting[0]
    # nbtools may send these two of its own accord.
    if name in ("effort", "max_tokens") and getattr(setup, name) is None:
        return f"To choose {name} yourself, run `%config NBTools.{name} = VALUE`."
    return f"Change or unset {name}, as with `%config NBTools.{name} = None`."
