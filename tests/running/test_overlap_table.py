"""Registration says whether each tool will overlap."""

from types import SimpleNamespace

from nbtools import tool
from nbtools.notebook import tool_table

CART = []


def add(a: int, b: int):
    """Add."""
    return a + b


def buy(item: str):
    """Buy."""
    CART.append(item)


def count():
    """Count."""
    return len(CART)


def shown(tools, offered):
    bundles = []
    shell = SimpleNamespace(display_pub=SimpleNamespace(publish=bundles.append))
    tool_table.show(shell, tools, [], offered)
    return bundles[0]["text/plain"].splitlines()


def test_each_row_has_a_verdict_and_one_note_says_how_to_change_it():
    tools = [tool(add), tool(buy), tool(count)]
    *rows, note = shown(tools, tools)
    assert [row.split(".")[1].strip() for row in rows] == [
        "overlaps",
        "runs alone: it changes CART",
        "runs alone: it reads CART, which buy can change",
    ]
    assert "--parallel" in note


def test_a_marked_tool_gets_no_advice():
    tools = [tool(buy, parallel=False)]
    assert shown(tools, tools) == ["buy(item)  Buy.  serial"]
