"""The copy of a request and its response that enters the record, with no secret in it.

For a URL's query and for headers, only what is known to be harmless is shown.
"""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import unquote, urlsplit

from nbtools import keys
from nbtools.models.credentials import Key
from nbtools.record import curl

_OPEN_HEADERS = ("content-type", "user-agent", "anthropic-version", "anthropic-beta")
_OPEN_PARAMETERS = ("api-version", "api_version", "version", "beta", "alt")


def url(sent: str, secrets: Sequence[str]) -> str:
    start, path, query = _pieces(sent)
    if "%" not in path:
        return start + keys.hide(path, secrets) + query
    segments = [_segment(segment, secrets) for segment in path.split("/")]
    return start + "/".join(segments) + query


@functools.lru_cache(maxsize=64)
def _pieces(sent: str) -> tuple[str, str, str]:
    """A URL's scheme and host, its path, and its query. All but the path are safe to show."""
    parts = urlsplit(sent)
    _, at, host = parts.netloc.rpartition("@")
    start = f"{parts.scheme}://{keys.HIDDEN}@{host}" if at else f"{parts.scheme}://{host}"
    if not parts.query:
        return start, parts.path, ""
    return start, parts.path, "?" + "&".join(map(_parameter, parts.query.split("&")))


def _segment(written: str, secrets: Sequence[str]) -> str:
    decoded = unquote(written)
    hidden = keys.hide(decoded, secrets)
    return written if hidden == decoded else hidden


def _parameter(field: str) -> str:
    name, equals, _ = field.partition("=")
    if name.lower() in _OPEN_PARAMETERS:
        return field
    return f"{name}={keys.HIDDEN}" if equals else keys.HIDDEN


def request_headers(sent: Mapping[str, str], key: Key, url: str) -> dict[str, str]:
    shown = {}
    for name, value in sent.items():
        if name in _OPEN_HEADERS:
            shown[name] = value
        elif key.value and value in (key.value, f"Bearer {key.value}"):
            shown[name] = value.removesuffix(key.value) + keys.HIDDEN
        else:
            shown[name] = keys.HIDDEN_VALUE
    if "@" in _pieces(url)[0]:
        # httpx sends a URL's user and password in this header, in place of any key.
        shown["authorization"] = f"Basic {keys.HIDDEN}"
    return shown


def response_headers(
    received: Iterable[tuple[bytes, bytes]], secrets: Sequence[str]
) -> list[tuple[str, str]]:
    shown = []
    for raw_name, raw_value in received:
        name = raw_name.decode("latin-1").lower()
        if "cookie" in name:
            shown.append((name, keys.HIDDEN_VALUE))
        else:
            shown.append((name, keys.hide(raw_value.decode("latin-1"), secrets)))
    return shown


def secrets_in(fields: Any, name: str = "") -> Iterator[str]:
    """The secrets in `extra_body`, at any depth."""
    if isinstance(fields, Mapping):
        for inner_name, value in fields.items():
            yield from secrets_in(value, str(inner_name))
    elif isinstance(fields, list | tuple):
        for value in fields:
            yield from secrets_in(value, name)
    elif isinstance(fields, str):
        # A scheme such as "Bearer" is no part of the secret.
        secret = fields.removeprefix("Bearer ")
        if keys.is_secret(name, secret):
            yield secret


def extra_body(fields: Any, secrets: Sequence[str], path: tuple[str, ...] = ()) -> Any:
    """A copy with `secrets` hidden. Once encoded, one with a quotation mark would be missed."""
    if isinstance(fields, Mapping):
        return {
            name: extra_body(value, secrets, (*path, str(name))) for name, value in fields.items()
        }
    if isinstance(fields, list | tuple):
        return [extra_body(value, secrets, (*path, str(n))) for n, value in enumerate(fields)]
    if isinstance(fields, str):
        return keys.hide(fields, secrets).replace(keys.HIDDEN, curl.hidden_field("_".join(path)))
    return fields
