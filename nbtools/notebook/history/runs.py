"""What a front end tells the kernel of the cell that it runs."""

import re
from dataclasses import dataclass

from nbtools import frontend

SHOWN_FOR = "shown_for"
"""In a record that `%chat --show` wrote, the id of the cell that asked, or empty for none."""
HANDLE = "handle"
"""In a record that was written under VS Code, the number by which that knew the cell."""

_VS_CODE_SCHEME = "vscode-notebook-cell:"
# VS Code writes a cell's number in base 7, after a letter that gives its length.
_HANDLE = re.compile(r"#[W-Za-fz]+([0-6]{1,12})s")
_BASE = 7


@dataclass(frozen=True)
class Run:
    """One run of a cell. Outside a kernel, nothing is known of it."""

    source: str = ""
    id: str | None = None
    cell: str | None = None
    """The cell's id, where the front end sends one."""
    client: str | None = None
    """The connection that sent it. A page gets a new one each time that it is loaded."""
    deleted: tuple[str, ...] = ()
    """The cells that were deleted since the last run. Only Jupyter's own front ends say."""
    in_colab: bool = False

    @property
    def in_jupyter(self) -> bool:
        """Whether it comes from JupyterLab or Notebook, whose ids are those in the file."""
        return self.cell is not None and not self.in_colab and not is_vs_code(self.cell)

    @property
    def handle(self) -> int | None:
        return handle_in(self.cell or "")


def current() -> Run:
    request = frontend.request()
    header = request.get("header", {})
    metadata = request.get("metadata") or {}
    colab_id = (metadata.get("colab") or {}).get("cell_id")
    return Run(
        source=request.get("content", {}).get("code", ""),
        id=header.get("msg_id"),
        cell=metadata.get("cellId") or colab_id or None,
        client=header.get("session"),
        deleted=tuple(metadata.get("deletedCells") or ()),
        in_colab=bool(colab_id),
    )


def handle_in(cell: str) -> int | None:
    """The number in the id of a cell of VS Code's."""
    found = _HANDLE.search(cell)
    return int(found[1], _BASE) if found else None


def is_vs_code(cell: str) -> bool:
    return cell.startswith(_VS_CODE_SCHEME)
