"""Figures as rows, and rows as Markdown."""

import os
import platform
import re
from importlib import metadata
from pathlib import Path

from clients import CLIENTS, PEERS

_PACKAGES = (
    "ipython-nbtools chatlas pydantic-ai-slim openai anthropic httpx pydantic ipython ipykernel "
    "pandas polars duckdb"
)
# Ten times the job may cost ten times as much, and a fifth more for noise.
LINEAR = 12


def ms(seconds):
    return f"{seconds * 1000:,.{1 if abs(seconds) < 0.1 else 0}f} ms"


def size(count):
    return f"{count / 1e6:,.2f} MB" if count >= 1e6 else f"{count / 1e3:,.0f} kB"


def number(count):
    return f"{count:,.0f}"


class Report:
    def __init__(self):
        self._tables = {}

    def compared(self, title, label, values, unit, target=("", None, None), more=None):
        """`target` is its words, whom to beat (None for the best peer), and by what factor."""
        best = min((values[name] for name in PEERS if name in values), default=None)
        words, rival, factor = target
        theirs, ours = values.get(rival) if rival else best, values["nbtools"]
        row = {name: unit(values[name]) for name in CLIENTS if name in values}
        # Rounded down, so that a near miss does not read as the target.
        row["Best peer ÷ nbtools"] = f"{int(10 * best / ours) / 10}x" if best else ""
        met = ours * factor <= theirs if theirs and factor else None
        self._add(title, label, dict.fromkeys(CLIENTS, "") | row | (more or {}), words, met)

    def bounded(self, label, value, unit, limit=None):
        words, met = (f"under {unit(limit)}", value < limit) if limit else ("", None)
        self._add("Budgets", label, {"nbtools": unit(value)}, words, met)

    def scaled(self, label, figures, key, unit, limit=None, growth=LINEAR):
        """The target is `limit` at the large size if there is one, or else `growth`."""
        usual, large = (each[key] for each in figures.values())
        row = {"Sizes": " → ".join(map(number, figures)), "Usual": unit(usual)}
        row |= {"Ten times": unit(large), "Ratio": f"{large / usual:.1f}x" if usual else ""}
        words, met = "", None
        if limit:
            words, met = f"under {unit(limit)}", large < limit
        elif growth:
            words, met = f"at most {growth:.0f}x", large <= usual * growth
        self._add("Ten times the size", label, row, words, met)

    def _add(self, title, label, cells, words, met):
        verdict = {True: "yes", False: "**no**", None: ""}[met]
        row = {"Workload": label, **cells, "Target": words, "Met": verdict}
        self._tables.setdefault(title, []).append(row)

    def markdown(self):
        lines = [_setting()]
        for title, rows in self._tables.items():
            names = [name for name in rows[0] if any(row[name] for row in rows)]
            lines += ["", f"### {title}", "", _line(names), "|" + "---|" * len(names)]
            lines += [_line(row[name] for name in names) for row in rows]
        return "\n".join(lines)


def _line(cells):
    return f"| {' | '.join(cells)} |"


def _setting():
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    versions = [
        f"{name} {found.version}"
        for name in _PACKAGES.split()
        for found in list(metadata.distributions(name=name))[:1]
    ]
    return (
        f"{named[1] if named else platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GiB, "
        f"{platform.system()}, Python {platform.python_version()}; {', '.join(versions)}.\n"
        "Times are medians of interleaved repeats against a scripted provider on loopback. "
        "They measure client overhead, not a model."
    )
