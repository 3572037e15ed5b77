"""Drive a real ipykernel as a front end would, and keep its outputs as a notebook."""

import ast
import os
import queue
import re
import sys
import time
from dataclasses import dataclass, field

import ipykernel
import nbformat
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpec

from nbtools.record import saved


@dataclass
class Ran:
    id: str
    source: str
    cell: str | None
    status: str = ""
    outputs: list = field(default_factory=list)
    messages: list = field(default_factory=list)
    prompts: list = field(default_factory=list)
    payloads: list = field(default_factory=list)

    def form(self, mime):
        return "\n".join(o["data"][mime] for o in self.outputs if mime in o.get("data", {}))

    @property
    def html(self):
        return self.form("text/html")

    @property
    def text(self):
        streams = "".join(o["text"] for o in self.outputs if o["output_type"] == "stream")
        return streams + self.form("text/plain")

    @property
    def error(self):
        lines = (line for o in self.outputs for line in o.get("traceback", ()))
        return re.sub(r"\x1b\[[\d;]*m", "", "\n".join(lines))

    @property
    def turn(self):
        (record,) = (o["data"][saved.MIME] for o in self.outputs if saved.MIME in o.get("data", {}))
        return saved.load(record)


class Kernel:
    def __init__(self, folder, **environment):
        self.folder = folder
        self.cells = {}
        self.page_comm = None
        self.manager = KernelManager()
        argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        self.manager._kernel_spec = KernelSpec(argv=argv, language="python")
        env = {k: v for k, v in os.environ.items() if k != "MPLBACKEND"}
        env |= {"IPYTHONDIR": str(folder / ".ipython"), **environment}
        self.manager.start_kernel(cwd=str(folder), env=env)
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(60)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.stop_channels()
        if self.manager.has_kernel:
            self.manager.shutdown_kernel(now=True)

    def send(self, source, cell=None, stdin=False, metadata=None):
        content = {"code": source, "silent": False, "store_history": True, "allow_stdin": stdin}
        message = self.client.session.msg("execute_request", content | {"stop_on_error": True})
        message["metadata"] = metadata or ({"cellId": cell} if cell else {})
        self.client.shell_channel.send(message)
        return Ran(message["header"]["msg_id"], source, cell)

    def click(self, comm, **content):
        data = {"comm_id": comm, "data": {"method": "custom", "content": content}}
        self.client.shell_channel.send(self.client.session.msg("comm_msg", data))

    def finish(self, ran, answers=(), watch=None, timeout=60):
        """Collect a cell's outputs. `answers` reply to input(); `watch` sees each message."""
        answers, displays = list(answers), {}
        deadline = time.monotonic() + timeout
        while True:
            assert time.monotonic() < deadline, f"the cell never ended: {ran.source}"
            if self.client.stdin_channel.msg_ready():
                ran.prompts.append(self.client.get_stdin_msg()["content"])
                if (answer := answers.pop(0)) is KeyboardInterrupt:
                    self.manager.interrupt_kernel()
                else:
                    self.client.input(answer)
            try:
                message = self.client.get_iopub_msg(timeout=0.02)
            except queue.Empty:
                continue
            kind, content = message["msg_type"], message["content"]
            if kind == "comm_open" and "putBack" in content["data"]["state"].get("_esm", ""):
                self.page_comm = content["comm_id"]
            if message["parent_header"].get("msg_id") != ran.id:
                continue
            ran.messages.append(message)
            if watch:
                watch(kind, content)
            if kind == "status" and content["execution_state"] == "idle":
                break
            if kind in ("stream", "display_data", "execute_result", "error"):
                ran.outputs.append(nbformat.v4.output_from_msg(message))
                displays[(content.get("transient") or {}).get("display_id")] = ran.outputs[-1]
            elif kind == "update_display_data":
                displays[content["transient"]["display_id"]]["data"] = content["data"]
        while (reply := self.client.get_shell_msg(timeout=10))["parent_header"]["msg_id"] != ran.id:
            pass
        ran.status = reply["content"]["status"]
        ran.payloads = reply["content"].get("payload", [])
        if ran.status != "ok" and ipykernel.version_info < (7,):
            time.sleep(0.1)  # It also aborts what arrives just after an error.
        if ran.cell:
            self.cells[ran.cell] = ran
        return ran

    def run(self, source, cell=None, answers=None, watch=None, metadata=None):
        sent = self.send(source, cell, answers is not None, metadata)
        return self.finish(sent, answers or (), watch)

    def ok(self, *args, **kwargs):
        ran = self.run(*args, **kwargs)
        assert ran.status == "ok", ran.error
        return ran

    def value(self, expression):
        source = f"from nbtools import current_chat\nprint(repr({expression}))"
        return ast.literal_eval(self.ok(source).text)

    def save(self, name="saved.ipynb", order=None):
        """Write the cells that have ids, as the front end's Save would."""
        notebook = nbformat.v4.new_notebook()
        for number, id in enumerate(order or self.cells):
            ran = self.cells[id]
            unique = f"{id}-{number}" if any(cell.id == id for cell in notebook.cells) else id
            notebook.cells.append(
                nbformat.v4.new_code_cell(ran.source, id=unique, outputs=ran.outputs)
            )
        nbformat.write(notebook, self.folder / name)
        return self.folder / name
