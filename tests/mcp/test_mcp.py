"""MCP servers: real ones over stdio and loopback HTTP, from Python and in a real kernel."""

import asyncio
import base64
import contextlib
import gc
import http.server
import io
import os
import shlex
import subprocess
import sys
import threading
import time
from pathlib import Path

import PIL.Image
import psutil
import pytest

from nbtools import Chat, ConfigError, ToolError, keys
from nbtools.mcp import content, listing, target, transports
from nbtools.notebook import mcp_command
from nbtools.testing import Provider, call

SERVER = str(Path(__file__).parents[1] / "fixtures" / "mcp_server.py")
RAW = str(Path(__file__).parents[1] / "fixtures" / "mcp_raw.py")
SECRET = "mcp-0123456789-abcdefghij"


def raw(kind):
    return [sys.executable, RAW, kind]


def run(tools, *calls, **settings):
    """The calls of one round, made through the loop."""
    with Provider(list(calls), "Done.") as provider:
        chat = Chat("scripted", tools, base_url=provider.url, approve=lambda _: True, **settings)
        return chat.ask("Go.").calls


def value(tools, name, /, **arguments):
    (made,) = run(tools, call(name, arguments))
    assert made.status == "ok", made.content
    return made.value


def eventually(test):
    deadline = time.monotonic() + 15
    while not test() and time.monotonic() < deadline:
        time.sleep(0.02)
    return test()


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextlib.contextmanager
def serving(way="--http"):
    with subprocess.Popen([sys.executable, SERVER, way], stdout=subprocess.PIPE) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}/mcp"
        finally:
            process.kill()


@contextlib.contextmanager
def answering(status, **headers):
    """A loopback server with one answer. Yields its URL and the headers of each request."""
    seen = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append(self.headers)
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(status)
            for name, text in (headers | {"content-length": "0"}).items():
                self.send_header(name, text)
            self.end_headers()

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/mcp", seen
        server.shutdown()


@pytest.fixture(scope="module")
def url():
    with serving() as address:
        yield address


@pytest.fixture(scope="module")
def sse_url():
    with serving("--sse") as address:
        yield address


@pytest.fixture(scope="module", params=["stdio", "http", "sse"])
def demo(request, url, sse_url):
    where = {"stdio": [sys.executable, SERVER], "http": url, "sse": sse_url}
    with Chat().tools.mcp(where[request.param]) as server:
        yield server


@pytest.fixture
def box():
    tools = Chat().tools
    yield tools
    tools.clear()


# Calls


def test_results_errors_and_wrong_arguments(demo):
    good, bad, wrong = run(demo.tools, call("add", a=1, b=2), call("fail"), call("add", a="x"))
    assert (good.status, good.value, good.content) == ("ok", 3, "3")
    assert bad.status == "error" and "No such city." in bad.content
    assert wrong.status == "invalid"


def test_tools_confirm_by_default(demo, make):
    chat = make(call("add", a=1, b=2), "Fine.", tools=demo.tools, approve=lambda _: "Not now")
    assert chat.ask("Add.").calls[0].status == "denied"


def test_ask_async_and_map(demo, make, provider):
    chat = make(call("add", a=2, b=2), "Four.", tools=demo.tools, approve=lambda _: True)
    assert asyncio.run(chat.ask_async("Add.")).calls[0].value == 4
    provider.add(
        *[lambda r: r.results[0] if r.results else call("add", a=int(r.question), b=1)] * 12
    )
    assert [turn.text for turn in chat.map(list("012345"))] == list("123456")


def test_only_read_only_tools_overlap(demo):
    tools = [tool.flagged(timeout=20) for tool in demo.tools]
    calls = run(tools, call("meet"), call("meet"), call("add", a=1, b=1))
    assert [(c.status, bool(c.alone)) for c in calls] == [("ok", False)] * 2 + [("ok", True)]


def test_a_timeout_cancels_on_the_server(demo):
    (waited,) = run([tool.flagged(timeout=0.5) for tool in demo.tools], call("wait"))
    assert waited.status == "timeout" and "may still be running" in waited.content
    assert eventually(lambda: "cancelled" in value(demo.tools, "about")["events"])


def test_images_are_sent_and_large_ones_shrunk(demo):
    sizes = call("picture", width=8, height=4), call("picture", width=3136, height=400)
    calls = run(demo.tools, *sizes)
    sent = [PIL.Image.open(io.BytesIO(base64.b64decode(c.images[0].data))) for c in calls]
    assert [picture.size for picture in sent] == [(8, 4), (1568, 200)]
    assert calls[0].content == "Noise"


def test_other_content_becomes_text(demo):
    assert value(demo.tools, "mixed").splitlines() == [
        "[Not sent: audio/wav, 4 bytes]",
        "file:///notes.txt:",
        "Buy milk.",
        "[Link to file:///big.csv: big.csv]",
        "[Not sent: image/png, 12 bytes]",
    ]


@pytest.mark.parametrize(
    ("texts", "data", "expected"),
    [
        (['{\n "a": 1\n}'], {"a": 1}, {"a": 1}),
        (["1", "2"], {"result": [1, 2]}, [1, 2]),
        (["12"], {"result": "12"}, "12"),
        ([], {"result": []}, []),
        (["Found one."], {"a": 1}, 'Found one.\n{"a": 1}'),
        ([], None, None),
    ],
)
def test_structured_content_is_neither_lost_nor_doubled(texts, data, expected):
    blocks = [{"type": "text", "text": text} for text in texts]
    assert content.value_of({"content": blocks, "structuredContent": data}) == expected


def test_a_silent_error_is_still_an_error():
    with pytest.raises(ToolError, match="quota"):
        content.value_of({"structuredContent": {"why": "quota"}, "isError": True})


# Lists and names


def test_pages_are_joined_and_bad_schemas_left_out(box, capfd):
    server = box.mcp(raw("odd"))
    assert box.names() == ["first", "bare", "a.b"]
    assert len(server.notes) == 3 and "typo" in repr(server)
    assert value(box, box["a.b"].definition.name, word="北京")["tool"] == "a.b"
    assert capfd.readouterr().err == ""


def test_an_empty_cursor_is_followed_once(box):
    server = box.mcp(raw("blank"))
    assert (box.names(), server.notes) == (["first", "second"], [])


def test_lists_that_never_end(box, monkeypatch):
    assert len(box.mcp(raw("circular")).tools) == 1
    assert len(box.mcp(raw("endless")).tools) == listing.MOST_PAGES
    monkeypatch.setattr(listing, "MOST_TOOLS", 2)
    assert box.mcp(raw("a,b,c")).notes == ["The server's list was cut at 2 tools."]


@pytest.mark.parametrize("function_first", [True, False])
def test_a_function_keeps_its_name(box, function_first):
    def look() -> str:
        return "mine"

    steps = [lambda: box.add(look), lambda: box.mcp(raw("look,other"))]
    for step in steps if function_first else reversed(steps):
        step()
    assert sorted(box.names()) == ["look", "other", "raw_look"]
    assert (box["look"].confirm, box["raw_look"].confirm) == (False, True)
    assert (value(box, "look"), value(box, "raw_look")["tool"]) == ("mine", "look")


def test_two_servers_keep_their_names_when_either_is_added_again(box):
    for kind in ("look", "look,raw_2_look", "look", "look,raw_2_look"):
        box.mcp(raw(kind))
    assert box.names() == ["look", "raw_2_look", "raw_2_look_2"]
    assert value(box, "raw_2_look")["tool"] == "raw_2_look"


def test_names_allow_two_copies(box):
    box.mcp(raw("look"), name="work")
    box.mcp(raw("look"), name="home")
    assert value(box, "look")["pid"] != value(box, "home_look")["pid"]


# Processes


def test_adding_again_replaces_the_process(box):
    old = box.mcp(raw("look"))
    pid = value(box, "look")["pid"]
    with pytest.raises(ConfigError, match="timeout"):
        box.mcp(raw("look"), timeout=-1)
    assert not gone(pid)
    box.mcp(raw("look"), confirm=False)
    old.close()
    assert gone(pid) and box.names() == ["look"] and not box["look"].confirm


def test_a_server_stops_with_its_last_tool(box):
    kept = box.mcp(raw("a,b")).tools
    pid = value(box, "a")["pid"]
    box.add(box["b"], confirm=False)
    box.remove("a")
    assert value(box, "b")["pid"] == pid
    box.remove("b")
    assert gone(pid) and box.servers == []
    assert "has been closed" in run(kept, call("a"))[0].content


def test_a_forgotten_chat_stops_its_server():
    chat = Chat()
    chat.tools.mcp(raw("a"))
    pid = value(chat.tools, "a")["pid"]
    del chat
    assert eventually(lambda: gc.collect() >= 0 and gone(pid))


def test_closing_ends_what_a_wrapper_started(box, tmp_path):
    script = f"sleep 60 & echo $! > {tmp_path}/pid; {shlex.join(raw('a'))}"
    with box.mcp(["sh", "-c", script]):
        pids = value(box, "a")["pid"], int((tmp_path / "pid").read_text())
    assert eventually(lambda: all(map(gone, pids))) and box.names() == []


def test_a_server_gets_no_keys_and_its_death_is_reported(box, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-for-servers")
    box.mcp([sys.executable, SERVER], env={"REGION": "north"})
    env = value(box, "about")["env"]
    assert env["REGION"] == "north" and "OPENAI_API_KEY" not in env
    for made in run(box, call("die"), call("add", a=1, b=2)):
        assert made.status == "error" and "add the server again" in made.content
        assert made.content.endswith("out of memory\n[exit code 3]")


def test_a_failed_start_shows_stderr_without_secrets(box):
    code = "import os, sys; print('x' * 200_000, file=sys.stderr); sys.exit(os.environ['MY_TOKEN'])"
    with pytest.raises(ConfigError) as caught:
        box.mcp([sys.executable, "-c", code], env={"MY_TOKEN": "short"})
    assert str(caught.value).endswith(f"{keys.HIDDEN}\n[exit code 1]")
    assert len(str(caught.value)) < 2000


def test_a_start_that_hangs_times_out(box, tmp_path):
    with pytest.raises(ConfigError, match="did not answer within 1 s"):
        box.mcp(["sh", "-c", f"echo $$ > {tmp_path}/pid; exec sleep 60"], start_timeout=1)
    assert gone(int((tmp_path / "pid").read_text()))


@pytest.mark.parametrize(
    ("where", "settings", "words"),
    [
        ("", {}, "Name the MCP server"),
        ("no-such-program --flag", {}, "There is no program no-such-program."),
        ([RAW], {}, "Put its interpreter first"),
        (f"TOKEN={SECRET} python", {}, "pass TOKEN with --env"),
        ("python 'open", {}, "never closed"),
        ("python", {"headers": {"a": "b"}}, "A command takes env"),
        ("python", {"env": {"A": None}}, "must be a string"),
        ("ws://host.invalid", {}, "looks like https://host/mcp"),
        (raw(""), {}, "has no tools"),
    ],
)
def test_mistakes_name_their_fix(box, where, settings, words):
    with pytest.raises(ConfigError, match=words) as caught:
        box.mcp(where, **settings)
    assert SECRET not in str(caught.value)


def test_the_extra_is_imported_on_use_and_named_when_missing():
    code = (
        "import sys, nbtools, nbtools.notebook.mcp_command\n"
        "chat = nbtools.Chat(); assert 'mcp' not in sys.modules\n"
        "sys.modules['mcp'] = None; chat.tools.mcp('python')"
    )
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert '%pip install "mcp>=' in ran.stderr.splitlines()[-1]


# HTTP


@pytest.mark.parametrize("secret", [SECRET, "tiny"])
def test_headers_arrive_and_are_not_shown(box, url, secret):
    box.mcp(url, headers={"Authorization": f"Bearer {secret}", "X-Team": "blue"})
    assert value(box, "header", name="x-team") == "got blue"
    (made,) = run(box, call("header", name="authorization"))
    assert (made.content, made.value) == (f"got Bearer {keys.HIDDEN}", f"got Bearer {secret}")


def test_only_secrets_are_hidden(box, url):
    box.mcp(url, headers={"X-Author": "ana.lopez@example.com", "X-Team": "data-platform-2027"})
    calls = run(box, call("header", name="x-author"), call("header", name="x-team"))
    assert [c.content for c in calls] == ["got ana.lopez@example.com", "got data-platform-2027"]
    given = {"MAX_TOKENS": "100", "NO_AUTH": "1", "DB_PASSWORD": "hunter2"}
    assert target.resolve([sys.executable], {}, given).secrets == ["hunter2"]


def test_loopback_skips_the_proxy(box, url, monkeypatch):
    with answering(502) as (proxy, seen):
        for name in ("http_proxy", "all_proxy", "no_proxy"):
            for spelling in (name, name.upper()):
                monkeypatch.setenv(spelling, "" if name == "no_proxy" else proxy[:-4])
        assert box.mcp(url).tools and seen == []


def test_only_the_proxy_that_applies_matters(box, monkeypatch):
    with answering(502) as (proxy, seen):
        monkeypatch.setenv("http_proxy", proxy[:-4])
        monkeypatch.setenv("all_proxy", "gopher://127.0.0.1")
        monkeypatch.setenv("no_proxy", "::1/128,[::1]")
        with pytest.raises(ConfigError, match="HTTP 502"):
            box.mcp("http://gw.invalid/mcp")
        assert seen[0]["host"] == "gw.invalid"


def test_a_redirect_elsewhere_is_not_followed(box):
    with answering(200) as (elsewhere, seen), answering(307, location=elsewhere) as (first, asked):
        with pytest.raises(ConfigError, match="not followed"):
            box.mcp(first, headers={"X-Key": SECRET})
        assert asked[0]["x-key"] == SECRET and seen == []


def test_a_refusal_gives_its_status_and_hides_the_url(box):
    with answering(401) as (address, _), pytest.raises(ConfigError) as caught:
        box.mcp(f"{address}/private?key=tiny")
    assert "HTTP 401" in str(caught.value) and "--header" in str(caught.value)
    assert "private" not in str(caught.value) and "tiny" not in str(caught.value)


def test_sse_gets_the_headers_and_hides_them(box, sse_url):
    box.mcp(sse_url, headers={"Authorization": f"Bearer {SECRET}"})
    (made,) = run(box, call("header", name="authorization"))
    assert (made.content, made.value) == (f"got Bearer {keys.HIDDEN}", f"got Bearer {SECRET}")


def test_a_refused_post_fails_only_its_call_over_sse(box, sse_url):
    box.mcp(sse_url)
    (refused,) = run(box, call("header", name="x" * 5_000_000), stream=False)
    assert refused.status == "error" and "HTTP 413" in refused.content
    assert value(box, "header", name="x-none") == "got None"


def test_an_event_past_the_limit_ends_an_sse_session(box, sse_url, monkeypatch):
    monkeypatch.setattr(transports, "_EVENT_BYTES", 100)
    with pytest.raises(ConfigError, match="could not be added"):
        box.mcp(sse_url)


def test_a_url_of_neither_transport_gives_the_first_refusal(box):
    with answering(405) as (address, _), pytest.raises(ConfigError, match="HTTP 405") as caught:
        box.mcp(f"{address}/private")
    assert "private" not in str(caught.value)


@pytest.mark.parametrize("way", ["--http", "--sse"])
def test_an_http_server_that_dies_mid_call(box, way):
    with serving(way) as address:
        box.mcp(address)
        (died,) = run(box, call("die"))
    assert died.status == "error" and "server is gone" in died.content


# The magic


def test_flags_are_ours_before_a_command_and_around_a_url():
    line = """--No_Confirm --timeout 5 run --Some_Flag --timeout=9 'a b' k="c d" x#y $HOME # note"""
    options, words = mcp_command._read(target.split(line))
    assert (options.confirm, options.timeout) == (False, 5)
    assert words == ["run", "--Some_Flag", "--timeout=9", "a b", "k=c d", "x#y", "$HOME"]
    options, words = mcp_command._read(target.split('--serial https://h/mcp --header "A: b c"'))
    assert (options.parallel, options.header, words) == (False, ["A: b c"], ["https://h/mcp"])


def test_the_magic_over_stdio(kernel, provider):
    def ask(name):
        provider.add(call(name), "Done.")
        kernel.ok("%%ask\nGo.")
        return kernel.value("current_chat().turns[-1].calls[0].value")

    line = f"%tools mcp --no-confirm python {RAW} look,other --Some_Flag"
    shown = kernel.ok(line, cell="server").text
    assert "look()" in shown and "%tools remove raw" in shown and "Traceback" not in shown
    first = ask("look")
    assert first["argv"] == ["--Some_Flag"]

    kernel.ok(line, cell="server")
    second = ask("look")
    assert gone(first["pid"])
    assert "Stopped the server" in kernel.ok(f"{line} --edited", cell="server").text
    assert gone(second["pid"])

    assert "is called raw_look" in kernel.ok("%%tools\ndef look(): return 'mine'").text
    assert ask("look") == "mine"
    third = ask("raw_look")
    assert "confirm" in kernel.ok("%tools add other --confirm").text
    assert "1 tool left" in kernel.ok("%tools remove raw").text
    assert gone(third["pid"])

    failed = kernel.run("""%tools mcp python -c "import sys; sys.exit('no config')" """)
    assert "no config" in failed.error and "Traceback" not in failed.error


def test_a_header_from_the_env_file(kernel, tmp_path):
    (tmp_path / ".env").write_text(f"MINE={SECRET}\n")
    with answering(401) as (address, seen):
        failed = kernel.run(f'%tools mcp {address} --header "X-Mine: $MINE"')
    assert seen[0]["x-mine"] == SECRET and SECRET not in failed.error


def test_the_magic_over_http_keeps_its_secret(kernel, provider, url):
    line = f'%tools mcp {url} --header "X-Mine: $MINE"'
    assert "MINE is not set" in kernel.run(line).error
    kernel.ok(f"import os; os.environ['MINE'] = {SECRET!r}")
    assert "confirm" in kernel.ok(line).text
    provider.add(call("header", name="x-mine"), "Done.")
    ran = kernel.ok("%%ask\nGo.", answers=["y"])
    assert ran.turn.calls[0].content == f"got {keys.HIDDEN}"
    assert SECRET not in str(ran.messages)


def test_interrupts_and_a_killed_kernel(kernel, provider):
    def interrupted(source, marker):
        ran = kernel.send(source)
        assert eventually((kernel.folder / marker).exists)
        kernel.manager.interrupt_kernel()
        assert "KeyboardInterrupt" in kernel.finish(ran).error
        return ran

    interrupted("%tools mcp sh -c 'echo $$ > new; mv new pid; exec sleep 60'", "pid")
    kernel.ok(f"%tools mcp --no-confirm sh -c 'python {SERVER}; true'")
    assert eventually(lambda: gone(int((kernel.folder / "pid").read_text())))

    provider.add(call("jam"))
    assert interrupted("%%ask\nGo.", "jammed").turn.calls[0].status == "interrupted"
    pid = kernel.value("__import__('os').getpid()")
    family = [child.pid for child in psutil.Process(pid).children(recursive=True)]
    assert len(family) == 3  # the warden, the shell and the server, which outlives an Interrupt
    os.kill(pid, 9)
    assert eventually(lambda: all(map(gone, family)))


@pytest.mark.parametrize(
    ("name", "status", "words"),
    [
        ("prefixed", "ok", "fine"),
        ("logged", "ok", "fine"),
        ("text", "error", "malformed"),
        ("empty", "error", "malformed"),
        ("unversioned", "error", "malformed"),
        ("shape", "error", "content"),
        ("broken", "error", "not valid JSON"),
        ("huge", "error", "limit of 64 MB"),
        ("huge_id_last", "error", "limit of 64 MB"),
    ],
)
def test_a_garbled_answer_ends_its_call_and_the_server_goes_on(box, name, status, words):
    box.mcp(raw(f"{name},next"), timeout=60)
    garbled, following = run(box, call(name), call("next"))
    assert (garbled.status, following.status) == (status, "ok") and words in garbled.content
