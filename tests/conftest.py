import os
import signal

import pytest

from nbtools import Chat
from nbtools.models import providers, waits
from nbtools.testing import Provider
from nbtools.util import env_file

PROTOCOLS = ["chat", "messages", "responses"]


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    """No test may pick up a real key or endpoint."""
    monkeypatch.setattr(env_file, "NAME", ".env-of-no-test")
    variables = (*providers.KEY_VARIABLES, *providers.BASE_VARIABLES, *providers.REGION_VARIABLES)
    for name in (*variables, "NBTOOLS_MODEL"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True)
def journals(tmp_path_factory, monkeypatch):
    """A map's journal goes to a folder of the test's own, in the processes that it starts too.

    The rest of the cache stays where it is, since it holds models that take long to fetch.
    """
    folder = tmp_path_factory.getbasetemp() / "journals" / os.urandom(8).hex()
    monkeypatch.setenv("NBTOOLS_JOURNALS", str(folder))
    return folder


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """A cache folder of the test's own, also for the kernels that it starts."""
    monkeypatch.setenv("NBTOOLS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def no_backoff(monkeypatch):
    monkeypatch.setattr(waits._jitter, "uniform", lambda *_: 0.0)


@pytest.fixture
def provider():
    with Provider() as server:
        yield server


@pytest.fixture(params=PROTOCOLS)
def protocol(request):
    return request.param


@pytest.fixture(params=[True, False], ids=["streamed", "whole"])
def stream(request):
    return request.param


@pytest.fixture
def make(provider):
    """make(*script, tools=[...]) gives a Chat on the strict provider, which must refuse nothing."""

    def chat(*steps, **settings):
        provider.add(*steps)
        return Chat("scripted", base_url=provider.url, **settings)

    yield chat
    assert provider.refusals == []


@pytest.fixture
def kernel(tmp_path, provider, cache):
    """A real kernel with the extension loaded and the scripted provider chosen."""
    from kernels import Kernel

    with Kernel(tmp_path) as running:
        running.ok(f"%load_ext nbtools\n%chat scripted --base-url {provider.url}")
        yield running


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """A real Jupyter server, and a browser."""
    from browsers import jupyter

    with jupyter(tmp_path_factory.mktemp("lab")) as running:
        yield running


@pytest.fixture(autouse=True, scope="session")
def journals_of_shared_kernels(tmp_path_factory):
    os.environ["NBTOOLS_JOURNALS"] = str(tmp_path_factory.mktemp("shared-journals"))


def pytest_configure():
    os.environ.setdefault("MPLBACKEND", "agg")
    # A shell starts background jobs with SIGINT ignored, and child processes would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
