"""A Plotly or Altair chart as its kind, its labels and its data.

Only a browser can draw these, so there is no picture to send. A chart is taken apart into a few
labels and a list of parts, each of which is described like any other table or value.
"""

import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nbtools.results import arrays, describe
from nbtools.results.described import Caption
from nbtools.results.frames import Column, Frame
from nbtools.results.profiles import Profile
from nbtools.util.imports import is_instance
from nbtools.util.text import count

# The properties of a Plotly trace that hold what it plots.
_PLOTTED = (
    "x", "y", "z", "labels", "parents", "ids", "values", "value", "open", "high", "low", "close",
    "r", "theta", "a", "b", "c", "lat", "lon", "locations", "base", "measure", "text", "hovertext",
    "q1", "median", "q3", "marker.size", "marker.color", "error_x.array", "error_y.array",
    "node.label", "link.source", "link.target", "link.value", "header.values", "cells.values",
)  # fmt: skip
_TRACE_LABELS = ("name", "mode", "orientation", "histfunc", "histnorm", "title.text")

# The parts of a Vega-Lite specification that hold data or say only how it looks.
_UNSAID = ("$schema", "config", "datasets", "data", "params", "usermeta", "width", "height")
_ALTAIR_CHILDREN = ("layer", "hconcat", "vconcat", "concat", "spec")

_LEAST_PART = 400
_ROOM_FOR_A_NOTE = 50


@dataclass
class Chart:
    """A chart's labels, and each part of its data with the words that introduce it."""

    summary: str
    labels: dict[str, Any]
    parts: list[tuple[str, Any]]


def caption(value: Any, limit: int) -> Caption:
    is_plotly = is_instance(value, "plotly.basedatatypes", "BaseFigure")
    chart = _plotly(value) if is_plotly else _altair(value)
    labels = describe.describe(chart.labels, max(limit // 2, _LEAST_PART))
    heading = f"{chart.summary}: {labels.text}" if chart.labels else chart.summary
    lines, cut = _written(chart.parts, limit - len(heading) - _ROOM_FOR_A_NOTE)
    return Caption("\n".join([heading, *lines]), chart.summary, cut or labels.cut)


def _written(parts: list[tuple[str, Any]], room: int) -> tuple[list[str], bool]:
    """A text for each part that fits, in an equal share of the room, and whether any was cut."""
    lines: list[str] = []
    cut = False
    for heading, data in parts:
        parts_left = len(parts) - len(lines)
        share = max(room // parts_left - len(heading) - 3, _LEAST_PART)
        described = describe.describe(data, share)
        line = f"{heading}: {described.text}"
        room -= len(line) + 1
        if room < 0:
            return [*lines, f"[… {count(parts_left, 'more part')} of its data not shown]"], True
        lines.append(line)
        cut |= described.cut
    return lines, cut


# Plotly


def _plotly(figure: Any) -> Chart:
    kinds = ", ".join(dict.fromkeys(trace.type for trace in figure.data)) or "empty"
    parts = []
    for number, trace in enumerate(figure.data, start=1):
        parts += _trace_parts(trace, f"Trace {number}, {trace.type}")
    labels = dict(_layout_labels(figure.layout.to_plotly_json()))
    if figure.frames:
        labels["animation frames, of which only the first is given"] = len(figure.frames)
    return Chart(f"Plotly chart ({kinds})", labels, parts)


def _layout_labels(layout: dict[str, Any], path: str = "") -> Iterator[tuple[str, Any]]:
    """Each title, by where it is, and the few settings that change how the data reads."""
    for key, item in layout.items():
        if key == "title" and item.get("text"):
            yield f"{path}title", item["text"]
        elif key == "annotations":
            yield f"{path}annotations", [note.get("text") for note in item]
        elif key in ("barmode", "barnorm", "type"):
            yield f"{path}{key}", item
        elif isinstance(item, dict) and key != "template":
            yield from _layout_labels(item, f"{path}{key} ")


def _trace_parts(trace: Any, heading: str) -> list[tuple[str, Any]]:
    """A trace's lists of one length make a table. Anything else is a part of its own."""
    labels = {key: _property(trace, key) for key in _TRACE_LABELS if _property(trace, key)}
    for axis in ("xaxis", "yaxis"):
        if _property(trace, axis) not in (None, "x", "y"):
            labels[axis] = trace[axis]
    if labels:
        heading += f" {json.dumps(labels, ensure_ascii=False)}"
    by_length: dict[int, list[Column]] = {}
    others = []
    for name, values in _plotted(trace):
        if _is_flat(values):
            by_length.setdefault(len(values), []).append(_Points(name, values))
        else:
            others.append((f"{heading}, {name}", values))
    frames = [_frame(columns, rows) for rows, columns in by_length.items()]
    return [*((heading, frame) for frame in frames), *others] or [(heading, None)]


def _plotted(trace: Any) -> Iterator[tuple[str, Any]]:
    for name in _PLOTTED:
        values = _property(trace, name)
        # A single colour or size is only a style.
        if _is_list(values) or (name == "value" and values is not None):
            yield name, values
    if "dimensions" in trace:
        for dimension in trace.dimensions:
            yield dimension.label or "dimension", dimension.values


def _property(trace: Any, name: str) -> Any:
    """Each kind of trace has properties of its own, and a trace has no `get`."""
    if name not in trace:
        return None
    return trace[name]


def _is_list(values: Any) -> bool:
    return isinstance(values, list | tuple) or is_instance(values, "numpy", "ndarray")


def _is_flat(values: Any) -> bool:
    return _is_list(values) and len(values) > 0 and not _is_list(values[0])


def _frame(columns: list[Column], rows: int) -> Frame:
    return Frame("Data", rows, len(columns), columns.__getitem__)


class _Points(Column):
    """One coordinate of a trace, which Plotly keeps as a tuple or an array."""

    def __init__(self, name: str, values: Any) -> None:
        self.name = name
        self.dtype = str(getattr(values, "dtype", "object"))
        self.is_numeric = hasattr(values, "dtype") and arrays.has_range(values)
        self._values = values

    def values(self, rows: slice) -> list[Any]:
        return list(self._values[rows])

    def profile(self, sample: list[int] | None) -> Profile:
        values = self._values
        if self.is_numeric:
            profile = arrays.profile(values if sample is None else values[sample])
        else:
            profile = _profile_of(values if sample is None else [values[at] for at in sample])
        profile.sampled = sample is not None
        return profile


def _profile_of(values: Any) -> Profile:
    if hasattr(values, "tolist"):
        values = values.tolist()
    present = [value for value in values if not _is_gap(value)]
    profile = Profile(len(values), nulls=len(values) - len(present))
    profile.add_objects(present)
    return profile


def _is_gap(value: Any) -> bool:
    return value is None or (isinstance(value, float) and value != value)


# Altair


def _altair(chart: Any) -> Chart:
    # This raises for a chart that cannot be drawn, such as one of too many rows, and says why.
    specification = chart.to_dict(validate=False, context={"pre_transform": False})
    labels = _without_data(specification)
    marks = [_mark(mark) for mark in _found(labels, "mark")]
    sources = {id(data): data for data in _sources(chart)}
    heading = "Data, before any transform or aggregate"
    parts = [(heading, _plotted_columns(data, labels)) for data in sources.values()]
    return Chart(f"Altair chart ({', '.join(dict.fromkeys(marks))})", labels, parts)


def _plotted_columns(data: Any, specification: dict[str, Any]) -> Any:
    """Only the columns that a chart uses, where that is plain, so that more of their rows fit."""
    is_frame = is_instance(data, "pandas", "DataFrame") or is_instance(data, "polars", "DataFrame")
    is_computed = any(_found(specification, "transform")) or any(_found(specification, "repeat"))
    if not is_frame or is_computed:
        return data
    fields = list(_found(specification, "field"))
    used = [name for name in data.columns if name in fields]
    # A field may be spelled with escapes, and then it matches no column.
    if not used or any(field not in used for field in fields):
        return data
    return data[used]


def _without_data(specification: dict[str, Any]) -> dict[str, Any]:
    kept = {key: item for key, item in specification.items() if key not in _UNSAID}
    # A view's name comes from a counter, and so may differ in another kernel.
    kept.pop("name", None)
    for key in kept.keys() & _ALTAIR_CHILDREN:
        if key == "spec":
            kept[key] = _without_data(kept[key])
        else:
            kept[key] = list(map(_without_data, kept[key]))
    return kept


def _found(specification: Any, key: str) -> Iterator[Any]:
    """Each value of this key, at any depth."""
    if isinstance(specification, dict):
        if key in specification:
            yield specification[key]
        specification = list(specification.values())
    if isinstance(specification, list):
        for item in specification:
            yield from _found(item, key)


def _mark(mark: Any) -> str:
    return str(mark.get("type") if isinstance(mark, dict) else mark)


def _sources(chart: Any) -> Iterator[Any]:
    """The data of a chart and of those inside it, as the user gave it."""
    undefined = sys.modules["altair"].Undefined
    data = chart._get("data")
    if data is not undefined:
        is_schema = is_instance(data, "altair", "SchemaBase")
        yield data.to_dict(validate=False) if is_schema else data
    for key in _ALTAIR_CHILDREN:
        children = chart._get(key)
        if children is undefined:
            continue
        for child in children if isinstance(children, list) else [children]:
            yield from _sources(child)
