"""Results belong to the user: `chat.results`, their mentions, and `--keep`."""

from kernels import Kernel

from nbtools.testing import call

TOOLS = """%%tools
import pandas as pd
df = pd.DataFrame({"price": [1, 2]})
def load(n: int): return pd.DataFrame({"a": range(n)})
def total(values: pd.Series): return int(values.sum())"""


def test_a_result_can_be_taken_mentioned_and_kept(kernel, provider):
    kernel.ok(TOOLS)
    kernel.ok("load_1 = 'mine'")
    provider.add(call("load", n=3), "ok", call("total", values="load_2.a"), "ok")
    assert "Kept as variables: load_2." in kernel.ok("%%ask --keep\n?", "A").text
    assert kernel.value("(load_1, load_2 is current_chat().results['load_2'])") == ("mine", True)
    kernel.ok("del load_2")
    assert kernel.ok("%%ask\nSum {{load_2.a}}", "B").turn.calls[0].content == "3"
    assert "Did you mean load_2?" in kernel.run("%%ask --keep\n{{laod_2}}", "C").error

    provider.add(*[call("load", n=1), "ok"] * 2, "ok")
    kernel.ok("%%ask --keep\n?", "A")
    assert "earlier run of this cell: load_3" in kernel.ok("%%ask --keep\n?", "A").text
    assert kernel.value("repr(current_chat().results)") == "<Results load_4: DataFrame>"
    assert "nothing was kept" in kernel.ok("%%ask --keep\n?", "C").text


def test_keep_never_replaces_the_users_own_variable(kernel, provider, tmp_path):
    kernel.ok(TOOLS)
    provider.add(call("load", n=3), "ok")
    kernel.ok("%%ask --keep\n?", "A")
    kernel.save()
    kernel.ok("%chat --replay saved")
    assert "Kept as variables: load_1" in kernel.ok("%%ask --keep\n?", "A").text
    kernel.ok("load_1 = load_1.head(1)")
    assert "stays as it is" in kernel.ok("%%ask --keep\n?", "A").text
    assert kernel.value("len(load_1)") == 1

    with Kernel(tmp_path) as fresh:
        fresh.ok("%load_ext nbtools\n%chat --resume saved")
        assert "lost when the kernel restarted" in fresh.run("%%ask\n{{load_1}}").error
        assert fresh.value("dict(current_chat().results)") == {}


def test_a_part_of_a_variable_that_was_bound_anew_is_not_used(kernel, provider):
    kernel.ok(TOOLS)
    provider.add(*[call("total", values="df.price"), "ok"] * 2)
    assert kernel.ok("%%ask\n{{df.price}}").turn.calls[0].content == "3"
    kernel.ok("df = df * 2")
    assert "variable df has been given another" in kernel.ok("%%ask\nAgain").turn.calls[0].content
