"""The local server: the real 135M model, and a mock hub for everything that can go wrong."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx
import psutil
import pytest

from nbtools.errors import ConfigError, LocalModelError
from nbtools.models.local import serve, servers, stop

TINY = "local/smollm2-135m"
QWEN = "local/qwen3.5-4b"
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
    """A hub that answers every file with `status` and `body`, claiming `missing` more bytes."""
    state = SimpleNamespace(status=200, body=b"junk", missing=0, flowing=threading.Event())
    state.flowing.set()

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self, missing=None):
            self.send_response(state.status)
            size = len(state.body) + (state.missing if missing is None else missing)
            self.send_header("Content-Length", str(size))
            self.send_header("ETag", '"etag"')
            self.send_header("X-Repo-Commit", "0" * 40)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD(missing=0)
            if state.flowing.wait(30):
                self.wfile.write(state.body)

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        http.handle_error = lambda *args: None
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{http.server_port}")
        monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        yield state
        state.flowing.set()
        http.shutdown()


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
    assert ("Downloading smollm2-135m: 0 of 269 MB (0%)", True) in real.reports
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
    hub.flowing.clear()
    with kernel(QWEN) as parent:
        assert eventually(lambda: any(cache.rglob("*.incomplete")))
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


def test_a_failed_conversion_leaves_nothing(hub, cache):
    with pytest.raises(LocalModelError, match="Could not convert HuggingFaceTB/SmolLM2-135M"):
        serve(TINY, quiet)
    assert [path for path in cache.iterdir() if path.suffix != ".lock"] == []


def test_local_is_qwen_where_the_hub_serves_it(real, hub, cache, capfd):
    hub.body = real.path.read_bytes()
    assert serve("local", quiet).model == "qwen3.5-4b"
    assert finished(cache) == ["qwen3.5-4b.gguf"]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("status", [401, 403, 404])
def test_a_refusal_falls_back_with_one_notice(cached, hub, status):
    hub.status = status
    reports = []
    server = serve("local", lambda *report: reports.append(report))
    assert server.model == "smollm2-1.7b"
    assert [text for text, transient in reports if not transient] == [
        "The model hub refused Qwen3.5-4B, so this uses SmolLM2-1.7B-Instruct."
    ]
    assert serve("local", silent) is serve("local/smollm2-1.7b", silent) is server


@pytest.mark.parametrize(("name", "status"), [(QWEN, 403), ("local", 500)])
def test_exact_names_and_other_failures_do_not_fall_back(cached, hub, name, status):
    hub.status = status
    with pytest.raises(LocalModelError, match=f"HTTP {status}"):
        serve(name, quiet)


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
