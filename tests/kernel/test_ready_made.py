"""`%tools use`, and `sql` in a real kernel."""

import threading

from nbtools.testing import call

ENDLESS = "select sum(hash(range)) from range(1000000000000)"


def test_use_offers_a_ready_made_tool(kernel, provider):
    assert "Did you mean sql?" in kernel.run("%tools use sqll").error
    assert "Name the tools" in kernel.run("%tools use").error
    kernel.ok("import sys; sys.modules['duckdb'] = None")
    assert '%pip install "duckdb>=' in kernel.run("%tools use sql").error
    kernel.ok("del sys.modules['duckdb']")

    kernel.ok("%%tools\ndef sql(text: str): ...")
    assert "%tools remove sql" in kernel.run("%tools use sql").error
    kernel.ok("%tools remove sql\n%tools use SQL --timeout 5")
    assert kernel.value("current_chat().tools['sql'].timeout") == 5

    kernel.ok("import pandas as pd; d = {'k': pd.DataFrame({'销 量': [1, 2]})}")
    provider.add(*[call("sql", query='select sum("销 量") from d_k'), "ok"] * 2)
    assert kernel.ok('%%ask\nSum {{d["k"]}}').turn.calls[0].content.endswith("\n3")
    kernel.ok("d = {}")
    assert "has been given another value" in kernel.ok("%%ask\nAgain").turn.calls[0].content


def test_interrupt_stops_a_query(kernel, provider):
    kernel.ok("%tools use sql\nfrom nbtools.builtin import sql\nsql('select 1')")
    provider.add(call("sql", query=ENDLESS))
    for source in "%%ask\n?", f"sql({ENDLESS!r})":
        threading.Timer(1.5, kernel.manager.interrupt_kernel).start()
        assert "Interrupt" in kernel.run(source).error
    assert kernel.value("current_chat().turns[-1].calls[0].status") == "interrupted"
