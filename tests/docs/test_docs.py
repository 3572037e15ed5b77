"""Each Python example in the README and the docs runs, in order, in a real kernel."""

import re
import shutil
from pathlib import Path

import pytest
from kernels import Kernel

from nbtools.models.providers import PROVIDERS
from nbtools.testing import Provider, Reply, call, search

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ARGUMENTS = {
    "city": "Tokyo",
    "name": "张三",
    "age": 30,
    "data": "sales",
    "column": "revenue",
    "item": "bolt",
    "query": "select 1",
    "question": "How warm is Tokyo?",
    "code": "1 + 1",
}


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def stand_in(request):
    """Calls the first tool that is offered, then answers."""
    if request.results or not request.tools:
        return "A scripted answer."
    if request.tools[0] == "web_search":
        found = search("scripted", {"https://example.com/": "A page"})
        return Reply(
            "A scripted answer.", searches=[found], cites={"answer": "https://example.com/"}
        )
    offered = request.body["tools"][0]
    offered = offered.get("function", offered)
    required = (offered.get("parameters") or offered["input_schema"]).get("required", ())
    return call(offered["name"], {name: ARGUMENTS[name] for name in required})


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    shutil.copy(ROOT / "tests" / "fixtures" / "version1.ipynb", tmp_path / "analysis.ipynb")
    with Provider(default=stand_in) as provider:
        # Every provider is moved to the stand-in. The first lesson's test runs the real `local`.
        moved = {each.base_variable: provider.url for each in PROVIDERS.values()}
        with Kernel(tmp_path, OPENAI_API_KEY="k", ANTHROPIC_API_KEY="k", **moved) as kernel:
            for source in examples(page):
                ran = kernel.ok(source.replace("%chat local", "%chat gpt-5.5"))
                assert not re.search(r"[1-9]\d* failed", ran.text), source
        assert provider.refusals == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    for target, heading in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", text):
        found = page.parent / target if target else page
        assert found.exists(), target
        if heading:
            headings = re.findall(r"^#+ (.*)", found.read_text(encoding="utf-8"), re.M)
            assert heading in [h.lower().replace(" ", "-") for h in headings]
    assert "pip install nbtools" not in text
