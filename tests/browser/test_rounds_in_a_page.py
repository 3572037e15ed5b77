"""An opened round and its curl command, with real presses and the real clipboard."""

import os
import subprocess
import threading

from browsers import needs_chromium
from playwright.sync_api import expect

from nbtools.testing import Provider, Reply, call

pytestmark = needs_chromium

KEY = "sk-made-up-for-the-browser"
TOOLS = """%%tools --confirm
def weather(city: str): return f"Sunny in {city}" """


def press(locator):
    locator.click(delay=100)


def copy(page, locator):
    press(locator)
    page.keyboard.press("Control+c")
    return page.evaluate("navigator.clipboard.readText()")


def test_a_round_is_read_while_it_streams_and_then_sent_again_from_the_page(lab):
    opened = threading.Event()

    def reply_once_opened(_request):
        opened.wait(30)
        return Reply("It is <b>sunny</b>", reasoning="The tool knows.", stall=True)

    question = 'Is it "warm" in 北京? It\'s $5, `a` \\ & <b>  ' * 4500
    script = [call("weather", city="北京"), reply_once_opened]
    with Provider(*script, key=KEY, default="Again.") as provider:
        setup = (
            f"%load_ext nbtools\nimport os; os.environ['MY_KEY'] = '{KEY}'\n"
            f"%chat scripted --base-url {provider.url} --key-env MY_KEY"
        )
        ask = (
            f"get_ipython().run_cell_magic('ask', '', {question[: len(question) // 4500]!r} * 4500)"
        )
        name = lab.write(setup, TOOLS, ask)
        with lab.open(name, permissions=["clipboard-read", "clipboard-write"]) as notebook:
            page = notebook.page
            notebook.run_all()
            first, second = (page.locator(f".nbt-live [data-key=r{n}]") for n in (1, 2))
            press(first.get_by_text("Round 1"))
            expect(first).to_contain_text("stopped for 1 call")
            expect(first.get_by_text('"tools"').first).to_be_hidden()
            press(first.get_by_text("Raw request"))
            expect(first.get_by_text('"tools"').first).to_be_visible()
            press(first.get_by_text("Round 1"))
            press(page.get_by_role("button", name="Allow", exact=True))

            press(second.get_by_text("Round 2"))
            expect(second).to_contain_text("1. weather → Sunny in 北京")
            opened.set()
            expect(second).to_contain_text("The tool knows.")
            expect(second).to_contain_text("It is <b>sunny</b>")
            expect(second).not_to_contain_text("data:")
            press(page.get_by_role("button", name="Stop"))
            notebook.wait()

            pointer = copy(page, page.locator("details[open]").get_by_text("%chat --curl"))
            notebook.add(pointer)
            notebook.run()
            command = copy(page, page.locator(".nbt-command"))
            assert len(command) > 200_000
            assert KEY not in str([cell.outputs for cell in notebook.save().cells])

        for shell in ("sh", "bash"):
            env = os.environ | {"MY_KEY": KEY}
            ran = subprocess.run(shell, input=command.encode(), env=env, capture_output=True)
            assert b"Again." in ran.stdout
            assert provider.requests[-1].raw == provider.requests[1].raw
