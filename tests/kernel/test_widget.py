"""The widget's messages as a real kernel sends them, with a stand-in for the browser."""

import json

import pytest

from nbtools.testing import Reply, call


class FrontEnd:
    """Answers the widget as the browser would, and clicks when a button appears."""

    def __init__(self, kernel, **clicks):
        self.kernel = kernel
        self.clicks = clicks

    def __call__(self, kind, content):
        if kind == "comm_open" and "_esm" in content["data"]["state"]:
            self.comm = content["comm_id"]
            self.kernel.click(self.comm, do="ready")
        if kind == "comm_msg":
            for key, row in content["data"].get("content", {}).get("rows", {}).items():
                if key in self.clicks and ("data-do" in row or "running" in row):
                    self.kernel.click(self.comm, key=key, **self.clicks.pop(key))


def test_clicks_arrive_during_the_cell_and_run_all_holds(kernel, provider):
    kernel.ok("%%tools --confirm\ndef drop(): return 'gone'")
    kernel.ok("%%tools\nimport time\ndef wait(): time.sleep(600)")
    provider.add([call("drop")] * 2, "ok", call("wait"))
    sources = ["%%ask\n?", "x = 1", "print(x)", "%%ask\n!", "x = 2"]
    cells = [kernel.send(source, stdin=True) for source in sources]
    front = FrontEnd(kernel, r1c1={"do": "allow"}, r1c2={"do": "deny", "reason": "no"})
    kernel.finish(cells[0], watch=front)
    for cell in cells[1:]:
        kernel.finish(cell, watch=FrontEnd(kernel, r1c1={"do": "stop"}))
    assert [cell.status for cell in cells] == ["ok", "ok", "ok", "error", "aborted"]
    calls = cells[0].turn.calls + cells[3].turn.calls
    assert [c.status for c in calls] == ["ok", "denied", "interrupted"]
    opened, closed = (
        [m for cell in cells for m in cell.messages if m["msg_type"] == kind]
        for kind in ("comm_open", "comm_close")
    )
    assert len(opened) == len(closed) > 0


def test_arguments_and_reasoning_show_as_they_stream(kernel, provider, protocol):
    kernel.ok(f"%chat --protocol {protocol}")
    provider.add(Reply(calls=[call("find", city="北京")], reasoning="Let me see", stall=True))
    front = FrontEnd(kernel)

    def watch(kind, content):
        front(kind, content)
        if kind == "comm_msg" and "北京" in str(content):
            kernel.click(front.comm, do="stop")

    ran = kernel.run("%%ask\n?", answers=[], watch=watch)
    assert "Let me see" in str([m for m in ran.messages if m["msg_type"] == "comm_msg"])
    assert (ran.turn.status, ran.turn.calls) == ("interrupted", [])


@pytest.mark.parametrize("widget", [True, False])
def test_a_large_turn_is_sent_in_few_and_small_messages(kernel, provider, widget):
    kernel.ok("%%tools\nimport time\ndef wait(n: int): time.sleep(0.05); return n")
    rounds = [[call("wait", n=100 * r + n) for n in range(100)] for r in range(10)]
    provider.add(*rounds, Reply("word " * 20_000, chunk=25, pace=0.0005))
    front = FrontEnd(kernel) if widget else None
    ran = kernel.ok("%%ask --max-rounds 20\n?", answers=[], watch=front)
    assert any(m["msg_type"] == "comm_msg" for m in ran.messages) == widget
    size = sum(len(json.dumps(m["content"], ensure_ascii=False).encode()) for m in ran.messages)
    assert size < 1_500_000 and len(ran.messages) < 20 + 10 * ran.turn.duration
    assert len(ran.turn.calls) == 1000
