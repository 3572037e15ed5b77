"""Check that a text is one read-only query."""

import duckdb

from nbtools.builtin.fences import unfenced
from nbtools.errors import ToolError
from nbtools.util.text import valid_unicode

_ONE_QUERY = "Give exactly one read-only query: SELECT, WITH, PIVOT, DESCRIBE or SUMMARIZE."


def as_subquery(connection: duckdb.DuckDBPyConnection, query: str) -> str:
    """The query in brackets, where the grammar allows nothing but a query.

    A statement's type would not do: `PIVOT` has the same one as `CREATE TABLE … AS PIVOT`.
    """
    if "\0" in query or valid_unicode(query) != query:
        raise ToolError("The query has a character that is not text.")
    statement = _only_statement(unfenced(query))
    # A mistake is reported in the model's own text, with no brackets around it.
    connection.extract_statements(statement)
    subquery = f"(\n{statement}\n)"
    try:
        connection.extract_statements(f"FROM {subquery}")
    except duckdb.ParserException:
        raise ToolError(_ONE_QUERY) from None
    return subquery


def _only_statement(query: str) -> str:
    """The query without its closing semicolons. The tokenizer counts in bytes."""
    source = query.encode()
    starts = [at for at, kind in duckdb.tokenize(query) if kind != duckdb.token_type.comment]
    ends = [at for at in starts if source[at : at + 1] == b";"]
    if not ends:
        return query
    if ends != starts[-len(ends) :]:
        raise ToolError(_ONE_QUERY)
    return source[: ends[0]].decode()
