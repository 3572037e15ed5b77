"""The live timeline's widget. Importing this is slow, so it happens off the request's path."""

import re
from pathlib import Path

import anywidget

from nbtools.view.pen import SHEET


class Timeline(anywidget.AnyWidget):
    _esm = (Path(__file__).parents[1] / "view" / "timeline.js").read_text(encoding="utf-8")
    # The extra classes outrank JupyterLab's rules for pre and table, as inline styles do later.
    _css = re.sub(
        r"^(?=\.nbt-(pre|table|cell|figure) )", ".nbt.nbt-live ", SHEET, flags=re.MULTILINE
    )

    def reference(self) -> dict[str, object]:
        view = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        return {"application/vnd.jupyter.widget-view+json": view}

    def discard(self) -> None:
        """Leave no widget state behind, in the kernel or in the saved notebook."""
        self.layout.close()
        self.close()
