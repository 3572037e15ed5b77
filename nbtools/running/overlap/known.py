"""What is known to be safe, as tables. Whatever is not here makes a call run alone.

Methods are listed by name alone, since the type of a local value is seldom known. That is sound
because a safe tool can only hold values that come from these tables. So whoever adds a library
must check its methods against the names below, and give a guard to any name with a second meaning,
as `replace` has: it reads a string, and moves a file.
"""

import enum
from dataclasses import dataclass

from nbtools.running.overlap import guards


class Gives(enum.Enum):
    """How a result is related to the arguments, of which a method's object is the first."""

    NEW = "nothing of them"
    COPY = "a new container of their items"
    MERGED = "a new mapping, from mappings, pairs or keywords"
    FILLED = "a new mapping, which its first argument fills with values"
    CLONE = "a deep copy"
    ITEM = "an item of the first, or one of the others"
    DERIVED = "something made of their parts, but no shared argument itself"
    ANY = "any of them, any part, or something that holds them"
    LOGGER = "a logger, which all calls share"
    CLASS = "a class that is not known"


@dataclass(frozen=True)
class Rule:
    """What a function or a method does. It may call any function that it is given.

    DERIVED and ANY may also call those that a positional argument holds.
    """

    gives: Gives
    guard: guards.Guard | None = None
    changes: bool = False
    """It changes its first argument, and may keep the others in it."""
    merges: bool = False
    """What it keeps is their items."""
    files: bool = False
    """It reads files, or asks where they are, as with the working directory."""
    environment: bool = False
    private: bool = False
    """Its result cannot be shared between threads, being an iterator or a frame."""
    calls_by_position: bool = False
    """It takes a function by position, so an attribute that is passed to it may be a method."""
    sends: bool = False
    """It may write over HTTP, but leaves all in this process as it was."""


NEW = Rule(Gives.NEW)
COPY = Rule(Gives.COPY)
ITEM = Rule(Gives.ITEM)
MERGED = Rule(Gives.MERGED)
DERIVED = Rule(Gives.DERIVED)
ANY = Rule(Gives.ANY)
FILES = Rule(Gives.NEW, files=True)
LISTING = Rule(Gives.NEW, files=True, private=True)
OPENS = Rule(Gives.NEW, guards.read_mode, files=True, private=True)
STREAM = Rule(Gives.NEW, private=True)
LAZY = Rule(Gives.DERIVED, private=True)
CHANGES = Rule(Gives.ITEM, changes=True)
CONSUMES = Rule(Gives.NEW, changes=True)
SENDS = Rule(Gives.NEW, sends=True)
VERB = Rule(Gives.NEW, guards.reading_verb)

ALL = "*"
"""Every public function and class that the module itself defines."""
METHOD = ""
"""In the place of a module, for the methods of any value."""

# fmt: off
_ROWS: list[tuple[str, Rule, str]] = [
    ("builtins", NEW, """abs all any ascii bin bool bytearray bytes callable chr complex divmod
        float format hasattr hash hex id int isinstance issubclass len object oct ord pow print
        range repr round str"""),
    ("builtins", COPY, "frozenset list set sorted tuple"),
    ("builtins", Rule(Gives.COPY, private=True), "enumerate reversed zip"),
    ("builtins", MERGED, "dict"),
    ("builtins", ITEM, "max min"),
    ("builtins", CHANGES, "anext next"),
    ("builtins", LAZY, "aiter filter iter map"),
    ("builtins", Rule(Gives.ITEM, merges=True), "sum"),
    ("builtins", ANY, "slice"),
    ("builtins", OPENS, "open"),
    ("builtins", Rule(Gives.CLASS), "type"),
    ("binascii", NEW, ALL),
    ("cmath", NEW, ALL),
    ("datetime", NEW, ALL),
    ("fractions", NEW, ALL),
    ("hashlib", NEW, ALL),
    ("html", NEW, ALL),
    ("ipaddress", NEW, ALL),
    ("math", NEW, ALL),
    ("string", NEW, ALL),
    ("textwrap", NEW, "TextWrapper dedent fill shorten wrap"),
    ("textwrap", Rule(Gives.NEW, calls_by_position=True), "indent"),
    ("unicodedata", NEW, ALL),
    ("urllib.parse", NEW, ALL),
    ("zoneinfo", NEW, "ZoneInfo available_timezones"),
    ("base64", NEW, """b16decode b16encode b32decode b32encode b64decode b64encode
        urlsafe_b64decode urlsafe_b64encode"""),
    ("ast", NEW, "literal_eval"),
    ("asyncio", ANY, """Lock Semaphore TaskGroup as_completed create_task gather sleep timeout
        to_thread wait wait_for"""),
    ("bisect", NEW, "bisect bisect_left bisect_right"),
    ("bisect", CHANGES, "insort insort_left insort_right"),
    ("calendar", NEW, "day_abbr day_name isleap month_abbr month_name monthrange timegm weekday"),
    ("collections", MERGED, "Counter OrderedDict"),
    ("collections", COPY, "deque"),
    ("collections", Rule(Gives.FILLED), "defaultdict"),
    ("collections", ANY, "namedtuple"),
    ("collections.abc", NEW, "Iterable Mapping Sequence"),
    ("configparser", NEW, "ConfigParser"),
    ("contextlib", NEW, "suppress"),
    ("copy", Rule(Gives.CLONE), "deepcopy"),
    ("copy", COPY, "copy"),
    ("csv", STREAM, "DictReader DictWriter Sniffer reader writer"),
    ("dataclasses", NEW, "asdict astuple is_dataclass"),
    ("decimal", NEW, "Decimal"),
    ("difflib", DERIVED, "SequenceMatcher get_close_matches ndiff unified_diff"),
    ("email.utils", NEW, "parseaddr parsedate_to_datetime"),
    ("fnmatch", NEW, "filter fnmatch"),
    ("functools", ANY, "cmp_to_key partial reduce"),
    ("glob", FILES, "glob"),
    ("gzip", OPENS, "open"),
    ("gzip", NEW, "compress decompress"),
    ("heapq", Rule(Gives.COPY, calls_by_position=True), "nlargest nsmallest"),
    ("heapq", CHANGES, "heapify heappop heappush heappushpop heapreplace"),
    ("hmac", NEW, "compare_digest"),
    ("hmac", Rule(Gives.NEW, calls_by_position=True), "new"),
    ("io", STREAM, "BytesIO StringIO TextIOWrapper"),
    ("itertools", Rule(Gives.ANY, private=True), ALL),
    ("json", NEW, "dumps load loads"),
    ("logging", NEW, "critical debug error exception info log warning"),
    ("logging", Rule(Gives.LOGGER), "getLogger"),
    ("mimetypes", NEW, "guess_type"),
    ("operator", ANY, """abs add eq floordiv ge gt itemgetter le lt mod mul ne neg pos pow sub
        truediv"""),
    ("os", Rule(Gives.ITEM, environment=True), "getenv"),
    ("os", NEW, "cpu_count fspath getpid"),
    ("os", FILES, "getcwd listdir stat"),
    ("os", LISTING, "scandir walk"),
    ("os.path", NEW, "basename commonpath dirname isabs join normpath split splitext"),
    ("os.path", FILES, "abspath exists expanduser getmtime getsize isdir isfile realpath relpath"),
    ("pathlib", NEW, "Path PurePath PurePosixPath"),
    ("nbtools", FILES, "File"),
    ("nbtools.results.files", FILES, "File"),
    ("platform", NEW, "machine python_version release system"),
    ("pprint", NEW, "pformat pprint"),
    ("re", NEW, "compile escape findall fullmatch match search split"),
    ("re", STREAM, "finditer"),
    ("re", DERIVED, "sub subn"),
    ("shlex", NEW, "join quote split"),
    ("shutil", FILES, "disk_usage"),
    ("statistics", NEW, """correlation covariance fmean geometric_mean harmonic_mean
        linear_regression mean median pstdev pvariance quantiles stdev variance NormalDist"""),
    ("statistics", DERIVED, "median_high median_low mode multimode"),
    ("time", NEW, """asctime ctime gmtime localtime mktime monotonic monotonic_ns perf_counter
        perf_counter_ns sleep strftime strptime time time_ns"""),
    ("tomllib", NEW, "load loads"),
    ("traceback", NEW, "format_exc"),
    ("types", ANY, "SimpleNamespace"),
    ("typing", ANY, "cast"),
    ("urllib.request", Rule(Gives.NEW, guards.no_body, private=True), "Request urlopen"),
    ("uuid", NEW, "UUID uuid3 uuid4 uuid5"),
    ("xml.etree.ElementTree", NEW, "XML fromstring tostring"),
    ("xml.etree.ElementTree", FILES, "parse"),

    ("httpx", NEW, "AsyncClient BasicAuth Client Headers Limits Timeout URL get head options"),
    ("httpx", VERB, "request stream"),
    ("httpx", SENDS, "delete patch post put"),
    ("requests", NEW, "Session get head options session"),
    ("requests", VERB, "request"),
    ("requests", SENDS, "delete patch post put"),
    ("requests.auth", NEW, "HTTPBasicAuth"),
    ("requests.utils", NEW, "quote unquote"),
    ("bs4", NEW, "BeautifulSoup"),
    ("dateutil.parser", NEW, "isoparse parse"),
    ("dateutil.relativedelta", NEW, "relativedelta"),
    ("feedparser", FILES, "parse"),
    ("yaml", NEW, "safe_dump safe_load"),
    ("numpy", NEW, """all allclose any arange argmax argmin argsort average bincount bool_ corrcoef
        count_nonzero cov eye float32 float64 histogram int32 int64 interp isclose isin linspace
        mean median nanmax nanmean nanmedian nanmin nanpercentile nanstd nansum ndarray ones
        percentile polyfit polyval ptp quantile searchsorted std var zeros"""),
    ("numpy", LAZY, """abs absolute add append arccos arcsin arctan arctan2 array asarray ceil clip
        column_stack concatenate convolve cos cross cumprod cumsum degrees diag diff digitize
        divide dot exp flip floor hstack isfinite isinf isnan log log10 log1p log2 matmul max
        maximum min minimum multiply nonzero outer power prod radians repeat reshape roll round
        sign sin sort sqrt square stack subtract sum tan tanh tile trace transpose unique vstack
        where zeros_like"""),
    ("numpy", LISTING, "genfromtxt loadtxt"),
    ("numpy", Rule(Gives.NEW, guards.one_argument, files=True, private=True), "load"),
    ("numpy.linalg", NEW, "det eig eigh eigvals inv lstsq matrix_rank norm pinv solve svd"),
    ("pandas", LISTING, """read_csv read_excel read_feather read_fwf read_html read_json
        read_parquet read_table"""),
    ("pandas", NEW, "DateOffset Period Timedelta Timestamp isna isnull notna notnull"),
    ("pandas", LAZY, """Categorical DataFrame Grouper Index Series bdate_range concat crosstab cut
        date_range get_dummies json_normalize melt merge pivot_table qcut to_datetime to_numeric
        to_timedelta unique"""),
    ("pandas.api.types", NEW, "is_datetime64_any_dtype is_numeric_dtype is_string_dtype"),

    # Text, numbers, patterns and hashes.
    (METHOD, NEW, """as_integer_ratio bit_length capitalize casefold center count decode digest
        encode end endswith expandtabs find findall finditer format format_map fromhex fullmatch
        group groupdict groups hex hexdigest index is_integer isalnum isalpha isascii isdecimal
        isdigit isidentifier islower isnumeric isspace istitle isupper ljust lower lstrip maketrans
        match normalize partition quantize quick_ratio ratio removeprefix removesuffix rfind rindex
        rjust rpartition rsplit rstrip safe_substitute search span split splitlines sqrt start
        startswith strip substitute swapcase title to_bytes from_bytes translate upper zfill"""),
    (METHOD, DERIVED, "join sub subn"),
    # Dates.
    (METHOD, NEW, """astimezone combine date day_name fromisoformat fromordinal fromtimestamp
        isocalendar isoformat isoweekday month_name now strftime strptime time timestamp timetuple
        today toordinal total_seconds tzname utcfromtimestamp utcnow utcoffset weekday"""),
    # Containers.
    (METHOD, COPY, """difference elements intersection items keys most_common symmetric_difference
        union values"""),
    (METHOD, Rule(Gives.COPY, guards.no_target), "copy"),
    (METHOD, NEW, "isdisjoint issubset issuperset total"),
    (METHOD, ITEM, "get"),
    (METHOD, ANY, "_asdict _replace create_task from_iterable fromkeys result"),
    (METHOD, CHANGES, """add append appendleft clear discard insert move_to_end pop popitem popleft
        remove reverse rotate setdefault sort"""),
    (METHOD, Rule(Gives.NEW, changes=True, merges=True), """difference_update extend extendleft
        intersection_update subtract update"""),
    # Paths and open files.
    (METHOD, NEW, """as_posix getvalue is_absolute is_relative_to joinpath relative_to tell
        with_name with_suffix"""),
    (METHOD, FILES, """absolute cwd exists expanduser home is_dir is_file read_bytes read_text
        resolve stat"""),
    (METHOD, LISTING, "glob iterdir rglob"),
    (METHOD, Rule(Gives.NEW, guards.read_mode_first, files=True, private=True), "open"),
    (METHOD, Rule(Gives.NEW, changes=True, files=True), "read"),
    (METHOD, CONSUMES, "aclose aread close readline readlines seek writeheader writerow writerows"),
    (METHOD, Rule(Gives.DERIVED, guards.no_new_path), "rename replace"),
    # Logging, HTTP and parsers.
    (METHOD, NEW, "critical debug error exception info isEnabledFor log warning"),
    (METHOD, NEW, """aiter_bytes aiter_lines getcode getheader geturl head iter_bytes iter_content
        iter_lines iter_text json options raise_for_status"""),
    (METHOD, VERB, "request stream"),
    (METHOD, SENDS, "delete patch post put"),
    (METHOD, CONSUMES, "add_header decompose read_string"),
    (METHOD, DERIVED, """find find_all find_next find_next_sibling find_parent findtext get_text
        getboolean getfloat getint getroot has_attr iter iterfind itertext prettify sections select
        select_one sniff"""),
    (METHOD, NEW, "model_dump model_dump_json"),
    # numpy and pandas. `sample` is left out, because it draws from numpy's global generator.
    (METHOD, NEW, """all any argmax argmin argsort between contains corr cov describe duplicated
        equals isin isna isnull len mean median memory_usage notna notnull nunique quantile size
        skew std var"""),
    (METHOD, DERIVED, """abs assign astype bfill ceil clip cummax cummin cumprod cumsum diff div dot
        drop drop_duplicates dropna eq ewm expanding explode extract ffill fillna filter first
        flatten floor from_dict from_records ge get_group groupby gt head idxmax idxmin interpolate
        item iterrows itertuples last le lt map mask max melt merge min mode mul ne nlargest
        nsmallest pct_change pipe pivot prod rank ravel reindex resample reset_index reshape
        rolling round select_dtypes set_index shift slice sort_index sort_values squeeze stack sum
        tail to_dict to_frame to_list to_numpy to_period to_pydatetime tolist transpose tz_convert
        tz_localize unique unstack value_counts where pivot_table"""),
    (METHOD, Rule(Gives.DERIVED, guards.no_named_writer), "agg aggregate apply transform"),
    (METHOD, Rule(Gives.NEW, guards.no_target), "to_csv to_html to_json to_markdown to_string"),
    (METHOD, Rule(Gives.DERIVED, guards.plain_query), "query"),
]
# fmt: on

RULES = {(module, name): rule for module, rule, names in _ROWS for name in names.split()}
MODULES = frozenset(module for module, _ in RULES) - {METHOD}
PACKAGES = frozenset(module.partition(".")[0] for module in MODULES)


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


VALUE_CLASSES = {
    "datetime": _names("date datetime time timedelta timezone"),
    "decimal": _names("Decimal"),
    "fractions": _names("Fraction"),
    "httpx": _names("BasicAuth Limits Timeout URL"),
    "numpy": _names("bool bool_ float32 float64 int32 int64 str_"),
    "pandas": _names("NAType NaTType Timedelta Timestamp"),
    "pathlib": _names("Path PosixPath PurePath PurePosixPath PureWindowsPath WindowsPath"),
    "re": _names("Pattern RegexFlag"),
    "requests": _names("HTTPBasicAuth"),
    "http": _names("HTTPStatus"),
    "string": _names("Template"),
    "types": _names("GenericAlias UnionType"),
    "uuid": _names("UUID"),
    "zoneinfo": _names("ZoneInfo"),
}
"""By package, the classes whose instances no listed method changes."""

SERVICE_CLASSES = {
    "httpx": _names("AsyncClient Client"),
    "logging": _names("Logger LoggerAdapter RootLogger"),
    "os": _names("_Environ"),
    "requests": _names("Session"),
}
"""By package, the classes whose instances threads may share, for as long as none changes them."""

ONLY_INSPECT = _names("callable hasattr isinstance issubclass")
"""These are given functions, classes and modules, and never call them."""

CLIENT_CALLBACKS = ("_auth", "_event_hooks", "auth", "hooks")
"""Where httpx and requests keep the user's code, which a request runs."""

WRAPPING_PACKAGES = _names("backoff contextlib pydantic tenacity")
"""Their decorators keep nothing between calls that a result depends on."""

FRAMEWORKS = _names("abc builtins enum pydantic pydantic_core typing typing_extensions")
"""The user's classes may have these packages' classes as bases."""

CONSTRUCTORS = _names("__init__ __post_init__ model_post_init")
BUILDERS = _names("_make model_construct model_validate model_validate_json")
"""Class methods of the frameworks that make an instance."""
OBSERVERS = _names(
    """__bool__ __contains__ __eq__ __format__ __ge__ __gt__ __hash__ __le__ __len__ __lt__ __ne__
    __repr__ __str__"""
)
"""The special methods that a class may define. Python calls them unseen, but only for an answer."""

DATA_ATTRIBUTES = _names(
    """T args at attrib attrs columns content day days dt dtype dtypes empty headers hour iat iloc
    loc minute month name ok parent parts reason seconds shape st_mtime st_size status status_code
    stem str string suffix tag text url value year"""
)
"""These are never methods, so it is harmless to pass them to what might call them."""
SETTABLE_ATTRIBUTES = _names("auth columns encoding headers index name params")
"""Others could change what a library's object does, as `method` does a request's."""
TEXT_ATTRIBUTES = _names("__doc__ __module__ __name__ __qualname__")
INTROSPECTION = _names("_data ag_frame cr_frame gi_frame obj tb_frame")
"""These lead to objects that the code never named."""
HARMLESS_AS_METHODS = _names("eval exec")
"""As attributes, these are a frame's, a network's or a session's, and not Python's own."""

CHANGE_ENVIRONMENT = _names("load_dotenv putenv unsetenv")
