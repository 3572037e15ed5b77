"""Tell the user what to do about a request that failed for good."""

import re

from nbtools.errors import AuthError, ContextError, NotFoundError, QuotaError, RequestError
from nbtools.models.credentials import NO_VARIABLE, Key
from nbtools.models.remedies import words
from nbtools.record import Round

_BY_KIND: dict[type[RequestError], str] = {
    QuotaError: "Add credit or raise the limit with the provider, or choose another model.",
    ContextError: "Start afresh with %%ask --new or chat.reset(), or choose a larger model.",
}
_BY_CODE = {
    "certificate": (
        "Set SSL_CERT_FILE to the certificate of the authority that signed the server's."
    ),
    "connect": "Check the base URL, that the server is running, and any proxy variables.",
    "silent": "Ask again, or raise timeout.",
}


def explained(error: RequestError, round: Round, url: str, key: Key) -> RequestError:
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
    fix = _for_the_key(error, key) or _for_the_address(error, round.model, url) or _other(error)
    final.args = (f"{source}: {final.message}\n{fix}".strip(),)
    return final


def _for_the_key(error: RequestError, key: Key) -> str:
    source = key.variable
    if source == NO_VARIABLE:
        source = "api_key= or --key-env NAME"
    if isinstance(error, AuthError):
        if key.value:
            return f"Check the key in {source}."
        return f"No key was sent; give one in {source}."
    if type(error) is RequestError and error.status == 403:
        return f"Check that the key in {source} may use this model from here."
    return ""


def _for_the_address(error: RequestError, model: str, url: str) -> str:
    if not isinstance(error, NotFoundError):
        return ""
    if "model" in words(error):
        return f"Check the model's name, {model}."
    return f"Check the base URL and the protocol: the request went to {url}."


def _other(error: RequestError) -> str:
    known = _BY_KIND.get(type(error)) or _BY_CODE.get(error.code)
    if known:
        return known
    if error.transient:
        if error.wait and error.wait > 1:
            return f"Ask again in {error.wait:,.0f} s."
        return "Ask again."
    if "/v1/responses" in error.message:
        return "Use --protocol responses."
    setting = re.search(r"temperature|max_tokens|effort", words(error))
    if setting:
        return f"Change or unset {setting[0]}."
    return ""
