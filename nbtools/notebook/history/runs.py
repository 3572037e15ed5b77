"""What a front end tells the kernel of the cell that it runs."""

from dataclasses import dataclass

from nbtools import frontend

_VS_CODE_SCHEME = "vscode-notebook-cell:"


@dataclass(frozen=True)
class Run:
    """One run of a cell. Outside a kernel, only its source is known."""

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


def current(source: str = "") -> Run:
    request = frontend.request()
    header = request.get("header", {})
    metadata = request.get("metadata") or {}
    colab_id = (metadata.get("colab") or {}).get("cell_id")
    return Run(
        source=source,
        id=header.get("msg_id"),
        cell=metadata.get("cellId") or colab_id or None,
        client=header.get("session"),
        deleted=tuple(metadata.get("deletedCells") or ()),
        in_colab=bool(colab_id),
    )


def is_vs_code(cell: str) -> bool:
    return cell.startswith(_VS_CODE_SCHEME)
