"""The tables that one query may use, and what a model is told of them."""

from collections.abc import Callable, Sequence

from nbtools.builtin.queries import database
from nbtools.builtin.queries.columns import Table
from nbtools.builtin.queries.spelling import folded, tables_in
from nbtools.builtin.queries.tables import column_list, table_of
from nbtools.errors import ToolError
from nbtools.tools.names import identifier
from nbtools.util.imports import is_instance
from nbtools.util.text import clip

# A call's error is cut at 2,000 characters, and these two must fit in it.
_REASON_CHARACTERS = 700
_LISTING_CHARACTERS = 1200
_MOST_LISTED = 8
_REMARK_CHARACTERS = 1000


class Catalog:
    """`look_up` gives the object of one of `names`, or raises ValueError to say why it cannot."""

    def __init__(self, names: Sequence[str], look_up: Callable[[str], object]) -> None:
        self._names = names
        self._look_up = look_up

    def query(self, query: str) -> object:
        used = tables_in(query, self._names)
        try:
            return database.run(query, self._tables(used))
        except ToolError as error:
            reason = clip(str(error), _REASON_CHARACTERS)
            raise ToolError(f"{reason}\n{self._listing(used)}") from None

    def _tables(self, used: list[str]) -> dict[str, Table]:
        """A name that is no table fails nothing here, as the query may mean a column by it."""
        tables: dict[str, Table] = {}
        owners: dict[bytes, str] = {}
        for name in used:
            table = self._table(name)
            if isinstance(table, str):
                continue
            owner = owners.setdefault(folded(identifier(name)), name)
            if owner != name:
                raise ToolError(
                    f"SQL cannot tell {owner} from {name}. Select all of one in a query of its "
                    "own, and use that result's name."
                )
            tables[identifier(name)] = table
        return tables

    def _table(self, name: str) -> Table | str:
        """The table of this name, or why there is none."""
        try:
            value = self._look_up(name)
        except ValueError as error:
            return str(error)
        table = table_of(value)
        if table is None:
            return f"{identifier(name)} is a {type(value).__name__}, which sql cannot query"
        if not table.columns:
            return f"{identifier(name)} has no columns"
        return table

    def _listing(self, used: list[str]) -> str:
        """The tables of the query come first, and then the newest and the oldest of the others."""
        others = [name for name in self._names if name not in used]
        half = _MOST_LISTED // 2
        names = list(dict.fromkeys([*used, *others[:half], *others[-half:]]))
        if not names:
            return "The user has mentioned no table. They can do so with {{name}}."
        lines = ["Tables and their columns:"]
        room = _LISTING_CHARACTERS
        for name in names:
            table = self._table(name)
            if isinstance(table, str):
                lines.append(f"({table})")
            else:
                share = room if len(names) == 1 else room // 2
                lines.append(f"{_spelled(name)}: {column_list(table.columns, share)}")
            room -= len(lines[-1])
        return "\n".join(lines)


def _spelled(name: str) -> str:
    return database.as_typed(identifier(name))


def remark(name: str, value: object) -> str:
    """What a model needs to know, beyond what it is shown of a mentioned value, to query it."""
    table = table_of(value)
    if table is None or not table.columns:
        return ""
    words = f"In sql, this is the table {_spelled(name)}"
    columns = table.columns
    is_shown_as_a_table = is_instance(value, "pandas", "DataFrame", "Series") or is_instance(
        value, "polars", "DataFrame", "Series"
    )
    if is_shown_as_a_table:
        columns = [each for each in columns if database.as_typed(each.name) != each.label]
    if not columns:
        return f"[{words}.]"
    if is_shown_as_a_table:
        return f"[{words}. Write these columns as: {column_list(columns, _REMARK_CHARACTERS)}.]"
    return f"[{words}, with the columns {column_list(columns, _REMARK_CHARACTERS)}.]"
