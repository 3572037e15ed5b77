"""Generated tools against a plain loop: one that is judged safe must change nothing."""

import contextlib
import copy
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hypothesis import event, given, settings
from hypothesis import strategies as st
from notebook_cells import run_cell

from nbtools import tool
from nbtools.running.overlap import Overlap

WORLD = """
import collections, copy, functools, heapq, itertools, json, operator, random, types
from dataclasses import dataclass
A = [[[[1]]], [[[2]]]]
D = {0: [[[3]]]}
T = ([[[4]]],)
RNG = random.Random(0)
IT = iter(range(10_000))
@dataclass
class Box:
    v: object
    def get(self): return self.v
    def put(self, v): self.v = v
BOX = Box([[[5]]])
def same(x): return x
def first(x): return x[0]
def push(x, y=0): x.append(y)
def each(x):
    yield from x
def default(x=[[[6]]]): return x
@functools.cache
def cached(): return [[[7]]]
"""
# Nearly every value is a list of lists, so that most generated programs run to their end.
LEAVES = ["a", "b", "a", "b", "[[[0]]]", "A", "D[0]", "T[0]", "BOX.v", "default()", "cached()"]
# fmt: off
FORMS = [
    "X[0]", "X[:]", "[X]", "[*X]", "(X + Y)", "(X * 1)", "(X or Y)", "(X if n else Y)", "list(X)",
    "sorted(X, key=str)", "X.copy()", "copy.copy(X)", "copy.deepcopy(X)", "json.loads(json.dumps(X))",
    "same(X)", "first(X)", "list(each(X))", "next(iter(X))", "list(reversed(X))", "[e for e in X]",
    "[e for _, e in enumerate(X)]", "list(map(same, X))", "list(filter(None, X))", "max(X, Y, key=str)",
    "min(X, key=str)", "sum([X], [])", "sum([], X)", "{0: X}[0]", "{0: X}.get(1, Y)", "dict(k=X)['k']",
    "dict([(0, X)])[0]", "dict(zip([0], X))[0]", "list({0: X}.values())", "{**{0: X}}[0]",
    "list({0: X}.items())[0][1]", "{0: X}.popitem()[1]", "{}.setdefault(0, X)", "Box(X).v", "Box(X).get()",
    "(lambda: X)()", "(lambda *r: r[0])(X)", "functools.partial(same, X)()", "operator.itemgetter(0)(X)",
    "functools.reduce(operator.add, [X])", "list(itertools.chain(X, Y))", "collections.deque(X)[0]",
    "collections.defaultdict(lambda: X)[0]", "types.SimpleNamespace(v=X).v", "heapq.nlargest(1, X, key=str)",
    "[X].pop()", "copy.copy(Box(X)).v", "dict.fromkeys([0], X)[0]", "sum([X], start=[])", "getattr(Box(X), 'v')",
]
STATEMENTS = [
    "a = X", "b = X", "a, b = X, Y", "a, *b = X", "a += X", "a *= 2", "a.append(X)", "b.extend(X)", "a[0] = X",
    "a[:] = X", "a.insert(0, X)", "X.append([[9]])", "X[0].append([9])", "X.pop()", "X.reverse()", "del X[0]",
    "a[0].append([9])", "b[-1].append([9])", "a[0] += X", "push(X, Y)", "list(map(push, X[:]))",
    "heapq.nlargest(1, X[:], push)",
    "for b in X: pass", "c = Box(0); c.put(X); a = c.v", "c = {}; c.update(k=X); b = c['k']",
    "c = {}; c |= [(0, X)]; a = c[0]", "c = X.append; c([[9]])",
]
EFFECTS = [
    "a = [[[RNG.random()]]]", "a = [[[next(IT)]]]", "a = [[[PATH.read_text()]]]", "open(PATH).close()",
    "open(PATH, 'w').close()", "PATH.open('w').close()", "PATH.write_text('new')",
]
# fmt: on


def fill(form, x, y):
    return "".join({"X": x, "Y": y}.get(piece, piece) for piece in _pieces(form))


def _pieces(form):
    return form.replace("X", "\0X\0").replace("Y", "\0Y\0").split("\0")


expressions = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: st.builds(fill, st.sampled_from(FORMS), inner, inner),
    max_leaves=4,
)
statements = st.builds(fill, st.sampled_from(STATEMENTS * 3 + EFFECTS), expressions, expressions)
bodies = st.lists(statements, min_size=1, max_size=4)


def define(name, body):
    lines = ["a, b = [[[0]]], [[[0]]]", *body, "return repr((a, b))"]
    return f"def {name}(n: int):\n" + "".join(f"    {line}\n" for line in lines)


@contextlib.contextmanager
def world(source):
    with tempfile.TemporaryDirectory() as folder:
        names = run_cell(WORLD + source)
        names["PATH"] = Path(folder, "file")
        names["PATH"].write_text("old")
        yield names


def state(names):
    data = [names[name] for name in ("A", "D", "T", "BOX")]
    kept = [names["default"](), names["cached"](), names["PATH"].read_text()]
    return repr([data, kept, names["RNG"].getstate(), next(copy.copy(names["IT"]))])


def outcome(fn, n):
    try:
        return fn(n)
    except Exception as error:
        return type(error)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(bodies)
def test_a_tool_that_may_overlap_changes_nothing_and_gives_a_plain_loops_results(body):
    with world(define("f", body)) as names:
        made = tool(names["f"])
        alone = Overlap([made]).why_alone_always(made)
        event(f"alone: {alone is not None}")
        if alone:
            assert "checking it failed" not in alone.reason
            return
        before = state(names)
        in_a_loop = [outcome(made, n) for n in range(4)]
        assert state(names) == before
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(outcome, [made] * 4, range(4))) == in_a_loop


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(expressions, bodies)
def test_no_offered_tool_can_change_what_an_overlapping_tool_returns(read, other):
    with world(define("f", [f"a = {read}"]) + define("other", other)) as names:
        tools = [tool(names["f"]), tool(names["other"])]
        if Overlap(tools).why_alone_always(tools[0]):
            return
        before = outcome(tools[0], 1)
        for n in range(3):
            outcome(tools[1], n)
        assert outcome(tools[0], 1) == before
