"""Temporary."""


def mended(source: str) -> str:
    return source.lstrip()
