"""The view through which a query sees one table."""

import re
from typing import Any

import duckdb

from nbtools.builtin.queries.columns import Carried, Column, InexactError, Table
from nbtools.builtin.queries.spelling import folded, is_in, literal, pattern, quoted
from nbtools.errors import ToolError
from nbtools.util.text import clip

NOT_CARRIED = "nbtools has not carried this column"

_LISTED_CATEGORIES_CHARACTERS = 500
_DAY = 86_400_000_000


class View:
    """Gives carried values their names and types. A column with none fails only if it is read."""

    def __init__(self, name: str, table: Table, query: str, every_column: bool) -> None:
        self.zoned: list[tuple[str, str]] = []
        """The name and the zone of each column that has one."""
        self.refusals: list[str] = []
        """Why each column that the query names could not be carried."""
        self._name = name
        self._scanned = f"values of {name}"
        self._table = table
        self._query = query
        self._values: dict[str, Any] = {}
        self._expressions: dict[str, str] = {}
        for column in table.columns:
            if every_column or is_in(column.name, query):
                self._add(column)
            else:
                self._expressions[column.name] = _failing(NOT_CARRIED)

    def create(self, connection: duckdb.DuckDBPyConnection) -> None:
        connection.register(self._scanned, self._table.assemble(self._values))
        listed = ", ".join(f"{sql} AS {quoted(name)}" for name, sql in self._expressions.items())
        connection.execute(
            f"CREATE VIEW {quoted(self._name)} AS SELECT {listed} FROM {quoted(self._scanned)}"
        )

    def _add(self, column: Column) -> None:
        try:
            carried = column.carry()
        except InexactError as error:
            self._add_as_text(column, str(error))
            return
        self._refuse_comparison_as_text(column.name, carried)
        expression = self._hold(carried.values)
        if carried.cast:
            expression += f"::{carried.cast}"
        if carried.is_duration:
            expression = f"to_days({expression} // {_DAY}) + to_microseconds({expression} % {_DAY})"
        if carried.nans is not None:
            expression = f"if({self._hold(carried.nans)}, 'NaN'::DOUBLE, {expression})"
        if carried.zone:
            self.zoned.append((column.name, carried.zone))
        self._expressions[column.name] = expression

    def _add_as_text(self, column: Column, holds: str) -> None:
        """The text goes under another name, so that no query takes it for the values themselves."""
        taken = {folded(other.name) for other in self._table.columns}
        text_name = f"{column.name}_text"
        while folded(text_name) in taken:
            text_name += "_"
        name = quoted(column.name)
        refusal = (
            f"The column {name} of {self._name} holds {holds}. SQL cannot hold that exactly. "
            f"Use {quoted(text_name)}, which has each value as text, or SELECT * EXCLUDE ({name})."
        )
        if is_in(column.name, self._query):
            self.refusals.append(refusal)
        self._expressions[column.name] = _failing(refusal)
        self._expressions[text_name] = f"{self._hold(column.as_text())}::VARCHAR"

    def _hold(self, values: Any) -> str:
        key = f"_{len(self._values)}"
        self._values[key] = values
        return f"{quoted(self._scanned)}.{key}"

    def _refuse_comparison_as_text(self, name: str, carried: Carried) -> None:
        """DuckDB sorts categories in their order, but compares one with a text alphabetically."""
        if list(carried.order) == sorted(carried.order):
            return
        before = rf"{pattern(name)}\s*(<=?|>=?|(not\s+)?between)\s*'"
        after = rf"""'\s*(<=?|>=?)\s*(\w+\.)?"?{pattern(name)}"""
        if re.search(f"{before}|{after}", self._query, re.IGNORECASE):
            order = clip(", ".join(map(literal, carried.order)), _LISTED_CATEGORIES_CHARACTERS)
            raise ToolError(
                f"{quoted(name)} has the order {order}, but < and > would compare it "
                "alphabetically. List the values that you mean, with IN."
            )


def _failing(message: str) -> str:
    return f"error({literal(message)})::VARCHAR"
