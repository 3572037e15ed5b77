"""What a tool keeps when it is copied, renamed, bound or wrapped."""

import functools

import pytest

from nbtools import tool


def look_up(key: str): ...


def marked(fn):
    made = tool(fn, confirm=True, timeout=3)
    made.remote = True
    made.secrets = ("pin",)
    return made


def test_a_tool_starts_local_and_without_secrets():
    assert (tool(look_up).remote, tool(look_up).secrets) == (False, ())


@pytest.mark.parametrize(
    "change",
    [
        lambda made: made.flagged(parallel=True),
        lambda made: made.flagged(name="other"),
        lambda made: made.flagged(**made.flags),
        lambda made: tool(made, name="other"),
        lambda made: made.__get__("an instance"),
    ],
)
def test_a_copy_keeps_all_that_governs_its_calls(change):
    changed = change(marked(look_up))
    assert (changed.remote, changed.secrets) == (True, ("pin",))
    assert (changed.confirm, changed.timeout) == (True, 3)


def test_a_wrapper_runs_here_but_keeps_the_secrets():
    wrapper = tool(functools.partial(marked(look_up), key="k"))
    assert (wrapper.remote, wrapper.secrets) == (False, ("pin",))
