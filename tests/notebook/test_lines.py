"""The magics' lines, from their text to their values, with no kernel."""

import pytest

from nbtools import ConfigError
from nbtools.notebook import lines, mcp_command


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("a  b\u3000c # note", ["a", "b", "c"]),
        ("m --system be very brief --reset", ["m", "--system", "be very brief", "--reset"]),
        (
            "--system=be brief --resume My Notes.ipynb",
            ["--system=be brief", "--resume", "My Notes.ipynb"],
        ),
        ("--system “简短”回答", ["--system", "“简短”回答"]),
        ("--System “你好 世界” —new", ["--system", "你好 世界", "--new"]),
        ("--system='it is' --max_rounds=3 don't", ["--system=it is", "--max-rounds=3", "don't"]),
        (r'--resume "C:\My files\a.ipynb" C:\b', ["--resume", r"C:\My files\a.ipynb", r"C:\b"]),
        (r'--system "Say \"hi\" first"', ["--system", 'Say "hi" first']),
    ],
)
def test_lines_as_people_type_them(line, words):
    assert lines.split(line) == words


def test_names_may_stand_on_both_sides_of_a_flag():
    options = lines.tools_parser("%tools").read(["a", "--timeout", "２s", "b"])
    assert (options.names, options.timeout) == (["a", "b"], 2)


def test_a_stray_word_is_not_repeated():
    with pytest.raises(ConfigError, match="more words than it takes") as caught:
        lines.chat_parser().read(["model", "made-up-key"])
    assert "made-up-key" not in str(caught.value)


def test_a_double_dash_ends_our_flags():
    options, command = mcp_command._read(["—Serial", "--", "--odd-program", "--confirm"])
    assert (options.parallel, options.confirm) == (False, None)
    assert command == ["--odd-program", "--confirm"]


def test_only_flags_may_follow_a_url():
    with pytest.raises(ConfigError, match="Only flags may follow") as caught:
        mcp_command._read(["https://h/mcp", "--header", "Authorization:", "made-up-key"])
    assert "made-up-key" not in str(caught.value)
