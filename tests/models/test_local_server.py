"""The local server: the real 135M model, and a mock hub for everything that can go wrong."""

import dataclasses
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import psutil
import pytest
from hubs import Hub

from nbtools.errors import ConfigError, LocalModelError
from nbtools.models.local import catalog, serve, servers, stop
from nbtools.stopping.token import CancelToken

TINY = "local/smollm2-135m"
QWEN = "local/qwen3.5-4b"
# The hub's client writes a download in pieces of this size.
CHUNK = 10 * 1024 * 1024
posix = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")


def quiet(text, transient):
    pass


def silent(text, transient):
    pytest.fail(f"unexpected report: {text}")


def interrupt_at(start):
    def report(text, transient):
        if text.startswith(start):
            raise KeyboardInterrupt

    return report


def complete(server, key=None, **fields):
    return httpx.post(
        f"{server.url}/chat/completions",
        headers={"Authorization": f"Bearer {key or server.key}"},
        json={"messages": [{"role": "user", "content": "Tell a story."}], "max_tokens": 8} | fields,
        timeout=120,
        trust_env=False,
    )


def children(pid=None):
    found = psutil.Process(pid).children()
    return [p for p in found if not ended(p) and "nbtools.models.local." in str(p.cmdline())]


def ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def finished(cache):
    return [path.name for path in cache.glob("*.gguf")]


def fetched():
    """The bytes that a download of the default model puts in the cache."""
    servers._fetch(catalog.DEFAULT, quiet, CancelToken())
    return catalog.DEFAULT.path.read_bytes()


def choose():
    """What plain `local` turns out to be, and what the user is told of it."""
    reports = []
    server = serve("local", lambda *report: reports.append(report))
    return server.model, [text for text, transient in reports if not transient]


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """One real download and conversion, interrupted midway and then run by two processes."""
    folder = tmp_path_factory.mktemp("缓存 cache")
    run = SimpleNamespace(path=folder / "models" / "smollm2-135m.gguf", reports=[])

    def interrupt(text, transient):
        run.reports.append((text, transient))
        interrupt_at("Converting")(text, transient)

    stop()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NBTOOLS_CACHE", str(folder))
        with pytest.raises(KeyboardInterrupt):
            serve(TINY, interrupt)
        run.after_interrupt = finished(run.path.parent), children()
        with kernel(TINY) as other:
            serve(TINY, lambda *report: run.reports.append(report))
            run.other_said = other.stdout.readline()
    stop()
    yield run
    shutil.rmtree(folder)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NBTOOLS_CACHE", str(tmp_path))
    (tmp_path / "models").mkdir()
    stop()
    yield tmp_path / "models"
    stop()


@pytest.fixture
def cached(real, cache, monkeypatch):
    """Both SmolLM2 names are cached, as the 135M, and there is no network."""
    os.link(real.path, cache / "smollm2-135m.gguf")
    os.link(real.path, cache / "smollm2-1.7b.gguf")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


@pytest.fixture
def hub(monkeypatch):
    with Hub() as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", running.url)
        monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        yield running
        running.flowing.set()
        running.shutdown()


@pytest.fixture
def half_done(hub, cache):
    """The file that an Interrupt left in the middle of a download."""
    hub.body = random.Random(0).randbytes(CHUNK + 1000)
    hub.stall_at = CHUNK + 500

    class Impatient(CancelToken):
        def check(self):
            if [path.stat().st_size for path in cache.glob("*.partial/*/*")] == [CHUNK]:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        serve(QWEN, quiet, Impatient())
    assert finished(cache) == []
    [path] = cache.glob("*.partial/*/*")
    return path


KERNEL = """
import os, sys, time
from nbtools.models.local import serve
try:
    server = serve(sys.argv[1], lambda text, transient: None)
    if "fork" in sys.argv and os.fork() == 0:
        sys.stdin.read()
        os._exit(0)
    print("ready", flush=True)
    time.sleep(120)
except KeyboardInterrupt:
    print("interrupted", flush=True)
    sys.stdin.readline()
    print(serve(sys.argv[1], print) is server, flush=True)
"""


@contextmanager
def kernel(*arguments):
    """Another process that serves a model, leading its own process group as a kernel does."""
    with subprocess.Popen(
        [sys.executable, "-c", KERNEL, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_first_run_reports_each_step(real):
    steps = [text.split()[0] for text, _ in real.reports]
    assert {"Downloading", "Converting"} < set(steps)
    assert steps[-1] == "Starting"
    assert ("Downloading smollm2-135m: 0 of 271 MB (0%)", True) in real.reports
    assert all(transient for _, transient in real.reports)


def test_an_interrupted_conversion_leaves_no_model_and_no_process(real):
    assert real.after_interrupt == ([], [])


def test_two_processes_can_fetch_at_once(real):
    assert real.other_said == "ready\n"
    assert [p for p in real.path.parent.iterdir() if p.suffix != ".lock"] == [real.path]


def test_the_converted_model_calls_a_tool(cached):
    server = serve("Local/SmolLM2-135M", quiet)
    parameters = {"type": "object", "properties": {"city": {"type": "string"}}}
    reply = complete(
        server,
        messages=[{"role": "user", "content": "What is the weather in Tokyo?"}],
        tools=[{"type": "function", "function": {"name": "weather", "parameters": parameters}}],
        max_tokens=60,
    ).json()
    call = reply["choices"][0]["message"]["tool_calls"][0]["function"]
    assert call == {"name": "weather", "arguments": '{"city": "Tokyo"}'}
    assert server.model == reply["model"] == "smollm2-135m"


@pytest.mark.parametrize(
    ("name", "follow_up"),
    [("smollm3-3b", "And Lima?"), ("smollm2-1.7b", "And Lima? (Call a function for this.)")],
)
def test_a_follow_up_is_shown_the_earlier_call(real, cache, name, follow_up):
    os.link(real.path, cache / f"{name}.gguf")
    server = serve(f"local/{name}", quiet)
    function = {"name": "weather", "arguments": '{"city": "Oslo"}'}
    messages = [
        {"role": "user", "content": "Oslo?"},
        {
            "role": "assistant",
            "tool_calls": [{"id": "1", "type": "function", "function": function}],
        },
        {"role": "tool", "tool_call_id": "1", "content": "snow"},
        {"role": "assistant", "content": "It is cold."},
        {"role": "user", "content": "And Lima?"},
    ]
    tool = {"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}
    prompt = httpx.post(
        server.url.replace("/v1", "/apply-template"),
        headers={"Authorization": f"Bearer {server.key}"},
        json={"messages": messages, "tools": [tool]},
        trust_env=False,
    ).json()["prompt"]
    assert server.call_opening + '{"name": "weather", "arguments": {"city": "Oslo"}}' in prompt
    assert "user\nOslo?<|im_end|>" in prompt
    assert f"user\n{follow_up}<|im_end|>" in prompt


def test_the_key_is_required_and_keys_stay_private(cached, monkeypatch):
    for name in ("OPENAI_API_KEY", "LANGSMITH_API_KEY", "HF_TOKEN"):
        monkeypatch.setenv(name, "provider-secret")
    server = serve(TINY, quiet)
    assert complete(server, key="wrong").status_code == 401
    assert complete(server).status_code == 200
    [child] = children()
    visible = repr((server, child.cmdline(), child.environ()))
    assert server.key not in visible
    assert "provider-secret" not in visible


def test_answers_repeat_unless_a_request_sets_a_temperature(cached):
    server = serve(TINY, quiet)

    def stories(**fields):
        replies = [complete(server, seed=seed, **fields).json() for seed in range(3)]
        return {reply["choices"][0]["message"]["content"] for reply in replies}

    assert len(stories()) == 1
    assert len(stories(temperature=2)) > 1


def test_one_server_is_shared_and_a_dead_one_is_replaced(cached):
    with ThreadPoolExecutor(4) as pool:
        [server] = set(pool.map(serve, [TINY] * 4, [quiet] * 4))
    assert serve(TINY, silent) is server
    [child] = children()
    child.kill()
    assert eventually(lambda: serve(TINY, quiet) is not server)
    assert complete(serve(TINY, silent)).status_code == 200


def test_stop_ends_every_model(cached):
    serve(TINY, quiet)
    serve("local/smollm2-1.7b", quiet)
    assert len(children()) == 2
    stop()
    assert children() == []


@posix
@pytest.mark.parametrize("extra", ["alone", "fork"])
def test_the_server_ends_with_a_killed_parent(cached, extra):
    with kernel(TINY, extra) as parent:
        assert parent.stdout.readline() == "ready\n"
        [child] = children(parent.pid)
        parent.kill()
        assert eventually(lambda: ended(child))


@posix
def test_the_server_survives_an_interrupt(cached):
    with kernel(TINY) as parent:
        assert parent.stdout.readline() == "ready\n"
        os.killpg(parent.pid, signal.SIGINT)
        assert parent.stdout.readline() == "interrupted\n"
        time.sleep(0.3)
        assert parent.communicate("\n")[0] == "True\n"


@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_a_stalled_download_ends_with_its_parent(hub, cache, name):
    hub.stall_at = 0
    with kernel(QWEN) as parent:
        assert eventually(lambda: hub.offsets)
        [child] = children(parent.pid)
        os.killpg(parent.pid, getattr(signal, name))
        assert eventually(lambda: ended(child))
    assert finished(cache) == []


@posix
def test_an_interrupted_start_leaves_no_process(cached):
    with kernel(TINY) as parent:
        assert eventually(lambda: children(parent.pid))
        time.sleep(0.05)
        os.killpg(parent.pid, signal.SIGINT)
        assert parent.stdout.readline() == "interrupted\n"
        assert children(parent.pid) == []


def test_the_working_directory_is_not_imported(cached, tmp_path, monkeypatch):
    for module in ("xllamacpp", "json"):
        (tmp_path / f"{module}.py").write_text("raise SystemExit('a file of the user')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", f".{os.pathsep}")
    assert serve(TINY, quiet).model == "smollm2-135m"


def test_a_short_download_leaves_no_model(hub, cache):
    hub.missing = 100
    with pytest.raises(LocalModelError, match=r"Could not download Qwen3\.5-4B"):
        serve("local", quiet)
    assert finished(cache) == []
    assert hub.owners == {"unsloth"}


@pytest.mark.parametrize("ranges", [True, False], ids=["ranges", "no ranges"])
def test_an_interrupted_download_goes_on_where_it_stopped(hub, half_done, ranges):
    hub.ranges = ranges
    assert fetched() == hub.body
    assert hub.offsets == [0, CHUNK]
    assert not half_done.exists()


def test_a_dropped_connection_goes_on_where_it_stopped(hub):
    hub.body = random.Random(0).randbytes(CHUNK + 1000)
    hub.stall_at = CHUNK + 500
    hub.flowing.set()
    assert fetched() == hub.body
    assert hub.offsets == [0, CHUNK]


def test_a_damaged_start_is_fetched_afresh(hub, half_done):
    half_done.write_bytes(bytes(CHUNK))
    assert fetched() == hub.body
    assert hub.offsets == [0, CHUNK, 0]


def test_two_versions_of_a_file_are_never_joined(hub, half_done):
    hub.body = hub.body[::-1]
    assert fetched() == hub.body
    assert hub.offsets == [0, 0]


def test_a_failed_conversion_leaves_nothing(hub, cache):
    with pytest.raises(LocalModelError, match="Could not convert HuggingFaceTB/SmolLM2-135M"):
        serve(TINY, quiet)
    assert [path for path in cache.iterdir() if path.suffix != ".lock"] == []


def test_local_is_qwen_where_the_hub_serves_it(real, hub, cache, capfd):
    hub.body = real.path.read_bytes()
    assert serve("local", quiet).model == "qwen3.5-4b"
    assert finished(cache) == ["qwen3.5-4b.gguf"]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("status", [401, 403, 404, 500])
def test_a_refusal_falls_back_to_a_cached_model_with_one_notice(cached, hub, status):
    hub.status = status
    model, [notice] = choose()
    assert model == "smollm2-1.7b"
    assert notice.endswith(f"Qwen3.5-4B-GGUF (HTTP {status}). Using local/smollm2-1.7b instead.")
    assert hub.owners == {"unsloth"}
    assert serve("local", silent) is serve("local/smollm2-1.7b", silent)


def test_the_best_cached_model_stands_in(cached, real, cache):
    os.link(real.path, cache / "smollm3-3b.gguf")
    assert choose()[0] == "smollm3-3b"


def test_models_that_cannot_start_are_passed_over(cached, cache):
    for name in ("qwen3.5-4b.gguf", "smollm3-3b.gguf"):
        (cache / name).write_text("not a model")
    model, notices = choose()
    assert model == "smollm2-1.7b"
    assert [text.startswith("llama.cpp could not start") for text in notices] == [True, True]
    assert len(children()) == 1


def test_with_nothing_cached_a_refusal_fetches_smollm3(hub):
    hub.statuses = {"unsloth": 403}
    # The hub's files are junk, so the fetch gets as far as converting them.
    both = r"(?s)refused unsloth/Qwen.*Could not convert HuggingFaceTB/SmolLM3-3B"
    with pytest.raises(LocalModelError, match=both):
        serve("local", quiet)


def test_stopping_a_download_starts_no_stand_in(cached, hub):
    hub.stall_at = 0
    with ThreadPoolExecutor(1) as pool:
        choosing = pool.submit(choose)
        assert eventually(lambda: hub.offsets)
        stop()
        with pytest.raises(LocalModelError, match="it was stopped"):
            choosing.result()
    assert children() == []


def test_an_exact_name_does_not_fall_back(cached, hub):
    hub.status = 403
    with pytest.raises(LocalModelError, match="HTTP 403"):
        serve(QWEN, quiet)


def test_offline_falls_back_only_to_a_cached_model(cached, cache):
    assert serve("local", quiet).model == "smollm2-1.7b"
    stop()
    (cache / "smollm2-1.7b.gguf").unlink()
    with pytest.raises(LocalModelError, match="Could not reach the model hub"):
        serve("local", quiet)


def test_a_file_of_your_own(real, tmp_path, monkeypatch):
    os.link(real.path, tmp_path / "我的 Model.gguf")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    server = serve("local/~/我的 Model.gguf", quiet)
    assert server.model == complete(server).json()["model"] == "我的 Model"
    assert serve("local/我的 Model.gguf", silent) is server


def test_the_start_of_a_call_is_found_from_the_template(cached, monkeypatch):
    unknown = dataclasses.replace(catalog.TINY, template="smollm3-3b.jinja", call_opening=None)
    monkeypatch.setitem(catalog.KNOWN, TINY, unknown)
    assert serve(TINY, quiet).call_opening.strip() == "<tool_call>"


def test_a_failed_start_shows_the_log(tmp_path):
    path = tmp_path / "bad.gguf"
    path.write_text("not a model")
    with pytest.raises(LocalModelError, match=r"(?s)could not start.*failed to load model"):
        serve(f"local/{path}", quiet)
    assert children() == []


def test_an_unusable_cache_names_the_fix(hub, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NBTOOLS_CACHE", str(tmp_path / "file"))
    with pytest.raises(LocalModelError, match="Set NBTOOLS_CACHE"):
        serve(TINY, quiet)


@pytest.mark.parametrize("name", ["local/", "local/llama", "local/model.bin", "smollm2-135m"])
def test_an_unknown_name_lists_the_choices(name):
    with pytest.raises(ConfigError, match=r"local/smollm2-135m or local/PATH\.gguf"):
        serve(name, silent)


def test_a_missing_file():
    with pytest.raises(ConfigError, match=r"no file .*absent\.gguf"):
        serve("local/absent.gguf", silent)


def test_a_missing_extra_names_the_fix(monkeypatch):
    monkeypatch.setattr(servers, "find_spec", lambda module: None)
    with pytest.raises(LocalModelError, match=r'^[^\n]*%pip install [^\n]*"xllamacpp[^\n]*$'):
        serve("local", silent)


def test_importing_loads_none_of_the_extra():
    code = "import sys, nbtools.models.local; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"xllamacpp", "gguf", "numpy", "huggingface_hub"} & set(loaded)
