"""%chat --curl in a real kernel."""

import re
import subprocess

from kernels import Kernel

from nbtools.testing import call

TOOLS = "%%tools\ndef clock(): return 'noon'"


def test_each_address_and_each_reason_for_no_command(provider, tmp_path):
    provider.add(call("clock"), "Noon.", "Long.", *["Again."] * 6)
    with Kernel(tmp_path, NBTOOLS_CACHE=str(tmp_path / "my cache")) as kernel:
        kernel.ok(f"%load_ext nbtools\n%chat scripted --base-url {provider.url}", "setup")
        kernel.ok(TOOLS, "tools")
        asked = kernel.ok("%%ask\nTime?", "first")
        kernel.save()
        kernel.ok("%%ask\n" + "word " * 120_000, "second")
        pointer = re.findall(r"%chat --curl (@\w+\.2)", asked.html)[0]

        for address, index in {"": 2, "1": 2, "1.1": 0, "１。２": 1, pointer: 1}.items():
            command = kernel.ok(f"%chat --curl {address}").text
            assert command.startswith("sh '") == (index == 2)
            subprocess.run(["sh", "-c", command], check=True, capture_output=True)
            assert provider.requests[-1].raw == provider.requests[index].raw
        assert "has 2 rounds" in kernel.run("%chat --curl 1.3").error
        completion = kernel.client.complete("%chat --curl 1.", reply=True, timeout=30)
        assert {"1.1", "1.2"} <= set(completion["content"]["matches"])

    with Kernel(tmp_path) as kernel:
        kernel.ok("%load_ext nbtools\n%chat --resume saved.ipynb")
        assert "keeps no URL" in kernel.run(f"%chat --curl {pointer}").error
        shown = kernel.ok("%chat --show 1").html
        assert "clock → noon" in shown and "--curl" not in shown

        kernel.ok("%chat --reset --replay saved.ipynb")
        kernel.ok(TOOLS)
        shown = kernel.ok("%%ask --new\nTime?").html
        assert "Replayed, so not sent" in shown and "--curl" not in shown
        assert "it was replayed" in kernel.run("%chat --curl").error
