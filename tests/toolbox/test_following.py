"""What a tool becomes when its name is bound again."""

import pytest

from nbtools import tool
from nbtools.toolbox.toolbox import Toolbox

ORIGINAL = "import functools, json, textwrap\ndef remove(item: str): return 'mine'"


def notebook(source=ORIGINAL, name="remove"):
    namespace = {"__name__": "__main__", "tool": tool}
    exec(source, namespace)
    box = Toolbox(namespace=namespace)
    box.follow(namespace, name)
    return box, namespace


@pytest.mark.parametrize(
    "rebinding",
    ["from os import remove", "from shutil import rmtree as remove", "remove = [].remove",
     "import os; remove = functools.partial(os.remove)", "from pathlib import Path as remove"],
)  # fmt: skip
def test_a_foreign_function_is_not_offered(rebinding):
    box, namespace = notebook()
    exec(rebinding, namespace)
    (note,) = box.notes()
    assert (list(box), "remove is no longer offered" in note) == ([], True)
    exec(ORIGINAL, namespace)
    assert (box["remove"]("a"), box.notes()) == ("mine", [])


@pytest.mark.parametrize(
    "rebinding",
    ["def remove(item: str): return 'new'", "remove = lambda item: 'new'",
     "@functools.cache\ndef remove(item: str): return 'new'",
     "def other(word, item: str): return word\nremove = functools.partial(other, 'new')",
     "class R:\n  def __call__(self, item): return 'new'\nremove = R()"],
)  # fmt: skip
def test_the_users_own_code_is_followed(rebinding):
    box, namespace = notebook()
    exec(rebinding, namespace)
    assert box["remove"]("a") == "new"


def test_a_librarys_function_is_followed_only_as_itself():
    box, namespace = notebook("import json as codec", "codec.loads")
    exec("import json as codec", namespace)
    assert box.names() == ["loads"]
    exec("import pickle as codec", namespace)
    assert box.names() == []


def test_a_function_that_was_given_as_an_object_stays():
    _, namespace = notebook()
    box = Toolbox([namespace["remove"]], namespace)
    exec("from os import remove", namespace)
    assert box["remove"]("a") == "mine"


def test_a_second_name_for_a_guarded_function_is_guarded():
    box, namespace = notebook(f"{ORIGINAL}\ndef drop(item: str): pass")
    box.follow(namespace, "drop", confirm=True)
    exec("remove = drop", namespace)
    assert box["remove"].confirm
