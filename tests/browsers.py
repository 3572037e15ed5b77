"""A real Jupyter server, and a notebook open in headless Chromium."""

import contextlib
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time

import httpx
import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium")
PANEL = "window.jupyterapp.shell.currentWidget"
expect.set_options(timeout=30_000)
needs_chromium = pytest.mark.skipif(
    not (CHROMIUM or os.environ.get("CI")), reason="no chromium on PATH, and CHROMIUM is not set"
)


@contextlib.contextmanager
def jupyter(root, python=sys.executable):
    """Serves JupyterLab and Notebook 7 from `root`, with none of the user's settings."""
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        port = reserved.getsockname()[1]
    token, state = secrets.token_hex(8), root / ".state"
    folders = (
        "JUPYTER_CONFIG JUPYTER_DATA JUPYTER_RUNTIME JUPYTERLAB_SETTINGS JUPYTERLAB_WORKSPACES"
    )
    env = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
    env |= {f"{name}_DIR": str(state / name) for name in folders.split()} | {
        "IPYTHONDIR": str(state),
        "NBTOOLS_CACHE": str(state / "cache"),
    }
    settings = state / "JUPYTERLAB_SETTINGS" / "@jupyterlab" / "apputils-extension"
    settings.mkdir(parents=True, exist_ok=True)
    (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
    command = [
        python, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1",
        f"--port={port}",
        f"--IdentityProvider.token={token}", "--LabApp.expose_app_in_browser=True",
        "--JupyterNotebookApp.expose_app_in_browser=True", "--LabApp.news_url=None",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]  # fmt: skip
    with open(state / "server.log", "w") as log, sync_playwright() as playwright:
        process = subprocess.Popen(command, cwd=root, env=env, stdout=log, stderr=log)
        try:
            url = f"http://127.0.0.1:{port}"
            while not _answers(f"{url}/api/status?token={token}"):
                assert process.poll() is None, (state / "server.log").read_text()
                time.sleep(0.2)
            flags = [
                "--disable-background-networking",
                "--disable-component-update",
                "--disable-sync",
            ]
            browser = playwright.chromium.launch(executable_path=CHROMIUM, args=flags)
            yield Server(root, url, token, browser)
        finally:
            process.terminate()
            process.wait(60)


def press(target):
    """As a hand does, so that a redraw between down and up would lose the click."""
    expect(target).to_be_enabled()
    target.hover()
    target.page.mouse.down()
    target.page.wait_for_timeout(100)
    target.page.mouse.up()


def _answers(url):
    with contextlib.suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False).is_success


class Server:
    def __init__(self, root, url, token, browser):
        self.root, self.url, self.token, self.browser = root, url, token, browser
        self.cache = root / ".state" / "cache"

    def write(self, *sources):
        name = f"{secrets.token_hex(4)}.ipynb"
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(s) for s in sources])
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(notebook, self.root / name)
        return name

    def page(self, **options):
        """A page that can reach this server and files, and notes any attempt on anything else."""
        page = self.browser.new_page(**{"viewport": {"width": 1200, "height": 1600}} | options)
        page.strays = []
        page.route(
            lambda url: not url.startswith((self.url, "file:", "blob:", "data:")),
            lambda route: (page.strays.append(route.request.url), route.abort()),
        )
        page.set_default_timeout(60_000)
        return page

    @contextlib.contextmanager
    def open(self, name, app="lab", without=None, **options):
        """`without` is a pattern for front-end files that must fail to load."""
        page = self.page(**options)
        if without:
            page.route(without, lambda route: route.abort())
        path = f"lab/tree/{name}?reset&" if app == "lab" else f"notebooks/{name}?"
        page.goto(f"{self.url}/{path}token={self.token}")
        page.wait_for_function(
            f"window.jupyterapp && {PANEL}?.sessionContext?.session?.kernel?.status === 'idle'"
        )
        try:
            yield Notebook(page, self.root / name)
        finally:
            page.evaluate(f"{PANEL}.sessionContext.shutdown()")
            page.close()


class Notebook:
    def __init__(self, page, path):
        self.page, self.path = page, path

    def command(self, name, **args):
        self.page.evaluate("([n, a]) => { window.jupyterapp.commands.execute(n, a) }", [name, args])

    def _begin(self, command):
        self.page.evaluate(
            "name => { window.ran = false; const done = () => { window.ran = true };"
            "window.jupyterapp.commands.execute(name).then(done, done) }",
            command,
        )

    def run_all(self):
        self._begin("notebook:run-all-cells")

    def run_through(self):
        """Run All, and then wait as a person would, until the kernel has heard from the page."""
        self.run_all()
        self.wait()
        self._wait_for_report()

    def _wait_for_report(self):
        code = "assert get_ipython()._nbtools.session.tracker.pages.reports"
        script = (
            f"code => {PANEL}.sessionContext.session.kernel.requestExecute({{code, silent: true}})"
            ".done.then(reply => reply.content.status)"
        )
        deadline = time.monotonic() + 30
        while self.page.evaluate(script, code) != "ok":
            assert time.monotonic() < deadline, "the page never reported its cells"
            time.sleep(0.1)

    def select(self, words):
        """Make the first cell that holds these words the active one."""
        index = self.page.evaluate(
            f"words => {{ const book = {PANEL}.content; book.deselectAll();"
            "const holds = cell => cell.model.sharedModel.getSource().includes(words);"
            "const index = book.widgets.findIndex(holds);"
            "book.activeCellIndex = index; return index }",
            words,
        )
        assert index >= 0, f"no cell holds {words}"

    def act(self, words, command, times=1):
        self.select(words)
        # Changes that come this quickly would otherwise be undone together.
        self.page.evaluate(f"{PANEL}.model.sharedModel.undoManager.stopCapturing()")
        for _ in range(times):
            self.page.evaluate("async name => { await jupyterapp.commands.execute(name) }", command)

    def edit(self, words, source):
        if words:
            self.select(words)
        script = f"source => {PANEL}.content.activeCell.model.sharedModel.setSource(source)"
        self.page.evaluate(script, source)

    def add(self, source, below=None):
        """Insert a cell, by default at the end. It becomes the active one."""
        if below:
            self.select(below)
        else:
            self.page.evaluate(f"{PANEL}.content.activeCellIndex = {PANEL}.content.widgets.length")
        self.page.evaluate("jupyterapp.commands.execute('notebook:insert-cell-below')")
        self.edit(None, source)

    def start(self, words=None):
        """Start the cell that holds these words, or else the active one."""
        if words:
            self.select(words)
        self._begin("notebook:run-cell")

    def run(self, words=None):
        self.start(words)
        self.wait()

    def restart(self):
        self.page.evaluate(f"{PANEL}.sessionContext.restartKernel()")
        self.page.wait_for_function(f"{PANEL}.sessionContext.session.kernel.status === 'idle'")

    def reload(self):
        self.page.once("dialog", lambda dialog: dialog.accept())
        self.page.reload()
        self.page.wait_for_function(f"window.jupyterapp && {PANEL}?.context?.isReady")

    def wait(self, seconds=60):
        self.page.wait_for_function("window.ran", timeout=seconds * 1000)

    def save(self):
        self.page.evaluate(f"{PANEL}.context.save()")
        return nbformat.read(self.path, 4)
