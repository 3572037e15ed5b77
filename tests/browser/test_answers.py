"""Formulas, code and tables in an answer: live, finished, untrusted and exported."""

import subprocess
import sys
import threading

import pytest
from browsers import needs_chromium
from playwright.sync_api import expect

from nbtools.testing import Reply
from nbtools.view import markdown, tex

pytestmark = needs_chromium

ROW = "| North {} | 1200 | 2024-01-05 | 1,234,567.89 | -12.5% | 98 765 | Orders rose from 2024-02-03 on, after two stores opened |\n"
ANSWER = r"""## The loss

A coat is $40 and boots are $90, and 2*3*4 = 24. **注意：**其中$x_i$是样本，\(p_i \in [0, 1]\)是概率。

$$
\text{Loss}
=
+ \frac{1}{n}\sum_{i=1}^{n} x_{i}\,p_{i}
- \sqrt{b^2 + 1}
$$

1. Solve \[\begin{pmatrix} a & b \\ c & d \end{pmatrix} v = \boxed{\text{net_sales 收入}}\]
2. Call `__init__` with $\href{javascript:window.hit=1}{x}$ or $\frac{a}$.

> Prices run $5-$10.

```python
def total(orders, region="north"):  # The sum for one region, on a line that is long enough to scroll.
    return orders[orders.region == region].total.sum() * 1.2
```

| Region | Orders | Since | Revenue | Change | Visits | Note |
|---|---|---|---|---|---|---|
""" + "".join(map(ROW.format, range(40)))

BROKEN_NUMBERS = """answer => [...answer.querySelectorAll('td:not(:last-child), td span')].filter(cell => {
    const range = document.createRange();
    range.selectNodeContents(cell);
    return new Set([...range.getClientRects()].map(box => box.top)).size > 1;
}).length"""


def reads_well(page, formula):
    answer = page.locator(".nbt-answer")
    expect(answer.locator("tbody tr")).to_have_count(40)
    expect(answer.locator("table")).to_have_count(1)
    expect(answer.locator(formula)).to_have_count(4)
    expect(answer).to_contain_text("A coat is $40 and boots are $90, and 2*3*4 = 24.")
    expect(answer).to_contain_text(r"$\href{javascript:window.hit=1}{x}$ or $\frac{a}$")
    assert answer.locator("a, mjx-merror").count() == 0
    assert answer.evaluate(BROKEN_NUMBERS) == 0
    assert answer.evaluate("answer => answer.scrollWidth <= answer.clientWidth")
    assert answer.locator(".nbt-scroll").evaluate("box => (box.scrollLeft = 30, box.scrollLeft)")
    expect(answer.locator(".nbt-snippet")).to_have_css(
        "background-color", "rgba(128, 128, 128, 0.12)"
    )
    expect(answer.locator(".nbt-keyword").first).to_have_css("color", "rgb(165, 97, 232)")


@pytest.mark.parametrize("app", ["lab", "notebook"])
def test_an_answer_live_finished_untrusted_and_exported(lab, provider, app):
    widget_shown = threading.Event()

    def answer(_request):
        widget_shown.wait(30)
        return Reply(ANSWER, chunk=100, pace=0.03, stall=True)

    provider.add(answer)
    name = lab.write(f"%load_ext nbtools\n%chat scripted --base-url {provider.url}", "%%ask\n?")
    narrow = {"width": 700, "height": 1600}
    with lab.open(name, app, viewport=narrow) as notebook:
        page = notebook.page
        notebook.run_all()
        expect(page.locator(".nbt-live")).to_be_visible()
        widget_shown.set()
        expect(page.locator(".nbt-live tbody tr").last).to_contain_text("North 39")
        reads_well(page, "math")
        page.get_by_role("button", name="Stop").click()
        notebook.wait()
        reads_well(page, "mjx-container")
        assert page.strays == []
        notebook.save()

    stranger = lab.root / f"untrusted-{name}"
    stranger.write_text((lab.root / name).read_text().replace("%%ask", "%%ask --new"))
    with lab.open(stranger.name, app, viewport=narrow) as notebook:
        reads_well(notebook.page, "mjx-container")
        assert notebook.page.locator(".nbt style").count() == 0
    if app == "notebook":
        return

    # An exported page loads MathJax from the web. Without it, the formulas are there as TeX.
    command = [sys.executable, "-m", "nbconvert", "--to=html", stranger]
    subprocess.run(command, check=True, capture_output=True)
    page = lab.page(viewport=narrow)
    page.goto(stranger.with_suffix(".html").as_uri())
    reads_well(page, ".tex2jax_process")
    expect(page.locator(".nbt-answer")).to_contain_text(r"其中\(x_i\)是样本")
    page.close()


def every_command():
    uses = {
        "left": r"\left( a \middle| b \right)",
        "hline": r"\begin{array}{c} a \\ \hline b \end{array}",
        "substack": r"\sum_{\substack{a \\ b}}",
        "limits": r"\sum\limits_a",
        "nolimits": r"\sum\nolimits_a",
    }
    uses["middle"] = uses["right"] = uses["left"]
    uses |= {
        name: rf"\{name}(" for name in tex.COMMANDS if name.lower().rstrip("lr") in ("big", "bigg")
    }
    return " ".join(
        rf"\({uses.get(name) or chr(92) + name + '{a}{b}'}\)" for name in sorted(tex.COMMANDS)
    )


def test_mathjax_knows_every_command_that_is_let_through(lab):
    html = markdown.render(every_command())
    with lab.open(lab.write(f"from IPython.display import HTML\nHTML({html!r})")) as notebook:
        notebook.run_all()
        expect(notebook.page.locator("mjx-container")).to_have_count(len(tex.COMMANDS))
        unknown = notebook.page.locator("merror, mtext[mathcolor=red]")
        assert unknown.all_text_contents() == []
        assert notebook.page.strays == []
