"""Text for an object that has no better description than its own `str`."""

import re
from typing import Any

from nbtools.results import tables
from nbtools.results.described import LIMIT
from nbtools.util.imports import is_instance
from nbtools.util.text import clip

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_CELL_FILE = re.compile(r"(?<!\S)\S*ipykernel_\d+[/\\]\d+\.py")


def text_of(value: Any) -> str:
    """The object's `str`, unless that would fail or tell the model nothing."""
    if isinstance(value, int):
        # Only a huge integer comes here, and Python may refuse to print one.
        return f"an integer of {value.bit_length():,} bits"
    if _is_displayed_text(value):
        return str(value.data)
    if is_instance(value, "pandas.io.formats.style", "Styler"):
        return tables.sample(value.data, LIMIT).text()
    return without_addresses(clip(str(value), 2 * LIMIT))


def without_addresses(text: str) -> str:
    """Drop memory addresses and cells' file names, which change and so would fail a replay."""
    return _CELL_FILE.sub("cell", _ADDRESS.sub("", text))


def _is_displayed_text(value: object) -> bool:
    """IPython's `Markdown`, `HTML` and their like keep their source in `data`."""
    from_ipython = type(value).__module__.startswith("IPython.")
    return from_ipython and isinstance(getattr(value, "data", None), str)
