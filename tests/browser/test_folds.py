"""Long and nested timelines in real JupyterLab, opened with real mouse presses."""

import subprocess
import sys
import threading

from browsers import needs_chromium
from playwright.sync_api import expect

from nbtools.testing import call

pytestmark = needs_chromium

TOOLS = """%%tools
import io, PIL.Image
from IPython.display import Image, display
def check(n: int):
    if n == 100:
        raise ValueError("no stock for item 100")
    return f"item {n} is in stock"
def draw(n: int):
    buffer = io.BytesIO()
    PIL.Image.new("RGB", (60, 12), (4 * n, 90, 200)).save(buffer, "PNG")
    display(Image(buffer.getvalue()))"""


def write(lab, provider):
    return lab.write(
        f"%load_ext nbtools\n%chat scripted --base-url {provider.url}", TOOLS, "%%ask\n?"
    )


def press(root, words):
    root.locator("summary:visible", has_text=words).first.click(delay=100)


def opens_call_100(page):
    timeline = page.locator(".nbt").first
    press(timeline, "Calls 81–100")
    press(timeline, "100 check(n=100)")
    expect(timeline.locator("pre:visible", has_text="raise ValueError")).to_have_count(1)
    press(timeline, "99 check(n=99)")
    expect(timeline.locator("pre:visible", has_text="item 99 is in stock")).to_have_count(1)


def test_call_100_of_200_opens_live_saved_untrusted_and_exported(lab, provider):
    gate = threading.Event()
    rounds = [[call("check", n=50 * r + n + 1) for n in range(50)] for r in range(4)]
    provider.add(*rounds, lambda _request: gate.wait(60) and "Item 100 is out.")
    name = write(lab, provider)
    with lab.open(name) as notebook:
        page = notebook.page
        notebook.run_all()
        live = page.locator(".nbt-live")
        expect(live).to_contain_text("Round 5")
        press(live, "Calls 81–100")
        press(live, "100 check(n=100)")
        expect(live.locator("pre:visible", has_text="raise ValueError")).to_have_count(1)
        gate.set()
        notebook.wait()
        expect(live).to_have_count(0)
        expect(page.locator(".nbt pre:visible", has_text="raise ValueError")).to_have_count(1)
        press(page, "Calls 81–100")
        expect(page.locator(".nbt pre:visible")).to_have_count(0)
        notebook.save()

    stranger = lab.root / f"untrusted-{name}"
    stranger.write_text((lab.root / name).read_text().replace("<details open>", "<details>"))
    with lab.open(stranger.name) as notebook:
        opens_call_100(notebook.page)
        assert notebook.page.locator(".nbt style").count() == 0
    command = [sys.executable, "-m", "nbconvert", "--to=html", stranger]
    subprocess.run(command, check=True, capture_output=True)
    page = lab.page(java_script_enabled=False)
    page.goto(stranger.with_suffix(".html").as_uri())
    opens_call_100(page)
    page.close()


def test_sixty_figures_all_show(lab, provider):
    provider.add([call("draw", n=n) for n in range(60)], "Drawn.")
    with lab.open(write(lab, provider)) as notebook:
        notebook.run_all()
        notebook.wait()
        expect(notebook.page.locator(".nbt-answer")).to_have_text("Drawn.")
        expect(notebook.page.locator(".nbt .nbt-aside img:visible")).to_have_count(60)
