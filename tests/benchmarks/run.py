"""Time nbtools beside its peers, and print Markdown tables.

    pip install -e '.[bench]'
    python tests/benchmarks/run.py
    python tests/benchmarks/run.py rounds chunks --only nbtools

A missed target shows in the tables. Only a wrong result makes the exit status 1.
"""

import argparse
import compileall
import os
import sys
import sysconfig
import tempfile
import time
import traceback
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
# pydantic-ai would otherwise print a banner and ask its makers' server for a newer version.
ENVIRONMENT = {
    "DO_NOT_TRACK": "1",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "no_proxy": "127.0.0.1",
}


def compile_bytecode():
    """Without bytecode, cold figures double."""
    import nbtools

    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    for folder in (*nbtools.__path__, TESTS / "benchmarks", sysconfig.get_path("purelib")):
        compileall.compile_dir(folder, quiet=2, workers=0)


def main():
    sys.path.append(str(TESTS))
    import answers
    import magics
    import magics_scaling
    import queries
    import scaling
    import versus
    from bench import Bench
    from clients import CLIENTS
    from report import Report

    modules = versus, magics, scaling, magics_scaling, queries, answers
    workloads = {fn.__name__: fn for module in modules for fn in module.WORKLOADS}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(workloads))
    parser.add_argument(
        "--only", action="append", choices=CLIENTS, help="run no client but this one and nbtools"
    )
    parser.add_argument("--repeats", type=int, help="in place of each workload's own number")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in workloads]:
        parser.error(f"there is no {unknown[0]}; the workloads are {', '.join(workloads)}")
    if options.repeats is not None and options.repeats < 1:
        parser.error("--repeats must be 1 or more")

    os.environ.update(ENVIRONMENT)
    journals = tempfile.TemporaryDirectory()
    os.environ["NBTOOLS_JOURNALS"] = journals.name
    compile_bytecode()
    report, failed = Report(), []
    for name in options.names or workloads:
        started = time.monotonic()
        try:
            with Bench(report, options.only, options.repeats) as bench:
                workloads[name](bench)
        except Exception:
            traceback.print_exc()
            failed.append(name)
        print(f"{name}: {time.monotonic() - started:.0f} s", file=sys.stderr)
    print(report.markdown())
    return f"Failed: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
