"""How a query spells the names of tables and columns."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from nbtools.tools.names import identifier
from nbtools.util.text import valid_unicode

_ASKS_FOR_THE_TABLES = re.compile(
    r"\b(show\s+(all\s+)?tables|information_schema|sqlite_master|duckdb_(columns|views))\b",
    re.IGNORECASE,
)


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def folded(name: str) -> bytes:
    """DuckDB ignores the case of ASCII letters, even between quotes, and of no others."""
    return valid_unicode(name).encode().lower()


def pattern(name: str) -> str:
    """A regular expression for a name in a query, with its closing quote if it has one."""
    inside = re.escape(quoted(name)[1:-1])
    return rf'(?<!\w){inside}(?!\w)"?'


def is_in(name: str, query: str) -> bool:
    # A very wide table asks thousands of times, and a pattern is slow to compile.
    if quoted(name)[1:-1].casefold() not in query.casefold():
        return False
    return re.search(pattern(name), query, re.IGNORECASE) is not None


def tables_in(query: str, known_names: Iterable[str]) -> list[str]:
    """The known names that a query may use. Of `df` and `DF`, it uses the one it spells."""
    if _ASKS_FOR_THE_TABLES.search(query):
        return list(known_names)
    found = [name for name in known_names if is_in(identifier(name), query)]
    exact = [name for name in found if re.search(pattern(identifier(name)), query)]
    taken = {folded(identifier(name)) for name in exact}
    return [name for name in found if name in exact or folded(identifier(name)) not in taken]


def label_text(label: object) -> str:
    """A column's label, which in pandas may be any value, as a name."""
    if isinstance(label, tuple):
        text = "_".join(str(part) for part in label if str(part))
    else:
        text = str(label)
    return valid_unicode(text).replace("\0", " ") or "unnamed"


def distinct(names: Sequence[str]) -> list[str]:
    """Number the names that DuckDB cannot tell apart.

    None of them keeps its name. If `a` did, a query for `A` would get the values of `a`.
    """
    times = Counter(map(folded, names))
    taken = set(times)
    numbers: Counter[bytes] = Counter()
    result = []
    for name in names:
        key = folded(name)
        numbered = name
        while times[key] > 1 and folded(numbered) in taken:
            numbers[key] += 1
            numbered = f"{name}_{numbers[key]}"
        taken.add(folded(numbered))
        result.append(numbered)
    return result
