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
from playwright.sync_api import sync_playwright

CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium")
PANEL = "window.jupyterapp.shell.currentWidget"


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
        "IPYTHONDIR": str(state)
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


def _answers(url):
    with contextlib.suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False).is_success


class Server:
    def __init__(self, root, url, token, browser):
        self.root, self.url, self.token, self.browser = root, url, token, browser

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

    def run_all(self):
        self.page.evaluate(
            "() => { window.ran = false; const done = () => { window.ran = true };"
            "window.jupyterapp.commands.execute('notebook:run-all-cells').then(done, done) }"
        )

    def wait(self, seconds=60):
        self.page.wait_for_function("window.ran", timeout=seconds * 1000)

    def save(self):
        self.page.evaluate(f"{PANEL}.context.save()")
        return nbformat.read(self.path, 4)
