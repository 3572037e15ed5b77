"""Run source as a notebook runs a cell, so that its functions' source can be found."""

import itertools
import linecache

_numbers = itertools.count(1)


def run_cell(source, namespace=None):
    if namespace is None:
        namespace = {"__name__": "__main__"}
    name = f"<cell-{next(_numbers)}>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    exec(compile(source, name, "exec", dont_inherit=True), namespace)
    return namespace
