"""The live timeline's widget. Importing this is slow, so it happens off the request's path."""

import re
from pathlib import Path

import anywidget

from nbtools.view.pen import SHEET

# JupyterLab has rules of its own for these elements. On a saved page inline styles outrank them,
# and in the widget two more classes in each selector do.
_CONTESTED_RULE = re.compile(r"^(?=\.nbt-(pre|table|cell|figure) )", re.MULTILINE)


class Timeline(anywidget.AnyWidget):
    """A widget with no state of its own: patches go to it, and clicks come back, as messages."""

    _esm = Path(__file__).with_name("timeline.js").read_text(encoding="utf-8")
    _esm += Path(__file__).with_name("answer.js").read_text(encoding="utf-8")
    _css = _CONTESTED_RULE.sub(".nbt.nbt-live ", SHEET)

    def reference(self) -> dict[str, object]:
        """The entry of a MIME bundle that makes a front end show this widget."""
        view = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        return {"application/vnd.jupyter.widget-view+json": view}

    def discard(self) -> None:
        """Leave no widget state behind, in the kernel or in the saved notebook."""
        self.layout.close()
        self.close()
