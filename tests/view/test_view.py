"""What the timeline says, and the widget's messages as a kernel sends them."""

import json
import random
import re

import pytest

from nbtools import Round, Turn, Usage
from nbtools.testing import Reply, call
from nbtools.view import markdown, text


@pytest.mark.parametrize(
    ("source", "html"),
    [
        ("A coat is $40 and *boots* are $90.", "A coat is $40 and <em>boots</em> are $90."),
        (r"$a*b*c$ and \(x_1\)", r"$a*b*c$ and \(x_1\)"),
        ("**注意：**北京", "<strong>注意：</strong>北京"),
        ("**收入(万元)**为5", "<strong>收入(万元)</strong>为5"),
        ("$HOME **a** `x$y`", "$HOME <strong>a</strong> <code>x$y</code>"),
        (r"\[x^2 * y * z\] \[1\]", r"\[x^2 * y * z\] [1]"),
        ("<b>x</b>", "&lt;b&gt;x&lt;/b&gt;"),
        ("a\r\nb", "a<br>\nb"),
    ],
)
def test_markdown(source, html):
    assert markdown.render(source) == f"<p>{html}</p>\n"


def test_no_image_and_no_link_but_to_the_web():
    html = markdown.render(
        "![a](https://x.test/a.png) [b](javascript:x) [c](data:image/png;base64,AA) [d](/api)"
    )
    assert "<img" not in html and re.findall('href="(.*?)"', html) == ["https://x.test/a.png"]


def test_the_short_cut_for_plain_text_agrees_with_the_parser():
    rng = random.Random(0)
    pieces = [
        "a",
        "北",
        " ",
        "\n",
        "\n\n",
        "1",
        ".",
        ")",
        "-",
        "=",
        "+",
        "\t",
        ":",
        "!",
        "'",
        "\u3000",
        "\xa0",
    ]
    for _ in range(3000):
        source = "".join(rng.choices(pieces, k=rng.randrange(12))).strip()
        assert markdown.render(source) == markdown._parser().render(source), repr(source)


def test_a_growing_answer_is_sent_once_and_keeps_its_code_fence():
    source = "Intro\n\n```\n" + "x = 1\n\n" * 2000 + "```\n\n" + "字" * 20_000
    growing, settled = markdown.Growing(), ""
    for start in range(0, len(source), 97):
        more, tail = growing.add(source[start : start + 97])
        settled += more
        assert len(tail) < 2000
    assert (settled + tail).count("字") == 20_000
    assert (
        sum(code.count("x = 1") for code in re.findall("<code>(.*?)</code>", settled, re.S)) == 2000
    )


def test_text_rows_line_up_in_any_script(make):
    def echo(words: str):
        return words

    turn = make(
        [call("echo", words="abc"), call("echo", words="北京" * 40)], "ok", tools=[echo]
    ).ask("?")
    assert len({text.width(line) for line in text.page(turn).split("\n")[:4]}) == 1


def test_cost_where_the_model_is_known():
    def shown(**fields):
        round = Round(
            **{"model": "gpt-4o", "host": "api.openai.com", "usage": Usage(10**6, 0)} | fields
        )
        return Turn("?", rounds=[round], status="done")._repr_mimebundle_()["text/plain"]

    assert "≈$2.50" in shown() and "≈$1.25" in shown(usage=Usage(10**6, 0, cached=10**6))
    assert "$" not in shown(model="unheard-of") + shown(host="local") + shown(replayed=True)


def test_the_saved_page_does_not_repeat_the_history(make):
    chat = make(*[call("len", obj=f"marker{n}x") for n in range(9)], "ok", tools=[len])
    html = chat.ask("?")._repr_mimebundle_()["text/html"]
    assert html.count("marker0x") == html.count("marker8x")


class FrontEnd:
    """Answers the widget as the browser would, and clicks when a button appears."""

    def __init__(self, kernel, **clicks):
        self.kernel, self.clicks = kernel, clicks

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
    cells = [
        kernel.send(s, stdin=True) for s in ("%%ask\n?", "x = 1", "print(x)", "%%ask\n!", "x = 2")
    ]
    kernel.finish(
        cells[0], watch=FrontEnd(kernel, r1c1={"do": "allow"}, r1c2={"do": "deny", "reason": "no"})
    )
    for cell in cells[1:]:
        kernel.finish(cell, watch=FrontEnd(kernel, r1c1={"do": "stop"}))
    assert [cell.status for cell in cells] == ["ok", "ok", "ok", "error", "aborted"]
    assert [c.status for c in cells[0].turn.calls + cells[3].turn.calls] == [
        "ok",
        "denied",
        "interrupted",
    ]
    assert kernel.value("len(__import__('ipywidgets').widgets.widget._instances)") == 0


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
    ran = kernel.ok(
        "%%ask --max-rounds 20\n?", answers=[], watch=FrontEnd(kernel) if widget else None
    )
    assert any(m["msg_type"] == "comm_msg" for m in ran.messages) == widget
    size = sum(len(json.dumps(m["content"], ensure_ascii=False).encode()) for m in ran.messages)
    assert size < 1_500_000 and len(ran.messages) < 20 + 10 * ran.turn.duration
    assert len(ran.turn.calls) == 1000
