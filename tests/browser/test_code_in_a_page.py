"""`%chat --code` in real JupyterLab."""

from browsers import needs_chromium

from nbtools.testing import call

pytestmark = needs_chromium


def test_the_cell_appears_below_and_waits_to_be_run(lab, provider):
    provider.add(call("shout", text="one\ntwo"), "Done.")
    setup = f"%load_ext nbtools\n%chat scripted --base-url {provider.url}"
    tools = "%%tools\ndef shout(text: str): return text.upper()"
    with lab.open(lab.write(setup, tools, "%%ask\nShout", "%chat --code", "'last'")) as notebook:
        notebook.run_through()
        *_, asking, new, last = notebook.save().cells
        assert (asking.source, last.source) == ("%chat --code", "'last'")
        assert new.source.startswith("# Repeats the calls for: Shout")
        assert new.execution_count is None
        notebook.run("# Repeats")
        assert notebook.save().cells[-2].outputs[0].text == "ONE\nTWO\n"
