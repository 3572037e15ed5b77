"""Text for an object that has no better description than its own `str`."""

import re
from typing import Any

# Python writes an object's address inside angle brackets. One elsewhere is the user's own data.
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+(?=.{0,300}>)")
_CELL_FILE = re.compile(r"(?<!\S)\S*ipykernel_\d+[/\\]\d+\.py")


def text_of(value: Any) -> str:
    """The object's `str`, unless that would fail or tell the model nothing."""
    if _is_displayed_text(value):
        return str(value.data)
    return without_addresses(str(value))


def without_addresses(text: str) -> str:
    """Drop memory addresses and cells' file names, which change and so would fail a replay."""
    text = _ADDRESS.sub("", text)
    return _CELL_FILE.sub("cell", text) if "ipykernel_" in text else text


def _is_displayed_text(value: object) -> bool:
    """IPython's `Markdown`, `HTML` and their like keep their source in `data`."""
    from_ipython = type(value).__module__.startswith("IPython.")
    return from_ipython and isinstance(getattr(value, "data", None), str)
