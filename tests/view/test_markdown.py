"""A model's Markdown, whole and as it streams."""

import random
import re
from html import unescape

import pytest

from nbtools import keys
from nbtools.view import dialect, formulas, growing, markdown


def shown(html):
    html = re.sub(r"<li value=(\d+)>", r"\1. ", html)
    return unescape(re.sub(r"<[^>]*>", "", html))


def typeset(source):
    found = re.findall(r"mathjax_process'>\\.(.*?)\\.</span>", markdown.render(source), re.S)
    return [unescape(formula) for formula in found]


def cells(source):
    rows = re.findall("<tr>(.*?)</tr>", markdown.render(source))
    return [[shown(cell) for cell in re.findall("<t[dh].*?</t[dh]>", row)] for row in rows]


LITERAL = [
    "2*3*4 = 24", "2**3**4", "(a+b)*(c+d)*(e)", "x * y * z", "长*宽*高", "a_b_c", "__init__", "_private_",
    "*.py", "src/**/*.py", "COUNT(*)", "f(*args, **kwargs)", ".*foo.*", "'*'", "3~~5", "~/a",
    r"C:\Users\_me\*.txt", r"\\server\share\$Recycle", r"\d+\.\d+", r"a\|b", "end\\", r"\[1\]",
    "<div>", "</think>", "<think>", "<!-- c -->", "&amp;", "&#65;", "&copy;", "AT&T",
    "[1]: https://example.com/a", "handlers[0](event)", "[b](javascript:x)", "[^1]", "[x]",
    "$5 and $6", "$5-$10", "US$ 3", "5$ or 6$", "$HOME/$USER", "${A}${B}", "$PATH:$HOME", "$(a)$(b)",
    "价格$5，折后$4", "$1,000.50", "$5/$6", "+ 5", ">= 3", ">>> 1", "===", "007. Bond",
]  # fmt: skip


@pytest.mark.parametrize("source", LITERAL)
def test_what_is_not_markdown_stays_as_written(source):
    assert shown(markdown.render(source)).strip() == source


def test_no_character_is_lost_in_any_company():
    rng = random.Random(0)
    frames = [("{}", "{}"), ("- a {}", "a {}"), ("> a {}", "a {}"), ("## a {} #", "a {} #"), ("7. a {}", "7. a {}"),
              ("**注意：**北京 {}", "注意：北京 {}"), ("a {} *b* `*c*`", "a {} b *c*"), ("```js\n{}\n```", "js{}"),
              ("| h |\n|-|\n| a | {} |", "h a {}")]  # fmt: skip
    for _ in range(2000):
        source, expected = [], []
        for written, read in rng.choices(frames, k=rng.randint(1, 3)):
            words = rng.choice([" ", " and ", "，"]).join(rng.choices(LITERAL, k=rng.randint(1, 4)))
            source.append(written.format(words.replace("|", r"\|") if "|" in written else words))
            expected.append(read.format(words))
        html = markdown.render("\n\n".join(source))
        assert "".join(shown(html).split()) == "".join("".join(expected).split()), source


def test_no_soup_of_marks_loses_a_letter_or_makes_markup():
    rng = random.Random(1)
    marks = [*"*_~`$\\|[]()<>&#!-+=:\n\n  ", "**", "$$", "\n\n", "```", "|-|\n", "> ", "- ", "<img ", "\\[", "\\]"]  # fmt: skip
    tags = "p br em strong s code pre div span ul ol li blockquote hr table thead tbody tr th td h1 h2 h3 h4"
    for _ in range(3000):
        source = "".join(rng.choices([*marks, *"甲乙丙QZ" * 2], k=rng.randrange(40)))
        html = markdown.render(source)
        assert re.findall("[甲乙丙QZ]", shown(html)) == re.findall("[甲乙丙QZ]", source), source
        assert set(re.findall(r"</?(\w*)", html)) <= set(tags.split()), source


@pytest.mark.parametrize(
    ("source", "html"),
    [
        ("A coat is $40 and *boots* are $90.", "A coat is $40 and <em>boots</em> are $90."),
        ("**注意：**北京", "<strong>注意：</strong>北京"),
        ("**收入(万元)**为5", "<strong>收入(万元)</strong>为5"),
        ("这是**“加粗”**的，**甲**和**乙**。", "这是<strong>“加粗”</strong>的，<strong>甲</strong>和<strong>乙</strong>。"),
        ("用Python**很好**", "用Python<strong>很好</strong>"),
        ("***a*** **b *c*** ~~d~~", "<em><strong>a</strong></em> <strong>b <em>c</em></strong> <s>d</s>"),
        ("**2*3*4** **$5** **12%**.", "<strong>2*3*4</strong> <strong>$5</strong> <strong>12%</strong>."),
        ("_All in dollars._", "<em>All in dollars.</em>"),
        ("$HOME **a** `x$y`", "$HOME <strong>a</strong> <code>x$y</code>"),
        (r"\$5 and \$6", "$5 and $6"),
        ("a\r\nb", "a<br>\nb"),
    ],
)  # fmt: skip
def test_emphasis(source, html):
    assert markdown.render(source) == f"<p>{html}</p>\n"


@pytest.mark.parametrize(
    ("source", "tex"),
    [
        ("$$\n\\text{Loss}\n=\n+ a\n- b\n$$", ["\\text{Loss}\n=\n+ a\n- b"]),
        ("1. So \\[\n   a\n   - b\n   \\] holds", ["a\n- b"]),
        ("> Then\n> $$\n> a\n> - b\n> $$", ["a\n- b"]),
        (r"\[ x_{i}\,p_{i} \]", [r"x_{i}\,p_{i}"]),
        (r"$2*x*y$, \(a<b\), $ x $, the $n$th, $5$", ["2*x*y", "a<b", "x", "n", "5"]),
        ("价格$5，其中$x$和$y^2$是变量", ["x", "y^2"]),
        ("It costs $5 or $6 if $x>1$.", ["x>1"]),
        (r"$50% + \$5$", [r"50\% + \$5"]),
        (r"$\text{net_sales}$", [r"\text{net}\_\text{sales}"]),
        ("\\begin{align}\na&=b\n\\end{align}", ["\\begin{aligned}\na&=b\n\\end{aligned}"]),
        ("(1)$O(n log n)$ in '$' or '$'", ["O(n log n)"]),
        ("`$x$` and $$$ or $$", []),
    ],
)
def test_formulas(source, tex):
    assert typeset(source) == tex
    assert formulas.for_widget(markdown.render(source)).count("<math") == len(tex)


@pytest.mark.parametrize(
    "tex",
    [
        r"\href{javascript:x}{a}", r"\url{a}", r"\style{color:red}{a}", r"\class{a}{b}", r"\cssId{a}{b}",
        r"\require{html}", r"\includegraphics{a}", r"\unicode{65}", r"\def\a{\a\a}\a", r"\let\pi=3",
        r"\newcommand{\pi}{3}", r"\DeclareMathOperator{\sin}{cos}", r"\label{a}", r"\mmlToken{mi}[href=a]{b}",
        r"\color{red;background:url(a)}{b}", r"\begin{array}{*{99999}{c}}a\end{array}", r"a\\[9999em]b",
        r"\text{\(\href{a}{b}\)}", r"\text{$\href{a}{b}$}", r"\phantom{a}", r"\frac{a}", "x^a^b", "a}{b", "{" * 99 + "}" * 99,
    ],
)  # fmt: skip
def test_tex_that_is_unsafe_or_broken_shows_as_its_source(tex):
    html = markdown.render(f"$${tex}$$")
    assert "mathjax_process" not in html
    assert shown(html).strip() == f"$${tex}$$"


def test_a_formula_that_broke_off_keeps_its_signs():
    assert shown(markdown.render("$$\na\n=\n- b")) == "$$\na\n=\n- b\n"


def test_every_cell_is_kept():
    table = "| a | b |\n|---|--:|\n" + "\n".join([r"| x \| y | `p|q` |", r"| $|x|$ | $\|y\|$ |", "| 1 | 2 | 3 |", "| $5|$6 |"])  # fmt: skip
    assert cells(table)[1:] == [["x | y", "p|q"], [r"\(|x|\)", r"\(\|y\|\)"], ["1", "2", "3"], ["$5", "$6"]]  # fmt: skip


def test_list_numbers_and_deep_nesting_are_kept():
    assert shown(markdown.render("1. a\n5. b\n5. c")).split() == ["1.", "a", "5.", "b", "5.", "c"]
    assert "deep" in markdown.render("> - " * 200 + "deep")


def test_no_image_and_no_link_but_to_the_web():
    html = markdown.render(
        "![a](https://x.test/a.png) [b](javascript:x) [c](data:image/png;base64,AA) [d](/api) <ftp://e>"
    )
    assert "<img" not in html and re.findall('href="(.*?)"', html) == ["https://x.test/a.png"]


def test_code_is_highlighted_without_giving_a_key_away(monkeypatch):
    monkeypatch.setattr(keys, "_known", ["sk-abc-123456789"])
    html = markdown.render("```SQL\nSELECT sk-abc-123456789\n```")
    assert re.search("nbt-keyword[^>]*>SELECT<", html)
    assert "123456789" not in html


def test_the_short_cut_for_plain_text_agrees_with_the_parser():
    rng = random.Random(0)
    pieces = [*"a北 \n", "\n\n", *"1.)-=+\t:!'\u3000\xa0"]
    for _ in range(3000):
        source = "".join(rng.choices(pieces, k=rng.randrange(12))).strip()
        assert markdown.render(source) == dialect.PARSER.render(source), repr(source)


def test_reading_ahead_changes_nothing(monkeypatch):
    monkeypatch.setattr(markdown, "_LEAST_AHEAD", 1)
    rng = random.Random(2)
    lines = ["", "", "", "a *b*", "c", "- d", "1. e", "  f", "    g", "```", "  ```py", "$$", "> h", "|i|\n|-|", "# j"]  # fmt: skip
    reused = 0
    for _ in range(300):
        source = "\n".join(rng.choices(lines, k=25))
        markdown._beginnings.clear()
        whole = markdown.render(source)
        for end in range(1, len(source), 7):
            markdown.read_ahead(source[:end])
        reused += bool(markdown._beginning_of(source.lstrip("\n")).html)
        assert markdown.render(source) == whole, source
    assert reused > 150


def streamed(source):
    answer, settled = growing.Growing(), ""
    for start in range(0, len(source), 97):
        more, tail = answer.add(source[start : start + 97])
        settled += more
        assert len(shown(tail)) < 5000
    return settled + tail


def test_a_growing_answer_is_sent_once_and_keeps_its_code_fence():
    html = streamed("Intro\n\n```\n" + "x = 1\n\n" * 2000 + "```\n\n" + "字" * 20_000)
    assert html.count("字") == 20_000
    assert "".join(re.findall("<code.*?>(.*?)</code>", html, re.S)) == "x = 1\n\n" * 2000


def test_a_growing_table_or_list_stays_one():
    html = streamed("Rows:\n| n | m |\n|-|-|\n" + "".join(f"| {n} | a |\n" for n in range(900)))
    assert re.findall(r"<td>(\d+)</td>", html) == [str(n) for n in range(900)]
    assert "|" not in html
    html = streamed("".join(f"{n}. a\n   - b\n" for n in range(900)))
    assert re.findall(r"<li value=(\d+)>", html) == [str(n) for n in range(900)]


def test_a_growing_answer_loses_nothing_wherever_it_is_cut(monkeypatch):
    monkeypatch.setattr(growing, "_MOST_UNSETTLED", 400)
    rng = random.Random(3)
    lines = [
        "",
        "甲 *a*\n",
        "- 甲\n",
        "  1. 甲\n",
        "> 甲\n",
        "| 甲 | 1 |\n",
        "甲 ",
        "    甲\n",
        "\n",
    ]
    openings = ["\n", "\n```\n", "\n| a | b |\n|-|-|\n", "\n$$\n", "\n\n"]
    for _ in range(40):
        runs = [
            rng.choice(openings) + rng.choice(lines) * rng.choice([1, 9, 200]) for _ in range(5)
        ]
        source = "".join(runs)
        assert shown(streamed(source)).count("甲") == source.count("甲"), source
