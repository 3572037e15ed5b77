"""A newcomer's slips, in a real kernel."""

from kernels import Kernel

from nbtools.testing import call


def test_a_question_is_asked_however_it_is_typed(kernel, provider):
    for source, question in {
        "#@title Sales\n%%ask\n>>> 1 + 1\nWhy?": ">>> 1 + 1\nWhy?",
        "%%ask Why?": "Why?",
        "%%ask --new -o t What's this (really?\nA list.": "What's this (really?\nA list.",
        "%ask Why?": "Why?",
        "%ask Hello\n%config NBTools.retries = 1": "Hello",
        "  ％％Ask 为什么？": "为什么？",
        "for city in ['Oslo']:\n    %ask -o t Isn't $it {{city}}?\nn = 1": "Isn't $it Oslo?",
    }.items():
        provider.add("Because.")
        ran = kernel.ok(source)
        assert provider.requests[-1].question == question
        assert len(ran.outputs) == 1 and ran.turn.text == "Because."
    assert kernel.value("t.question") == "Isn't $it Oslo?"


def test_an_unclear_slip_gets_one_line_and_keeps_the_model(kernel, provider):
    for source, words in {
        "%%ask": "no question",
        "%ask --new": "no question",
        "%ask --nwe Why?": "Did you mean --new?",
        "%ask explain --model local": "Put flags",
        "x = 1\n%%ask\nWhat's x?": "must start its cell",
        "import os\n%%tools\ndef f(): ...": "must start its cell",
        "%ask What's this\nand that's it?": "below %%ask",
        "%ask 这是什么\n还有，那个呢？": "below %%ask",
        "%%chat\nWhy?": "%%ask",
        "%chat Why is it so?": "%%ask",
        "%tools --confirm\ndef f(): ...": "%%tools",
        "%chat locl --base-url default": "Did you mean local?",
        "%chat local/smolm2": "Did you mean local/smollm2",
        "%chat local/absent.gguf": "local",
        "%chat --base-url $NOWHERE": "NOWHERE",
    }.items():
        ran = kernel.run(source)
        assert ran.status == "error" and words in ran.error and "\n" not in ran.error, ran.error
    assert provider.requests == []
    assert kernel.value("(current_chat().model, current_chat().base_url)") == (
        "scripted",
        provider.url,
    )


def test_a_tools_cell_may_await(kernel, provider):
    kernel.ok("import asyncio\nloop = asyncio.get_running_loop(); await asyncio.sleep(0)")
    ran = kernel.ok(
        "# Rates\n%%tools --timeout 9\nrate = await asyncio.sleep(0, 7)\ndef get(): return rate\n"
        "await asyncio.sleep(0, asyncio.get_running_loop() is loop)"
    )
    assert "timeout 9 s" in ran.text and ran.outputs[-1]["data"]["text/plain"] == "True"
    provider.add(call("get"), "ok")
    assert kernel.ok("%ask Rate?").turn.calls[0].content == "7"
    failed = kernel.run("# Note\n%%tools\nawait asyncio.sleep(0)\n1 / 0")
    assert failed.status == "error" and "-> 4 1" in failed.error


def test_a_syntax_error_shows_only_the_users_line(kernel):
    for code in ("def f(:", "return 1", "  x = await f(:", "if 1:\npass"):
        ran = kernel.run(f"%%tools\n{code}")
        assert ran.status == "error" and "Error" in ran.error and "line " in ran.error
        assert "nbtools/" not in ran.error and "run_cell_magic" not in ran.error, ran.error


def test_only_our_own_magics_are_mended_and_only_while_loaded(tmp_path, provider):
    count = "len(get_ipython().input_transformers_cleanup)"
    with Kernel(tmp_path, NBTOOLS_MODEL="private", BASE=provider.url) as kernel:
        before = kernel.ok(count).text
        kernel.ok("%load_ext nbtools")
        assert "private" in kernel.ok("%%chat --base-url $BASE").text
        kernel.ok("get_ipython().register_magic_function(lambda _, c: print(c), 'cell', 'chat')")
        assert kernel.ok("%%chat\n%Ask Why?").text.strip() == "%Ask Why?"
        assert kernel.ok("print('''\n%ask Why?''')").text == "\n%ask Why?\n"
        kernel.ok("%ask?")
        kernel.ok("%reload_ext nbtools")
        kernel.ok("%unload_ext nbtools")
        assert kernel.ok(count).text == before
    assert provider.requests == []
