"""The texts and tools that the provider, the clients and the checks agree on."""

import linecache
import time

# A word and its space.
TOKEN = 6

_SECTION = """## Finding {n}

Sales in region {n} rose by **{n} percent**, mostly through *repeat orders*, while the cost of
each delivery stayed flat. The `orders` table shows the same pattern in every quarter, so the
change is unlikely to be noise, and the [report](https://example.com/{n}) agrees.

- Returns fell for the third month running.
- Two stores opened, and neither drew custom from the others.

| Quarter | Orders |
|---|---|
| First | {n} |

```python
orders[orders.region == {n}].total.sum()
```

"""
_CODE = "total_{n} = orders[orders.region == {n}].total.sum()\n"
END = "That is all."


def _fill(opening, template, closing, tokens):
    size = tokens * TOKEN - len(opening) - len(closing)
    body = "".join(template.format(n=n) for n in range(size // len(template.format(n=0)) + 1))
    return opening + body[:size] + closing


def prose(tokens):
    return _fill("", _SECTION, f"\n\n{END}", tokens)


def code(tokens):
    """One block that stays open to the end, so no part of it ever settles."""
    return _fill("```python\n", _CODE, f"\n```\n\n{END}", tokens)


def page(n):
    return f"{n} ".ljust(1000, "x")


def wait(n: int) -> str:
    """Wait for a slow service."""
    time.sleep(0.25)
    return f"waited {n}"


def store(text: str) -> str:
    """Store a document."""
    return f"stored {len(text)}"


def define(source):
    """New functions each time, which no client has in a cache. They have source, as in a cell."""
    namespace = {"__name__": __name__}
    cell = f"<cell {len(linecache.cache)}>"
    source += f"\n# {cell}\n"
    linecache.cache[cell] = (len(source), None, source.splitlines(keepends=True), cell)
    exec(compile(source, cell, "exec"), namespace)
    return [value for name, value in namespace.items() if name.startswith("tool_")]


def lookups(count, prefix=""):
    return "\n".join(
        f'{prefix}def tool_{i}(n: int, label: str = "") -> str:\n'
        f'    """Look up a page in archive {i}."""\n'
        '    return f"{n} ".ljust(1000, "x")\n'
        for i in range(count)
    )


_PRELUDE = """import datetime
from typing import Literal
from pydantic import BaseModel

class Address(BaseModel):
    street: str
    floor: int | None = None
"""
_PARAMETERS = [
    "city: str",
    "values: list[float]",
    "day: datetime.date",
    "address: Address",
    "weights: dict[str, int]",
    "limit: int = {i}",
    "unit: Literal['m', 'km', 'u{i}'] = 'm'",
    "note: str | None = None",
    "exact: bool = False",
]
# Google, NumPy, Sphinx, and a summary alone.
_STYLES = [
    ("Args:\n", "        {0}: The {0} to use.\n"),
    ("Parameters\n    ----------\n", "    {0}\n        The {0} to use.\n"),
    ("", "    :param {0}: The {0} to use.\n"),
    ("", ""),
]


def varied(count):
    """Tools of one to five parameters, each with a parameter name of its own."""
    parts = [_PRELUDE]
    for i in range(count):
        chosen = sorted({(i + step * (1 + i % 7)) % len(_PARAMETERS) for step in range(i % 5)})
        parameters = [f"key_{i}: str", *(_PARAMETERS[at].format(i=i) for at in chosen)]
        heading, line = _STYLES[i % len(_STYLES)]
        described = "".join(line.format(p.partition(":")[0]) for p in parameters)
        body = f"    {heading}" * bool(heading) + described
        parts.append(
            f"def tool_{i}({', '.join(parameters)}) -> str:\n"
            f'    """Do job {i}.\n\n{body}    """\n    return "done"\n'
        )
    return "\n".join(parts)
