"""A model's Markdown, whole and as it streams."""

import random
import re

import pytest

from nbtools.view import markdown


@pytest.mark.parametrize(
    ("source", "html"),
    [
        ("A coat is $40 and *boots* are $90.", "A coat is $40 and <em>boots</em> are $90."),
        (r"$a*b*c$ and \(x_1\)", r"$a*b*c$ and \(x_1\)"),
        ("**注意：**北京", "<strong>注意：</strong>北京"),
        ("**收入(万元)**为5", "<strong>收入(万元)</strong>为5"),
        ("$HOME **a** `x$y`", "$HOME <strong>a</strong> <code>x$y</code>"),
        (r"\[x^2 * y * z\] \[1\]", r"\[x^2 * y * z\] [1]"),
        ("<b>x</b>", "&lt;b&gt;x&lt;/b&gt;"),
        ("a\r\nb", "a<br>\nb"),
    ],
)
def test_markdown(source, html):
    assert markdown.render(source) == f"<p>{html}</p>\n"


def test_no_image_and_no_link_but_to_the_web():
    html = markdown.render(
        "![a](https://x.test/a.png) [b](javascript:x) [c](data:image/png;base64,AA) [d](/api)"
    )
    assert "<img" not in html and re.findall('href="(.*?)"', html) == ["https://x.test/a.png"]


def test_the_short_cut_for_plain_text_agrees_with_the_parser():
    rng = random.Random(0)
    pieces = [*"a北 \n", "\n\n", *"1.)-=+\t:!'\u3000\xa0"]
    for _ in range(3000):
        source = "".join(rng.choices(pieces, k=rng.randrange(12))).strip()
        assert markdown.render(source) == markdown._parser().render(source), repr(source)


def test_a_growing_answer_is_sent_once_and_keeps_its_code_fence():
    source = "Intro\n\n```\n" + "x = 1\n\n" * 2000 + "```\n\n" + "字" * 20_000
    growing, settled = markdown.Growing(), ""
    for start in range(0, len(source), 97):
        more, tail = growing.add(source[start : start + 97])
        settled += more
        assert len(tail) < 2000
    assert (settled + tail).count("字") == 20_000
    code_blocks = re.findall("<code>(.*?)</code>", settled, re.S)
    assert sum(code.count("x = 1") for code in code_blocks) == 2000
