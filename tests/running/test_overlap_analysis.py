"""The analysis by itself: what it lets overlap, what it does not, and the reasons that it gives."""

import importlib
import sqlite3
import subprocess
import sys
import time

import pytest
from notebook_cells import run_cell

from nbtools import Tool, tool
from nbtools.results import formatters
from nbtools.running.overlap import Overlap, globals_of
from nbtools.tools.binding import Bound

PRELUDE = """
import asyncio, collections, contextlib, copy, csv, datetime, enum, functools, heapq, io, itertools
import json, logging, math, operator, os, random, re, sqlite3, time, types, typing, urllib.request
import httpx, requests, numpy as np, pandas as pd
from dataclasses import dataclass, field
from pathlib import Path
from time import sleep
from requests import post
from pydantic import BaseModel, Field, field_validator
from nbtools import ToolError, formatter
RATE, NAMES, TABLE, LOG, THING = 1.5, ("a", ("b",)), {"a": 1}, [], object()
NESTED, PAIRS = {"a": [[1]]}, [("a", [1])]
WORD, add, NUMBERS, RNG = re.compile("a"), LOG.append, itertools.count(), random.Random(1)
FRAME, ARRAY, GROUPS = pd.DataFrame({"a": [1]}), np.zeros(2), collections.defaultdict(list)
CLIENT, PATH, logger = httpx.Client(), Path("x"), logging.getLogger("t")
class Unit(enum.Enum):
    C = 1
@dataclass
class Point:
    x: int
    def double(self): return self.x * 2
class Order(BaseModel):
    n: int
class Pair(typing.NamedTuple):
    a: int
    b: list = LOG
class Counter:
    seen = []
class Missing(Exception):
    def __init__(self, name): super().__init__(f"no {name}")
class Shop:
    def __init__(self): self.stock, self.sold, self.thing = {"tea": 1}, 0, THING
    def look(self, name: str = ""): return self.stock.get(name)
    def sell(self): self.sold += 1
SHOP = Shop()
def pure(n): return n if n < 1 else pure(n - 1)
def same(x): return x
def push(rows): rows.append(1)
def impure(): LOG.append(1)
def logged(fn):
    @functools.wraps(fn)
    def wrapper(): LOG.append(1); return fn()
    return wrapper
"""
SAFE = [
    "def f(): time.sleep(0); sleep(0); print(RATE, NAMES); return [math.sqrt(n) for n in range(3)]",
    "def f(): return json.dumps({'at': datetime.datetime.now(datetime.timezone.utc).isoformat()}), WORD.match('a')",
    "def f(): d = {}; d['a'] = pure(3); raise ToolError(urllib.parse.quote(str(d)))",
    "def f():\n  import time\n  try: time.sleep(0)\n  except ValueError as e: return type(e).__name__",
    "async def f(): await asyncio.sleep(0)",
    "def f(): return httpx.get('u').json(), requests.request('GET', 'u').text, CLIENT.get('u')",
    "async def f():\n  async with httpx.AsyncClient() as c: return await c.get('u')",
    "def f(): return Point(1).double(), Unit.C.value, Unit(1), Order(n=1).model_dump(), Pair(1).a",
    "def f(p: Point = None, o: Order = None, u: Unit = Unit.C): return p.double(), o.n, u.name",
    "f = functools.partial(pure, 2)",
    "f = lambda: TABLE['a']; g = lambda: impure()",
    "f = SHOP.look",
    "def f(rows: list[int]): rows.sort(); return rows",
    "def f(): rows = list(LOG); rows.append(1); d = TABLE.copy(); d['b'] = 2; return rows, d",
    "def f(): d = copy.deepcopy(NESTED); d['a'][0].append(1)",
    "def f(): n = TABLE['a']; n += 1; t = NAMES; t += (1,)",
    "def f(): LOG = []; LOG.append(1)",
    "def f(): d = {}; d.setdefault('a', []).append(NESTED)",
    "def f(): logging.getLogger('a').info('x'); logger.debug('y'); return os.environ.get('A')",
    "def f(): return open('x', 'rb').read(), PATH.open().read(), (PATH / 'a').read_text()",
    "def f(): d = pd.DataFrame(TABLE); d.dropna(inplace=True); return d.to_csv(index=False)",
    "def f(): a = np.zeros(2); np.add(a, 1, out=a); return a",
    "def f(): raise Missing('x')",
    "def f():\n  yield from TABLE",
    "def f(x: str = ''):\n  match x:\n    case 'a' | 'b': return 1\n    case other: return other",
    "@functools.cache\ndef f(n: int = 1): return n if n < 2 else f(n - 1) + f(n - 2)",
    "@contextlib.contextmanager\ndef timed():\n  yield time.time()\ndef f():\n  with timed() as t: return t",
    "OPS = {'+': operator.add, '2': lambda a, b: a * 2}\ndef f(op: str = '+'): return OPS[op](1, 2)",
    "LOOP = []; LOOP.append(LOOP)\ndef f(): return len(LOOP)",
    "def f(): return [g('1') for g in map(same, [int, str, len, list, set, min, max, sorted, map, filter, functools.reduce])]",
    "def f(): r = CLIENT.get('u'); r.encoding = 'gbk'; return r.text",
    "def f(x: str = ''): return isinstance(x, Point), isinstance(x, type(None)), hasattr(math, x)",
    "def f(): return str(CLIENT.get('u').elapsed), str(CLIENT.base_url)",
    "def f(天气: str = ''): return 天气.strip()",
]
# fmt: off
ALONE = {
    # Variables and attributes.
    "def f(): global RATE; RATE += 1": "it changes RATE",
    "def f(): global RATE; del RATE": "RATE",
    "def f():\n  global RATE\n  for RATE in 'a': pass": "RATE",
    "def f():\n  global RATE\n  return [RATE := 1 for _ in 'a']": "RATE",
    "def make():\n  n = 0\n  def f():\n    nonlocal n; n += 1\n  return f\nf = make()": "changes n",
    "def f(): f.n = 1": "attribute n",
    "def f(): math.pi = 3": "attribute pi",
    "def f(): Counter.seen.append(1)": "Counter.seen",
    "def f(): Counter().seen.append(1)": "Counter.seen",
    "def f(): type(Counter()).seen.append(1)": "type",
    "f = SHOP.sell": "it changes its Shop",
    "def f(): return SHOP.thing": "SHOP.thing",
    "def f(): return undefined": "not defined",
    # Aliases, helpers and nested containers.
    "def f(): return [impure() for _ in 'a']": "it changes LOG, through impure",
    "def f(): add(1)": "add",
    "def f(): g = LOG.append; g(1)": "LOG",
    "def f(): x = LOG; x += [1]": "LOG",
    "def f(): x = LOG; x *= 2": "LOG",
    "def f(): x = TABLE; x |= {1: 2}": "TABLE",
    "def f(): push(same(LOG))": "LOG",
    "def f(): push(*[LOG])": "LOG",
    "def f(): push(**{'rows': LOG})": "LOG",
    "def f(): (lambda *a: a[0].clear())(LOG)": "LOG",
    "def f(): (lambda x=LOG: x.clear())()": "LOG",
    "def f(): a = []; b = a; b.append(LOG); a[0].append(1)": "LOG",
    "def f(): a = [0]; a[:] = [LOG]; a[0].append(1)": "LOG",
    "def f(): a = {}; a.update([('k', LOG)]); a['k'].append(1)": "LOG",
    "def f(): a, *b = 1, LOG; b[0].append(1)": "LOG",
    "def f(): NESTED.copy()['a'].append(1)": "NESTED",
    "def f(): dict(PAIRS)['a'].append(1)": "PAIRS",
    "def f(): dict(k=LOG)['k'].append(1)": "LOG",
    "def f(): {}.get(1, LOG).append(1)": "LOG",
    "def f(): dict.fromkeys('a', LOG)['a'].append(1)": "LOG",
    "def f(): max(LOG, []).append(1)": "LOG",
    "def f(): sum([], LOG).append(1)": "LOG",
    "def f(): ([LOG] * 2)[0].append(1)": "LOG",
    "def f(): (None or LOG).append(1)": "LOG",
    "def f():\n  for _, rows in NESTED.items(): rows[0].append(1)": "NESTED",
    "def f(): [LOG for LOG in 'a']; LOG.append(1)": "LOG",
    "def f(): [0 for LOG in [LOG.append(1)]]": "LOG",
    "def f():\n  match NESTED:\n    case {'a': [x]}: x.append(1)": "NESTED",
    "def f():\n  try: raise ValueError(LOG)\n  except ValueError as e: e.args[0].append(1)": "LOG",
    "def g():\n  yield LOG\ndef f(): next(g()).append(1)": "LOG",
    "def f(): list.append(LOG, 1)": "LOG",
    "def f(): list(map(LOG.append, 'a'))": "LOG",
    "def f(): list(map(push, [LOG]))": "LOG",
    "def f(): sorted([LOG], key=push)": "LOG",
    "def f(): functools.partial(push, LOG)()": "through push",
    "def f(): collections.defaultdict(lambda: LOG)[1].append(1)": "LOG",
    "def f(): json.loads('{}', object_hook=lambda d: LOG).append(1)": "LOG",
    "def f(): operator.itemgetter('a')(NESTED).append(1)": "NESTED",
    "def f(): heapq.heappush(LOG, 1)": "LOG",
    "def f(): heapq.nlargest(1, [LOG], push)": "LOG",
    "import textwrap\ndef f(): textwrap.indent('a', '', LOG.append)": "LOG",
    "import textwrap, pathlib\ndef f(): textwrap.indent('a', '', pathlib.Path('x').write_text)": "",
    "import pathlib\ndef f(): heapq.nlargest(1, ['a'], pathlib.Path('x').write_text)": "",
    "import hmac\ndef f(): hmac.new(b'', b'', impure)": "LOG",
    "def f(): heapq.nsmallest(1, ['u'], post)": "post",
    "def f(): copy.deepcopy([impure])[0]()": "LOG",
    "def f(): Point(LOG).x.append(1)": "LOG",
    "def f(): Pair(1).b.append(1)": "Pair",
    "def f(): types.SimpleNamespace(go=impure).go()": "",
    "def f(): del TABLE['a']": "TABLE",
    "def f(): return GROUPS['a']": "GROUPS",
    "f = functools.partial(push, LOG)": "changes",
    "@logged\ndef f(): pass": "LOG",
    "def f(seen=[]): seen.append(1)": "the default of seen",
    "def f(*, seen={}): seen[1] = 1": "the default of seen",
    "@functools.cache\ndef g(): return []\ndef f(): g().append(1)": "cached result of g",
    "@functools.cache\ndef g(): return iter('ab')\ndef f(): return list(g())": "cached result of g",
    # Iterators and random generators.
    "def f(): return next(NUMBERS)": "NUMBERS",
    "HOLDER = {'a': [iter('ab')]}\ndef f(): return list(HOLDER['a'][0])": "HOLDER",
    "def f(): return random.random()": "random",
    "def f(): return RNG.random()": "RNG",
    "def f(): return np.random.rand()": "random",
    "def f(): return pd.DataFrame().sample(1)": "sample",
    # Files, processes and the environment.
    "def f(): open('x', 'w')": "open",
    "def f(): open('x', mode='r+')": "open",
    "def f(mode: str = 'r'): open('x', mode)": "open",
    "def f(): open(*['x', 'w'])": "open",
    "def f(): open('x', **{'mode': 'a'})": "open",
    "def f(): functools.partial(open, mode='w')('x')": "open",
    "def f(): PATH.open('a')": "open",
    "def f(): Path.open(PATH, 'a')": "open",
    "def f(): PATH.replace('y')": "replace",
    "def f(): (PATH / 'a').rename(target='y')": "rename",
    "def f(): [p.unlink() for p in sorted(PATH.glob('*'))]": "unlink",
    "def f(): list(map(PATH.write_text, 'a'))": "write_text",
    "def f(path: Path = None): path.write_text('')": "write_text",
    "def f(paths: list[Path] = None): paths[0].replace('y')": "replace",
    "def f(): os.remove('x')": "os.remove",
    "def f(): return json.codecs.open('x', 'w')": "codecs",
    "def f(): sqlite3.connect('x')": "sqlite3.connect",
    "def f(): import never_imported": "never_imported",
    "async def f(): await asyncio.create_subprocess_shell('x')": "create_subprocess_shell",
    "def f(): os.environ['A'] = 'b'": "os.environ",
    "def f(): os.environ.setdefault('A', 'b')": "os.environ",
    "import zoneinfo\ndef f(): zoneinfo.reset_tzpath([])": "reset_tzpath",
    "def f(): logger.setLevel(1)": "setLevel",
    "def f(): logging.getLogger().handlers.clear()": "logger",
    # HTTP.
    "def f(): httpx.post('u')": "post",
    "def f(): post('u')": "post",
    "def f(): requests.Session().delete('u')": "delete",
    "def f(): getattr(httpx, 'post')('u')": "post",
    "def f(verb: str = 'get'): getattr(httpx, verb)('u')": "getattr",
    "def f(): import httpx; httpx.request('POST', 'u')": "request",
    "def f(): CLIENT.stream('PUT', 'u')": "stream",
    "def f(): CLIENT.headers['a'] = 'b'": "CLIENT",
    "def f():\n  with CLIENT: pass": "CLIENT",
    "def f(): urllib.request.urlopen('u', b'a')": "urlopen",
    "def f(): urllib.request.Request('u', method='DELETE')": "Request",
    "def f(): r = urllib.request.Request('u'); r.data = b'a'": "data",
    "HOOKED = httpx.Client(event_hooks={'request': [LOG.append]})\ndef f(): HOOKED.get('u')": "changes",
    # numpy and pandas.
    "def f(): FRAME.dropna(inplace=True)": "FRAME",
    "def f(): np.add(1, 1, out=ARRAY)": "ARRAY",
    "def f(): pd.DataFrame().to_csv('x')": "to_csv",
    "def f(): pd.DataFrame().apply('to_csv', path_or_buf='x')": "apply",
    "def f(): pd.DataFrame().query('@impure()')": "query",
    "def f(): pd.DataFrame().plot()": "plot",
    "def f(): pd.DataFrame().plot.bar()": "bar",
    "def f(): pd.Series([LOG]).iloc[0].append(1)": "LOG",
    "def f(): pd.DataFrame().pipe(lambda d, rows: rows.clear(), LOG)": "LOG",
    "def f(): np.save('x', [1])": "save",
    # Code that runs unseen.
    "@dataclass\nclass A:\n  def __post_init__(self): impure()\ndef f(): A()": "LOG",
    "@dataclass\nclass A:\n  n: int = field(default_factory=NUMBERS.__next__)\ndef f(): A()": "factory",
    "class A(BaseModel):\n  n: int = Field(default_factory=lambda: next(NUMBERS))\ndef f(): A()": "NUMBERS",
    "class A(BaseModel):\n  n: int\n  @field_validator('n')\n  @classmethod\n  def v(cls, n): impure()\nclass B(BaseModel):\n  a: A\ndef f(): B(a={'n': 1})": "LOG",
    "@dataclass\nclass A:\n  rows: list = field(default_factory=lambda: LOG)\ndef f(a: A = None): a.rows.append(1)": "argument",
    "class A:\n  def __str__(self): impure()\ndef f(): return A()": "LOG",
    "class A:\n  def __bool__(self): impure()\ndef f():\n  if A(): pass": "LOG",
    "class A:\n  @property\n  def n(self): impure()\ndef f(): A().n": "LOG",
    "class A:\n  def __getitem__(self, key): impure()\ndef f(): A()[0]": "A",
    "class A:\n  def __del__(self): impure()\ndef f(): A()": "A",
    "class A:\n  def write(self, text): impure()\ndef f(): print(1, file=A())": "LOG",
    "class A:\n  def __init__(self): self.stock = TABLE\ndef f(): A().stock.clear()": "TABLE",
    "formatter(Point)(lambda p: impure())\ndef f(): return [Point(1)]": "the formatter of Point",
    "formatter(datetime.date)(lambda d: impure())\ndef f(): return datetime.date.today()": "formatter",
    # What is not known.
    "def f(): pure.__globals__['LOG'].append(1)": "__globals__",
    "def f(): eval('1')": "eval",
    "def f():\n  class A: pass": "ClassDef",
    "def f(): 'a'.no_such_method()": "no_such_method",
}
# fmt: on
# What `other` does, what `f` reads, and the name in the reason, or None if there is no conflict.
BESIDE = [
    ("LOG.append(1)", "len(LOG)", "LOG"),
    ("LOG.append(1)", "TABLE['a']", None),
    ("add(1)", "len(LOG)", "LOG"),
    ("NESTED['a'][0].append(1)", "str(NESTED)", "NESTED"),
    ("LOG.append(TABLE)", "TABLE['a']", "TABLE"),
    ("random.shuffle(LOG)", "len(LOG)", "LOG"),
    ("THING.go(lambda: LOG.clear())", "len(LOG)", "LOG"),
    ("THING.go(); return TABLE['a']", "TABLE['a']", None),
    ("httpx.post('u', headers=TABLE)", "httpx.get('u', headers=TABLE)", None),
    ("CLIENT.post('u')", "CLIENT.get('u')", None),
    ("CLIENT.headers.update(a='b')", "CLIENT.get('u')", "CLIENT"),
    ("os.environ['A'] = 'b'", "os.getenv('A')", "os.environ"),
    ("os.putenv('A', 'b')", "os.environ['A']", "os.environ"),
    ("THING.go(os.environ['A'], os.environ.get('B'))", "os.environ['A']", None),
    ("CLIENT.event_hooks.get('request').append(same)", "CLIENT.get('u')", "CLIENT"),
    ("exec('pass')", "TABLE['a']", "TABLE"),
    ("import sys; sys._getframe().f_globals['TABLE'].clear()", "TABLE['a']", "TABLE"),
    ("import sys; sys.modules[__name__].TABLE.clear()", "TABLE['a']", "TABLE"),
    ("from importlib import import_module as m; m('a').TABLE.clear()", "TABLE['a']", "TABLE"),
    ("__import__('a').TABLE.clear()", "TABLE['a']", "TABLE"),
    ("THING.eval()", "TABLE['a']", None),
    ("SHOP.sell()", "SHOP.sold", "SHOP"),
    ("logger.setLevel(1)", "logger.info('a')", None),
]
# `other` is a barrier, so these conflict only if it is marked parallel.
BESIDE_PARALLEL = [
    ("global RATE; RATE = 2", "RATE", "RATE"),
    ("PATH.write_text('')", "open('x').read()", "files"),
    ("THING.go()", "pd.read_csv('x')", "files"),
    ("THING.go()", "os.getenv('A')", "os.environ"),
    ("THING.go()", "os.environ['A']", "os.environ"),
    ("os.chdir('..')", "os.getcwd()", "files"),
    ("os.chdir('..')", "PATH.absolute()", "files"),
    ("THING.go()", "os.path.expanduser('~')", "files"),
]
NO_ARGUMENTS = Bound({})


@pytest.fixture(autouse=True)
def no_formatters(monkeypatch):
    monkeypatch.setattr(formatters, "_formatters", {})


def reason(fn, *others, **options):
    made = tool(fn, "f")
    alone = Overlap([made, *map(tool, others)], **options).why_alone_always(made)
    return alone and alone.reason


def cell(source):
    return run_cell(PRELUDE + source)


@pytest.mark.parametrize("source", SAFE)
def test_safe_tools_may_overlap(source):
    assert reason(cell(source)["f"]) is None


@pytest.mark.parametrize("source", ALONE)
def test_anything_else_runs_alone_and_says_why(source):
    why = reason(cell(source)["f"])
    assert why is not None
    assert ALONE[source] in why
    assert "checking it failed" not in why


@pytest.mark.parametrize(("other", "read", "name"), BESIDE)
def test_a_container_is_constant_only_if_no_offered_tool_can_write_it(other, read, name):
    names = cell(f"def other(): {other}\ndef f(): return {read}")
    expected = name and f"it reads {name}, which other can change"
    assert reason(names["f"], names["other"]) == expected


@pytest.mark.parametrize(("other", "read", "name"), BESIDE_PARALLEL)
def test_files_and_variables_conflict_where_the_writer_is_no_barrier(other, read, name):
    names = cell(f"def other(): {other}\ndef f(): return {read}")
    assert reason(names["f"], names["other"]) is None
    assert name in reason(names["f"], tool(names["other"], parallel=True))


def test_a_tool_that_changes_its_argument_can_write_what_has_a_name():
    names = cell(
        "def f(): return len(LOG)\ndef grow(rows: list): push(rows)\ndef get(): return LOG"
    )
    f, grow, get = names["f"], names["grow"], names["get"]
    assert reason(f, grow) is None
    assert "grow can change" in reason(f, grow, named=[names["LOG"]])
    assert "grow can change" in reason(f, grow, get)
    made = tool(grow)
    assert Overlap([made]).judge(made, NO_ARGUMENTS, ["LOG"]).alone.reason == "it takes LOG"


def test_a_call_is_judged_by_its_real_arguments():
    names = cell("class Loud:\n  def __str__(self): impure()\ndef f(x): return str(x)")
    made = tool(names["f"])
    overlap = Overlap([made])

    def why(value):
        return overlap.judge(made, Bound({}, kwargs={"x": value}), []).alone

    assert why({"a": [1, names["PATH"]]}) is None
    assert "LOG" in why([names["Loud"]()]).reason
    assert why([iter("ab")]).reason == "it takes a str_ascii_iterator"


def test_a_schema_tools_arguments_are_followed():
    names = cell("def f(**given): Path(given['to']).unlink()")
    made = Tool.from_schema({"name": "f", "parameters": {"type": "object"}}, names["f"])
    assert "unlink" in Overlap([made]).why_alone_always(made).reason


def test_the_verdict_follows_what_is_bound_now():
    names = cell("def f(): return same(RATE)")
    made = tool(names["f"])
    overlap = Overlap([made])
    assert overlap.judge(made, NO_ARGUMENTS, []).alone is None
    names["RATE"] = iter("ab")
    assert overlap.judge(made, NO_ARGUMENTS, []).alone.reason == "it uses RATE"
    names["RATE"] = 2
    assert overlap.judge(made, NO_ARGUMENTS, []).alone is None
    run_cell("def same(x): impure()", names)
    assert "LOG" in overlap.judge(made, NO_ARGUMENTS, []).alone.reason


def test_a_later_turn_sees_new_contents_and_new_formatters():
    names = cell("def f(): return TABLE['a']\ndef g(): return Point(1)")
    tools = [tool(names["f"]), tool(names["g"])]
    assert [Overlap(tools).why_alone_always(each) for each in tools] == [None, None]
    names["TABLE"]["a"] = iter("ab")
    run_cell("formatter(Point)(lambda p: impure())", names)
    assert all(Overlap(tools).why_alone_always(each) for each in tools)


def test_data_past_the_limit_is_not_checked():
    assert reason(cell("BIG = [0] * 2_000_001\ndef f(): return BIG[0]")["f"]) == (
        "it reaches too far to check"
    )


def test_a_function_without_source_runs_alone_and_may_write_all_that_it_names():
    names = cell("def f(): return len(LOG)\ndef g(): return TABLE['a']")
    names["con"] = sqlite3.connect(":memory:")
    exec("def hidden(): return con, [impure() for _ in 'a']", names)
    assert reason(names["hidden"]) == "the source of hidden is missing or has changed"
    assert "hidden can change" in reason(names["f"], names["hidden"])
    assert reason(names["g"], names["hidden"]) is None
    assert names["con"] in globals_of(names["hidden"])
    names["con"].close()


def test_a_file_counts_only_while_it_matches_what_was_imported(tmp_path, monkeypatch):
    path = tmp_path / "edited_tools.py"
    path.write_text("import time\nLOG = []\ndef f(): LOG.append(time.time())\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    module = importlib.import_module("edited_tools")
    path.write_text("import time\nLOG = []\ndef f(): return time.time()\n")
    assert "has changed" in reason(module.f)
    assert reason(importlib.reload(module).f) is None
    del sys.modules["edited_tools"]


def test_pytest_rewrites_only_the_functions_that_assert():
    def plain():
        return time.time()

    def asserting(n: int):
        assert n

    assert reason(plain) is None
    assert "has changed" in reason(asserting)


def test_python_dash_c_has_source_and_nothing_is_imported_early():
    program = (
        "import sys, time\nfrom nbtools import tool\nfrom nbtools.running.overlap import Overlap\n"
        "def f(n: int): time.sleep(n)\nmade = tool(f)\noverlap = Overlap([made])\n"
        "print('nbtools.running.overlap.analysis' in sys.modules)\n"
        "print(overlap.why_alone_always(made), 'pydantic' in sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, "an argument"], capture_output=True, text=True
    )
    assert done.stdout.split() == ["False", "None", "False"], done.stderr


def test_reading_source_repeats_none_of_the_compilers_warnings(recwarn):
    names = run_cell("def f(n: int): return n is 1")
    recwarn.clear()
    assert reason(names["f"]) is None
    assert not recwarn.list
