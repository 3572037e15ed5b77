"""The `sql` tool itself. DuckDB and pandas are imported only when it is used."""

from typing import Annotated, Any

from nbtools.builtin.queries.spelling import tables_in
from nbtools.running.scope import current_scope
from nbtools.tools.names import VERBATIM
from nbtools.tools.tool import tool

__all__ = ["sql", "tables_in"]

_SECONDS = 60

# It has no example of a whole query, since a small model copies one whatever the question is.
_DESCRIPTION = """\
Run one DuckDB SELECT on the user's tables and get the exact result. You were shown only a sample \
of a large table, so use this for every count, sum, average, rate or ranking. Put every condition \
of the question in WHERE. Quote a column's name with ", and a text value with '. \
For the share of rows that meet a condition, use avg((condition)::INT). \
Each result is a table too, under the name that it comes with."""


def _sql(query: Annotated[str, VERBATIM], /, **tables: object) -> Any:
    """Run one read-only DuckDB query, and return its result as a pandas DataFrame.

        sql("select region, sum(price) from orders group by all", orders=df)

    As a tool, it reads the tables that were mentioned and earlier results.
    """
    from nbtools.builtin.queries.catalog import Catalog

    if not isinstance(query, str):
        raise TypeError(f"The query must be text, not a {type(query).__name__}.")
    scope = current_scope.get()
    if tables or scope is None:
        return Catalog(list(tables), tables.__getitem__).query(query)
    return Catalog(scope.names.known(), scope.names.look_up).query(query)


def _remark(name: str, value: object) -> str:
    from nbtools.builtin.queries import catalog

    return catalog.remark(name, value)


# Each call has a database of its own and only reads the user's tables, so calls may overlap.
sql = tool(_sql, "sql", parallel=True, timeout=_SECONDS, description=_DESCRIPTION)
sql.builtin = "sql"
sql.names_results = True
sql.remark = _remark
