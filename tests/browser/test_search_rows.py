"""Searches and citations in JupyterLab, while the turn runs and after it."""

from browsers import needs_chromium
from playwright.sync_api import expect

from nbtools.testing import Reply, search

pytestmark = needs_chromium

PAGES = {
    "https://weather.test/oslo": "Oslo: <b>10-day</b> forecast",
    "https://news.test/雪": "奥斯陆降雪",
}
SEARCHES = [search("Oslo weather today", PAGES), search("奥斯陆 雪", error="too_many_requests")]


def test_searches_are_rows_and_citations_are_links(lab, provider, tmp_path):
    cites = dict(zip(["-3 °C in Oslo", "snow is due tonight"], PAGES, strict=True))
    provider.add(
        Reply("It is -3 °C in Oslo, and snow is due tonight.", searches=SEARCHES, cites=cites),
        Reply(searches=[SEARCHES[0], search("Lima", pending=True)], stall=True),
    )
    chosen = f"%chat scripted --base-url {provider.url} --protocol messages"
    name = lab.write(
        f"%load_ext nbtools\n{chosen}\n%tools use web_search", "%%ask\nOslo?", "%%ask\nLima?"
    )
    with lab.open(name, viewport={"width": 1200, "height": 1100}) as notebook:
        page = notebook.page
        notebook.run_all()
        running = page.locator(".nbt-live .nbt-row", has_text="searching")
        expect(running).to_contain_text("Lima", timeout=30_000)

        links = page.locator(".nbt-answer .nbt-sources a")
        expect(links).to_have_text(list(PAGES.values()))
        expect(links.first).to_have_attribute("href", "https://weather.test/oslo")
        page.locator("summary", has_text="Oslo weather today").first.click()
        expect(page.locator("details[open] .nbt-sources a")).to_have_count(2)
        page.screenshot(path=tmp_path / "searches.png")

        page.get_by_role("button", name="Stop").click()
        notebook.wait()
        expect(page.locator(".nbt-row", has_text="Interrupted")).to_contain_text("Lima")
        assert page.strays == []
