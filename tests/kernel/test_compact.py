"""%chat --compact, and what %chat says of the context, in a real kernel."""

from kernels import Kernel

from nbtools.testing import Provider


def script(request):
    return "The gist." if "Write only the summary" in request.question else "Noted. " * 200


def test_compact_is_saved_replayed_and_resumed(tmp_path):
    with Provider(default=script, context=2000) as server:
        setup = f"%load_ext nbtools\n%chat m --base-url {server.url}"
        cells = {f"q{number}": f"%%ask\nQuestion {number}" for number in range(7)}
        cells |= {"compact": "%chat --compact", "last": "%%ask\nAnd now?"}
        with Kernel(tmp_path) as kernel:
            kernel.ok(setup, "setup")
            assert "no new turns" in kernel.ok("%chat --compact").text
            ran = {cell: kernel.ok(source, cell) for cell, source in cells.items()}
            state = kernel.ok("%chat").text
            path = kernel.save(order=["setup", *cells])
        assert ran["compact"].turn.text == "The gist."
        assert "of 2,000 tokens" in state and "the first 7 turns as a summary" in state
        assert "the first 7 turns as a summary" in ran["last"].html

        sent = len(server.requests)
        with Kernel(tmp_path) as kernel:
            kernel.ok(f"{setup}\n%chat --replay {path}", "setup")
            for cell, source in cells.items():
                assert all(round.replayed for round in kernel.ok(source, cell).turn.rounds)
            assert len(server.requests) == sent

            kernel.ok(f"%chat --no-replay --reset --resume {path}")
            kernel.ok("%%ask\nAnd then?")
        assert b"The gist." in server.requests[-1].raw
        assert b"Question 6" not in server.requests[-1].raw
