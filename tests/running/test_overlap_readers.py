"""Ordinary reading tools, written as they are in notebooks, are found to be safe."""

from notebook_cells import run_cell

from nbtools import tool
from nbtools.running.overlap import Overlap

SETUP = """
import asyncio, csv, functools, json, logging, os, re, time, urllib.parse, urllib.request
import xml.etree.ElementTree as ET
from collections import Counter, defaultdict
from dataclasses import dataclass, asdict
from datetime import date, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo
import httpx, numpy as np, pandas as pd, requests
from pydantic import BaseModel

logger = logging.getLogger("shop")
BASE = "https://api.example.com"
HEADERS = {"User-Agent": "shop/1.0", "Accept": "application/json"}
RATES = {"USD": 1.0, "EUR": 1.08, "CNY": 0.14}
ORDERS = [{"id": 1, "city": "北京", "total": 9.5, "items": ["tea"]}, {"id": 2, "city": "Oslo", "total": 4, "items": []}]
DOCS = Path("docs")
client = httpx.Client(base_url=BASE, headers=HEADERS, timeout=10)
session = requests.Session()

def retry(times):
    def decorate(fn):
        @functools.wraps(fn)
        def wrapper(*args, **kwargs):
            for attempt in range(times):
                try:
                    return fn(*args, **kwargs)
                except httpx.HTTPError as error:
                    logger.warning("%s failed: %s", fn.__name__, error)
                    time.sleep(2 ** attempt)
            raise RuntimeError("gave up")
        return wrapper
    return decorate

@dataclass
class Quote:
    symbol: str
    price: float

class Search(BaseModel):
    text: str
    limit: int = 5
"""

READERS = """
def weather(city: str):
    r = requests.get(f"{BASE}/weather", params={"q": city, "key": os.environ["KEY"]}, headers=HEADERS, timeout=10)
    r.raise_for_status()
    data = r.json()
    return {"temp": data["main"]["temp"], "sky": data["weather"][0]["description"]}

def convert(amount: float, source: str, target: str = "USD"):
    rate = RATES[source.upper()]
    rate /= RATES[target.upper()]
    return round(amount * rate, 2)

def find_order(id: int):
    logger.info("looking up %s", id)
    return next((o for o in ORDERS if o["id"] == id), None)

def orders_by_city():
    groups = defaultdict(list)
    for order in ORDERS:
        groups[order["city"]].append(order)
    return {city: sum(o["total"] for o in rows) for city, rows in sorted(groups.items())}

def read_doc(name: str):
    with open(os.path.join("docs", name), encoding="utf-8") as f:
        return f.read()[:4000]

def grep(pattern: str):
    hits = []
    for path in sorted(DOCS.rglob("*.md")):
        for n, line in enumerate(path.read_text().splitlines(), 1):
            if re.search(pattern, line, re.I):
                hits.append(f"{path.name}:{n}: {line.strip()}")
    return hits[:20]

def user(login: str):
    return client.get(f"/users/{login}").json()

def issues(repo: str, state: str = "open"):
    headers = {**HEADERS}
    if token := os.getenv("TOKEN"):
        headers["Authorization"] = f"Bearer {token}"
    response = session.get(f"{BASE}/repos/{repo}/issues", params={"state": state}, headers=headers)
    if not response.ok:
        return f"Error {response.status_code}"
    return [i["title"] for i in response.json()]

def wiki(title: str):
    request = urllib.request.Request(BASE + "/" + urllib.parse.quote(title), headers=HEADERS)
    with urllib.request.urlopen(request, timeout=5) as response:
        return json.loads(response.read().decode())["extract"]

def headlines(url: str):
    root = ET.fromstring(httpx.get(url).text)
    return [item.findtext("title") for item in root.iter("item")]

def sales(region: str):
    df = pd.read_csv("sales.csv", parse_dates=["day"])
    df = df[df.region == region]
    df["month"] = df["day"].dt.to_period("M").astype(str)
    return df.groupby("month")["amount"].sum().round(2).to_dict()

def stats(values: list[float]):
    a = np.array(values)
    return {"mean": float(a.mean()), "p95": float(np.percentile(a, 95)), "sd": a.std(ddof=1).item()}

@functools.lru_cache(maxsize=128)
def geocode(place: str):
    hit = httpx.get(f"{BASE}/search", params={"name": place}).json()["results"][0]
    return hit["latitude"], hit["longitude"]

@retry(3)
def quote(symbol: str):
    return asdict(Quote(symbol, float(client.get(f"/quote/{symbol}").json()["price"])))

async def statuses(urls: list[str]):
    async with httpx.AsyncClient(headers=HEADERS) as c:
        responses = await asyncio.gather(*(c.get(u) for u in urls))
    return {u: r.status_code for u, r in zip(urls, responses)}

def employee(name: str):
    with open("staff.csv", newline="") as f:
        for row in csv.DictReader(f):
            if name.lower() in row["name"].lower():
                return row
    raise ValueError(f"No one is called {name}")

def now(zone: str = "Asia/Shanghai", days: int = 0):
    return (datetime.now(ZoneInfo(zone)) + timedelta(days=days)).strftime("%Y-%m-%d %H:%M")

def top_words(path: Path, n: int = 10):
    return Counter(re.findall(r"\\w+", path.read_text().lower())).most_common(n)

def search(query: Search):
    found = [o for o in ORDERS if query.text in o["items"]]
    found.sort(key=lambda o: o["total"], reverse=True)
    return json.dumps(found[: query.limit], ensure_ascii=False)

def setting(key: str):
    import tomllib
    with open("config.toml", "rb") as f:
        value = tomllib.load(f)
    for part in key.split("."):
        value = value.get(part, {})
    return value
"""

MORE_READERS = """
def stock_price(ticker: str) -> str:
    url = "https://query.example.com/v8/chart/{}".format(ticker)
    try:
        resp = requests.get(url, headers=HEADERS, timeout=5)
        meta = resp.json()["chart"]["result"][0]["meta"]
    except (requests.RequestException, KeyError) as exc:
        logger.exception("lookup failed")
        return "error: %s" % exc
    return f"{meta['price']:.2f} {meta['currency']}"

def list_files(folder: str = ".", suffix: str = ""):
    out = []
    for root, dirs, files in os.walk(folder):
        dirs[:] = [d for d in dirs if not d.startswith(".")]
        out += [os.path.join(root, f) for f in files if f.endswith(suffix)]
    return sorted(out)[:100]

def tail_log(lines: int = 20, level: str | None = None):
    from collections import deque
    with open("/var/log/app.log", errors="replace") as fh:
        last = deque((l.rstrip() for l in fh if level is None or level in l), maxlen=lines)
    return "\\n".join(last)

def page_text(url: str):
    from bs4 import BeautifulSoup
    soup = BeautifulSoup(requests.get(url, headers=HEADERS).content, "html.parser")
    for tag in soup(["script", "style"]):
        tag.decompose()
    return soup.get_text(" ", strip=True)[:3000]

def all_pages(path: str):
    results, page = [], 1
    while True:
        body = client.get(path, params={"page": page}).raise_for_status().json()
        results.extend(body["items"])
        if not body.get("next"):
            return results
        page += 1

def 查询订单(城市: str):
    结果 = [dict(订单, 金额=订单["total"] * RATES["CNY"]) for 订单 in ORDERS if 订单["city"] == 城市]
    return 结果 or "没有找到"

def describe_column(file: str, column: str):
    frame = pd.read_excel(DOCS / file)
    if column not in frame.columns:
        return f"Columns: {', '.join(frame.columns)}"
    series = frame[column].dropna()
    return series.describe() if series.dtype != object else series.value_counts().head(10)

def top_customers(n: int = 5):
    df = pd.DataFrame(ORDERS)
    return df.groupby("city", as_index=False).agg(spent=("total", "sum"), orders=("id", "count")).nlargest(n, "spent").to_dict("records")

def trend(xs: list[float], ys: list[float]):
    slope, intercept = np.polyfit(np.asarray(xs), np.asarray(ys), 1)
    return {"slope": round(float(slope), 4), "r": np.corrcoef(xs, ys)[0, 1]}

def distance(lat1: float, lon1: float, lat2: float, lon2: float):
    from math import radians, sin, cos, asin, sqrt
    lat1, lon1, lat2, lon2 = map(radians, (lat1, lon1, lat2, lon2))
    return 12742 * asin(sqrt(sin((lat2 - lat1) / 2) ** 2 + cos(lat1) * cos(lat2) * sin((lon2 - lon1) / 2) ** 2))

def business_days(start: date, end: date):
    days = (start + timedelta(n) for n in range((end - start).days))
    return sum(1 for d in days if d.weekday() < 5)

def closest_currency(text: str):
    import difflib
    return difflib.get_close_matches(text.upper(), RATES.keys(), n=3, cutoff=0.3)

def checksum(path: str):
    import hashlib
    digest = hashlib.sha256()
    with Path(path).expanduser().open("rb") as stream:
        for chunk in iter(lambda: stream.read(65536), b""):
            digest.update(chunk)
    return digest.hexdigest()

def arxiv(topic: str, limit: int = 3):
    query = urllib.parse.urlencode({"search_query": f"all:{topic}", "max_results": limit})
    feed = ET.parse(urllib.request.urlopen(f"{BASE}/query?{query}")).getroot()
    ns = {"a": "http://www.w3.org/2005/Atom"}
    return [{"title": e.find("a:title", ns).text.strip(), "link": e.find("a:id", ns).text} for e in feed.findall("a:entry", ns)]

def events(kind: str):
    rows = [json.loads(line) for line in (DOCS / "events.jsonl").read_text(encoding="utf-8").splitlines() if line]
    counts = Counter(r["user"] for r in rows if r.get("kind") == kind)
    return dict(counts.most_common(5))

@retry(times=2)
def latest_quote(symbol: str) -> Quote:
    token = os.environ.get("QUOTES_TOKEN", "")
    started = time.perf_counter()
    payload = session.get(BASE + "/last", params=dict(s=symbol), auth=("me", token)).json()
    logging.debug("took %.2f s", time.perf_counter() - started)
    return Quote(**payload)

async def saved_search(name: str) -> Search:
    async with httpx.AsyncClient(base_url=BASE, timeout=httpx.Timeout(5.0)) as http:
        reply = await http.get(f"/searches/{name}", follow_redirects=True)
    if reply.status_code == httpx.codes.NOT_FOUND:
        raise LookupError(name)
    return Search.model_validate(reply.json())

def file_info(name: str):
    path = (DOCS / name).resolve()
    if not path.is_relative_to(DOCS.resolve()):
        raise PermissionError(name)
    info = path.stat()
    return {"kb": info.st_size // 1024, "changed": datetime.fromtimestamp(info.st_mtime).isoformat(timespec="seconds")}

def archive_names(path: str):
    import zipfile
    with zipfile.ZipFile(path) as archive:
        return archive.namelist()

def count_rows(table: str):
    import sqlite3
    with sqlite3.connect("file:shop.db?mode=ro", uri=True) as con:
        return con.execute(f"select count(*) from {table}").fetchone()[0]
"""


def tools_of(source):
    namespace = run_cell(SETUP)
    before = set(namespace)
    run_cell(source, namespace)
    return [tool(value) for name, value in namespace.items() if name not in before]


def test_ordinary_readers_overlap_when_offered_together():
    tools = tools_of(READERS)
    overlap = Overlap(tools)
    verdicts = {each.name: overlap.why_alone_always(each) for each in tools}
    assert len(verdicts) == 20
    assert {name: alone for name, alone in verdicts.items() if alone} == {}


def test_most_readers_that_the_tables_were_not_written_for_overlap():
    tools = tools_of(MORE_READERS)
    overlap = Overlap(tools)
    alone = {each.name for each in tools if overlap.why_alone_always(each)}
    assert len(tools) == 20
    assert alone == {"saved_search", "archive_names", "count_rows"}
