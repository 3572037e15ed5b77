"""Workloads outside a kernel, at their usual size and ten times that."""

from report import ms, size


def _grow(bench, usual, repeats, job, *before, name="nbtools"):
    bench.job(job, name, *before, usual // 10)
    return bench.medians(lambda n: bench.job(job, name, *before, n), (usual, usual * 10), repeats)


def scale_rounds(bench):
    # Each round sends the whole history, so the job itself grows faster than the rounds do.
    # CPU time leaves out the provider's reading of it.
    growth = None
    if "Bare httpx" in bench.names:
        floor = _grow(bench, 50, 3, "turn", "rounds", name="Bare httpx")
        bench.report.scaled("Rounds, bare httpx: CPU", floor, "cpu", ms, growth=None)
        growth = floor[500]["cpu"] / floor[50]["cpu"]
    figures = _grow(bench, 50, 3, "turn", "rounds")
    bench.report.scaled("Rounds: CPU", figures, "cpu", ms, growth=growth)


def scale_chunks(bench):
    bench.report.scaled("Streamed chunks", _grow(bench, 20_000, 3, "turn", "chunks"), "wall", ms)


def scale_argument(bench):
    figures = _grow(bench, 1_000_000, 3, "turn", "argument")
    bench.report.scaled("Bytes in one argument, 64 to a chunk", figures, "wall", ms)


def scale_register(bench):
    figures = _grow(bench, 100, 3, "register")
    bench.report.scaled("Tools registered in Python, to the first answer", figures, "wall", ms)


def memory(bench):
    figures = _grow(bench, 100, 1, "turns")
    for key in "kept", "peak":
        bench.report.scaled(f"Turns with a 1 kB result: memory, {key}", figures, key, size)


def map_time(bench):
    bench.job("rows", "nbtools", 10, 0, False)
    figures = bench.medians(lambda n: bench.job("rows", "nbtools", n, 50, False), [1000], 5)
    label = "`map` of 1,000 prompts at 50 ms, 64 at a time (ideal: 800 ms)"
    bench.report.bounded(label, figures[1000]["wall"], ms, 1.6)


def map_memory(bench):
    bench.job("rows", "nbtools", 100, 0, False)
    figures = bench.medians(lambda n: bench.job("rows", "nbtools", n, 0, True), (1000, 10_000), 1)
    for key in "kept", "peak":
        bench.report.scaled(f"Rows of a `map`: memory, {key}", figures, key, size)


WORKLOADS = [
    scale_rounds, scale_chunks, scale_argument, scale_register, memory, map_time, map_memory,
]  # fmt: skip
