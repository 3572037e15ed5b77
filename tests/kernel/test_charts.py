"""In a real kernel, the user sees a tool's chart, and the model is told what it shows."""

from nbtools.testing import call

PLOTLY = "application/vnd.plotly.v1+json"
SALES = """
import altair as alt, pandas as pd, plotly.express as px
sales = pd.DataFrame({"区域": ["华东", "EU"], "revenue": [5.25, 4.5], "unused": "zzz"})
def bars(): return px.bar(sales, x="区域", y="revenue", title="Sales")
def marks(): return alt.Chart(sales, title="Sales").mark_bar().encode(x="区域", y="revenue")
"""
WAYS = """
def returned(): return make()
def nested(): return {"chart": make(), "n": 1}
def shown(): make().show()
def displayed(): display(make()); return "done"
def both():
    chart = make(); chart.show(); return chart
async def later(): return make()
"""
NAMES = ["returned", "nested", "shown", "displayed", "both", "later"]


def test_a_chart_is_drawn_once_and_described(kernel, provider):
    kernel.ok(SALES)
    for flag in ("--serial", "--parallel"):
        kernel.ok(f"%%tools {flag}{WAYS}")
        for make, kind in (("bars", "Plotly chart (bar)"), ("marks", "Altair chart (bar)")):
            provider.add([call(name) for name in NAMES], "ok")
            kernel.ok(f"make = {make}")
            ran = kernel.ok("%%ask --new\n?")
            forms = [output.get("data", {}) for output in ran.outputs]
            drawn = [
                form for form in forms if PLOTLY in form or "vegaEmbed" in form.get("text/html", "")
            ]
            assert len(drawn) == len(NAMES)
            for text in provider.requests[-1].results:
                assert text.count(kind) == 1
                assert all(
                    part in text for part in ("Sales", "区域", "revenue", "华东,5.25", "EU,4.5")
                )
                assert "bdata" not in text and "zzz" not in text


def test_a_chart_that_cannot_be_drawn_says_why(kernel, provider):
    kernel.ok(SALES + "sales = pd.concat([sales] * 3000)")
    kernel.ok("%%tools\ndef plot(): return marks()")
    provider.add(call("plot"), "ok")
    assert "MaxRowsError" in kernel.ok("%%ask\n?").turn.calls[0].content


def test_a_returned_image_is_a_picture(kernel, provider):
    kernel.ok("import IPython.display, PIL.Image; PIL.Image.new('RGB', (9, 9)).save('a.jpg')")
    kernel.ok("%%tools\ndef photo(): return IPython.display.Image('a.jpg')")
    provider.add(call("photo"), "ok")
    ran = kernel.ok("%%ask\n?")
    (image,) = ran.turn.calls[0].images
    assert ran.html.count("<img") == 1 and image.data.encode() in provider.requests[-1].raw
