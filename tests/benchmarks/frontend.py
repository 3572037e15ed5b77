"""A kernel whose cells are measured as a front end sees them."""

import bisect
import tempfile
import time
from pathlib import Path

from kernels import Kernel


class Metered(Kernel):
    def __init__(self, *setup):
        self._folder = tempfile.TemporaryDirectory()
        # Each kernel would warn that its loopback connection is not encrypted.
        profile = Path(self._folder.name, ".ipython", "profile_default")
        profile.mkdir(parents=True)
        (profile / "ipython_kernel_config.py").write_text("c.IPKernelApp.log_level = 'ERROR'")
        super().__init__(Path(self._folder.name))
        # Kernel.finish drops messages that name another cell, and those cost bytes too.
        self._heard, self._receive = [], self.client.get_iopub_msg
        self.client.get_iopub_msg = self._hear
        try:
            for source in setup:
                self.ok(source)
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_):
        super().__exit__()
        self._folder.cleanup()

    def _hear(self, timeout):
        self._heard.append(message := self._receive(timeout=timeout))
        return message

    def attend(self, source, widget=True):
        """Run a cell for a watching user, whose front end can or cannot run the widget."""

        def watch(kind, content):
            opened = content["data"].get("state", {}) if kind == "comm_open" else {}
            if widget and "_esm" in opened:
                time.sleep(0.03)  # A browser first loads the widget's module.
                self.click(content["comm_id"], do="ready", keeps=True)

        return self.run(source, answers=(), watch=watch)

    def measure(self, source, widget=True):
        """The cell, and its figures. `wall` runs from busy to idle, on the kernel's clock."""
        cpu = self._cpu()
        self._heard.clear()
        ran = self.attend(source, widget)
        assert ran.status == "ok", ran.error
        heard = list(self._heard)
        cpu = self._cpu() - cpu
        times = sorted(map(sent, heard))
        return ran, {
            "wall": sent(ran.messages[-1]) - sent(ran.messages[0]),
            "cpu": cpu,
            "bytes": sum(map(self._size, heard)),
            "messages": len(heard),
            "rate": max(bisect.bisect(times, at + 1) - i for i, at in enumerate(times)),
        }

    def _cpu(self):
        return float(self.ok("__import__('time').process_time()").text)

    def _size(self, message):
        return sum(map(len, [*self.client.session.serialize(message), *message["buffers"]]))


def sent(message):
    return message["header"]["date"].timestamp()


def used_widget(ran):
    return any(message["msg_type"] == "comm_msg" for message in ran.messages)
