"""Prints are kept as a terminal would show them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbtools.util.screen import Screen
from nbtools.util.text import clip


def shown(*pieces, limit=2000):
    screen = Screen(limit)
    for piece in pieces:
        screen.write(piece)
    return str(screen)


@pytest.mark.parametrize(
    ("written", "text"),
    [
        ("10%\r20%\r100%\ndone\n", "100%\ndone\n"),
        ("a long line\rnew", "newong line"),
        ("a long line\r\x1b[Knew", "new"),
        ("a,b\r\n1,2\r\n", "a,b\n1,2\n"),
        ("\x1b[1;31m错误\x1b[0m at 0x7ffe12", "错误 at 0x7ffe12"),
        ("spin |\b/\b-", "spin -"),
        ("outer\n\rinner 1\x1b[A\n\rinner 2\x1b[A\rOUTER\x1b[K", "OUTER\ninner 2"),
    ],
)
def test_controls(written, text):
    assert shown(written) == text


def test_results_among_redraws_are_all_kept(make):
    from tqdm import tqdm

    from nbtools.testing import call

    def train():
        for step in tqdm(range(300), mininterval=0, miniters=1, ncols=100):
            for _ in tqdm(range(3), mininterval=0, leave=False, ncols=100):
                pass
            if step % 100 == 50:
                print(f"result {step}")

    content = make(call("train"), "ok", tools=[train], max_result=4000).ask("?").calls[0].content
    assert all(f"result {step}" in content for step in (50, 150, 250)) and "cut" not in content


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("ab 北\n", max_size=400), max_size=30), st.integers(60, 500))
def test_plain_text_is_only_ever_clipped(pieces, limit):
    assert shown(*pieces, limit=limit) == clip("".join(pieces), limit)
