"""A stand-in for a JupyterLab page: a list of cells, a real kernel, and the page's reports."""

import itertools
import time
from dataclasses import dataclass, field

import nbformat
from kernels import Kernel

from nbtools.record import saved


@dataclass(eq=False)
class Cell:
    id: str
    source: str
    outputs: list = field(default_factory=list)
    count: int | None = None


def questions(request):
    return [m["content"] for m in request.body["messages"] if m["role"] == "user"]


class Page:
    """With `reports` false, it is a page whose server lacks anywidget."""

    def __init__(self, folder, setup, reports=True):
        self.path = folder / "page.ipynb"
        self.cells = []
        self._ids = (f"c{number}" for number in itertools.count())
        self._reports = reports
        self._deleted = []
        self.setup = self.add(setup)
        self.save()
        self.kernel = self._start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kernel.__exit__()

    def _start(self):
        return Kernel(self.path.parent, JPY_SESSION_NAME=str(self.path))

    def restart(self):
        self.kernel.__exit__()
        self.kernel = self._start()

    def add(self, source, at=None):
        cell = Cell(next(self._ids), source)
        self.cells.insert(len(self.cells) if at is None else at, cell)
        return cell

    def delete(self, cell):
        self.cells.remove(cell)
        self._deleted.append(cell.id)

    def move(self, cell, to):
        self.cells.remove(cell)
        self.cells.insert(to, cell)

    def paste(self, cell, at=None):
        """Add a copy of a cell, which has its outputs and a new id."""
        copy = self.add(cell.source, at)
        copy.outputs = cell.outputs
        records = [o.data[saved.MIME] for o in cell.outputs if saved.MIME in o.get("data", {})]
        self.report(added={copy.id: saved.load(records[-1]).id} if records else {})
        return copy

    def report(self, **more):
        if self._reports and self.kernel.page_comm:
            cells = [[cell.id, cell.source[:200]] for cell in self.cells]
            client = self.kernel.client.session.session
            self.kernel.click(
                self.kernel.page_comm, client=client, path=str(self.path), cells=cells, **more
            )

    def run(self, cell, watch=None):
        self.report()
        metadata = {"cellId": cell.id, "deletedCells": self._deleted}
        self._deleted = []
        ran = self.kernel.run(cell.source, answers=[], watch=watch, metadata=metadata)
        cell.outputs = ran.outputs
        cell.count = 1
        if cell is self.setup and ran.status == "ok":
            self._wait_for_widget()
        return ran

    def _wait_for_widget(self):
        deadline = time.monotonic() + 60
        while self._reports and not self.kernel.page_comm:
            assert time.monotonic() < deadline, "the kernel never made the page's widget"
            self.kernel.ok("import time; time.sleep(0.02)")

    def ask(self, question, at=None, flags=""):
        cell = self.add(f"%%ask {flags}\n{question}", at)
        self.run(cell)
        return cell

    def scratch(self, source):
        """Run a cell at the end, and delete it again."""
        cell = self.add(source)
        ran = self.run(cell)
        self.delete(cell)
        return ran

    def run_all(self):
        """Clear every output, and run until a cell fails. Returns the last cell's run."""
        for cell in self.cells:
            cell.outputs = []
            cell.count = None
        for cell in self.cells:
            ran = self.run(cell)
            if ran.status != "ok":
                break
        return ran

    def save(self):
        cells = [
            nbformat.v4.new_code_cell(c.source, id=c.id, outputs=c.outputs, execution_count=c.count)
            for c in self.cells
        ]
        nbformat.write(nbformat.v4.new_notebook(cells=cells), self.path)
        if hasattr(self, "kernel"):
            self.report(saved=[cell.id for cell in self.cells])
