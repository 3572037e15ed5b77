"""The `sql` tool.

DuckDB never sees a user's frame as it is, since it would change some values without a word. Each
table (`tables`) is taken apart into columns. A column is passed in a form that DuckDB reads exactly
(`pandas_columns`, `polars_columns`, `objects`), and a view gives it back its name and type
(`database`). The result comes out in the same manner (`fetching`).
"""
