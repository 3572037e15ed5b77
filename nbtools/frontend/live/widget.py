"""The live timeline's widget. Importing this is slow, so it happens off the request's path."""

import re
import zlib
from pathlib import Path

import anywidget
from traitlets import Unicode

from nbtools.view.pen import SHEET

# JupyterLab has rules of its own for these elements. On a saved page inline styles outrank them,
# and in the widget two more classes in each selector do.
_CONTESTED_RULE = re.compile(r"^(?=\.nbt-(pre|table|cell|figure) )", re.MULTILINE)
# These make one module, in which each uses what those before it define.
_SCRIPTS = ("morph.js", "place.js", "answer.js", "timeline.js", "mount.js")
# Indents and comment lines are of no use to the page.
_UNNEEDED = re.compile(r"^\s*(//.*\n)?", re.MULTILINE)


def _module() -> str:
    sources = [Path(__file__).with_name(name).read_text(encoding="utf-8") for name in _SCRIPTS]
    return _UNNEEDED.sub("", "".join(sources))


_MODULE = _module()
# Kernels with different versions of nbtools may share a page.
_KEPT = f"globalThis.nbtools{zlib.crc32((_MODULE + SHEET).encode())}"


class Timeline(anywidget.AnyWidget):
    """A widget that is never displayed: patches go to it, and clicks come back, as messages.

    It relies on the script and the styles that a `FirstTimeline` has left in the page.
    """

    _esm = f"export default {_KEPT} ?? {{}};"
    # A layout would be a second widget, to be sent and closed for nothing.
    layout = None
    slot = Unicode().tag(sync=True)
    """The class of the output in which the script draws."""


class FirstTimeline(Timeline):
    """The same, with its script and styles, which outweigh all the patches of a short turn."""

    _esm = f"{_MODULE}export default {_KEPT} = widget;"
    _css = _CONTESTED_RULE.sub(".nbt.nbt-live ", SHEET)
