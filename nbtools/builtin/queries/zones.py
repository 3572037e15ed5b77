"""Choose the time zone of a query.

A time in DuckDB has no zone of its own. Its day and hour are those of the connection's one zone,
which therefore has to be that of the columns whose days and hours a query may ask for.
"""

import re
from collections.abc import Sequence
from typing import Any

from nbtools.builtin.queries.spelling import pattern, quoted
from nbtools.errors import ToolError

_HOUR = 3600


def name_of(zone: Any) -> str:
    """The name of a zone of zoneinfo, pytz, dateutil or datetime, as DuckDB knows it if it can."""
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    if name:
        return str(name)
    offset = zone.utcoffset(None)
    if offset is None:
        return str(getattr(zone, "_filename", zone)).rpartition("zoneinfo/")[2]
    hours, rest = divmod(int(offset.total_seconds()), _HOUR)
    if rest:
        return f"an offset of {offset.total_seconds() / 60:+g} minutes"
    # These names have the opposite of the usual sign.
    return f"Etc/GMT{-hours:+d}" if hours else "UTC"


def choose(query: str, zoned: Sequence[tuple[str, str]], known: set[str]) -> str:
    """`zoned` has each column's name and zone, and `known` those zones that DuckDB knows."""
    bare = [(name, zone) for name, zone in zoned if _is_used_bare(name, query)]
    zones = {zone for _, zone in bare}
    if len(zones) > 1 or not zones <= known:
        listed = ", ".join(f"{quoted(name)} has {zone}" for name, zone in bare)
        raise ToolError(
            f"A query has one named time zone, but {listed}. Follow each use of these columns with "
            f"the zone that you mean, as in {quoted(bare[0][0])} AT TIME ZONE 'UTC'."
        )
    usable = [zone for _, zone in [*bare, *zoned] if zone in known]
    return usable[0] if usable else "UTC"


def _is_used_bare(name: str, query: str) -> bool:
    bare = pattern(name) + r'(?!"?\s*at\s+time\s+zone)'
    return re.search(bare, query, re.IGNORECASE) is not None
