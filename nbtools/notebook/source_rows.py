"""The rows of %chat that say where the URL and the key came from. None shows any of a key."""

from nbtools.errors import Error
from nbtools.models.credentials import NO_VARIABLE, Key
from nbtools.models.endpoint import Endpoint
from nbtools.models.route import Route
from nbtools.models.sources import Variable


def rows(route: Route) -> list[list[str]]:
    """This reads the sources anew, so `route.endpoint` is up to date afterwards."""
    if route.endpoint is None or route.endpoint.is_local:
        return []
    try:
        model = route.model()
        key = model.credentials.find_key(model.endpoint)
    except Error as error:
        return [["Key", str(error)]]
    is_expected = model.credentials.expects_key(model.endpoint)
    return [["URL", _url_source(route, model.endpoint)], ["Key", _key_source(key, is_expected)]]


def _url_source(route: Route, endpoint: Endpoint) -> str:
    if route.selection.base_url:
        return "from --base-url"
    if endpoint.moved_by:
        return f"from {endpoint.moved_by.place}"
    return "the provider's own"


def _key_source(key: Key, is_expected: bool) -> str:
    if not key.value:
        return f"{_no_key(key, is_expected)} {key.note}".strip()
    if key.source == "argument":
        return "from api_key="
    if key.source == "prompt":
        return "typed at the prompt"
    return f"from {Variable(key.variable, '', key.file).place}"


def _no_key(key: Key, is_expected: bool) -> str:
    if not is_expected or key.variable == NO_VARIABLE:
        return "none is sent."
    return f"none yet. Set {key.variable} in the environment or in .env, or type it when asked."
