"""What a tool returned, raised, printed and drew, as the result of its call."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

from nbtools.record import Image, Json
from nbtools.record.call_results import CallResult
from nbtools.record.turn import LiveCall
from nbtools.results import describe, images
from nbtools.results.describe import Described
from nbtools.results.rich import is_chart
from nbtools.running import tracebacks
from nbtools.running.capture import MOST_DISPLAYS, Sink
from nbtools.util.text import clip, count, one_line

_ERROR_CHARACTERS = 2000
_RICH_CHARACTERS = 1_000_000
_LEAST_DISPLAY = 500
_ROOM_FOR_A_NOTE = 40
_CUT_NOTE = " characters cut …]\n"
_RICH_FORMS = {
    "_repr_png_": "image/png",
    "_repr_html_": "text/html",
    "_repr_markdown_": "text/markdown",
}


@dataclass
class Outcome:
    """A tool's value, with what the model and the user will see of it."""

    value: Any
    described: Described = field(default_factory=Described)
    rich: Json | None = None
    """The value's own rich form, for the user."""
    output_cut: bool = False
    """The model is given what the tool printed and displayed, but not all of it."""


class Canvas:
    """Where a chart that was returned is drawn. A front end that can draw takes over `show`."""

    def show(self, chart: Any) -> None:
        """With no front end, there is nowhere to draw."""


canvas = Canvas()


def of_value(
    value: Any,
    left_open: list[Any],
    sink: Sink,
    limit: int = describe.LIMIT,
    with_charts: bool = True,
) -> Outcome:
    """Describe a value. This reads the user's objects, so it must run where the tool did."""
    whole = value.value if isinstance(value, describe.Unfinished) else value
    try:
        if value is None:
            described = of_output(sink, limit)
        else:
            described = _of_something(value, sink, limit, with_charts)
        _draw_figures(described, left_open, sink)
        rich = None
        if described.partial and not described.table and not described.charts:
            rich = _rich_form(value)
    except Exception as error:
        kind = type(value).__name__
        text = f"The tool ran, but its {kind} cannot be shown: {tracebacks.last_line(error)}"
        return Outcome(whole, Described(clip(text, limit), one_line(text), partial=True))
    if rich and not described.images:
        described.images += _pictures_in([rich])
    if described.images:
        rich = None
    return Outcome(whole, described, rich, output_cut=value is None and described.cut)


def succeeded(outcome: Outcome, sink: Sink) -> CallResult:
    described = outcome.described
    displays = list(sink.displays.values())
    pictures = _pictures_in(displays) + described.images
    displays += [{image.mime: image.data} for image in described.images if not image.name]
    if outcome.rich:
        displays.append(outcome.rich)

    text = described.text
    if not text:
        text = "Figure" if pictures else "None"
    summary = described.summary or one_line(text)
    unsent = len(pictures) - images.MOST_IMAGES
    if unsent > 0:
        text += f"\n[{count(unsent, 'more image')} not sent]"
    live = LiveCall(outcome.value, displays, described.table, dropped=sink.dropped)
    if outcome.output_cut:
        live.output = _whole_output(sink)
    return CallResult(
        "ok",
        text,
        summary,
        output=str(sink.printed),
        images=pictures[: images.MOST_IMAGES],
        documents=described.documents,
        cut=described.cut or outcome.output_cut,
        live=live,
    )


def failed(error: BaseException, sink: Sink) -> CallResult:
    content = clip(tracebacks.last_line(error), _ERROR_CHARACTERS)
    result = CallResult("error", content, one_line(content), traceback=tracebacks.short(error))
    return with_captured(result, sink)


def with_captured(result: CallResult, sink: Sink) -> CallResult:
    """The same result, with what the tool had printed and displayed."""
    live = LiveCall(displays=list(sink.displays.values()), dropped=sink.dropped)
    return dataclasses.replace(result, output=str(sink.printed), live=live)


def _of_something(value: Any, sink: Sink, limit: int, with_charts: bool) -> Described:
    """A value, and after it the charts that the tool showed, which have no picture to send."""
    shown = list(filter(is_chart, sink.objects))
    others = [chart for chart in shown if with_charts and chart is not value]
    described = describe.describe(value, limit * 2 // 3 if others else limit)
    for chart in described.charts[:MOST_DISPLAYS]:
        if not _is_among(chart, shown):
            canvas.show(chart)
    others = [chart for chart in others if not _is_among(chart, described.charts)]
    _append(described, others, limit)
    return described


def _is_among(value: object, values: list[Any]) -> bool:
    """By identity, since comparing two charts reads all of their data."""
    return any(value is other for other in values)


def of_output(sink: Sink, limit: int) -> Described:
    """A tool that returns None speaks through what it printed and displayed."""
    shown = _displayed_objects(sink)
    described = of_prints(sink, limit // 2 if shown else limit)
    _append(described, shown, limit)
    return described


def of_prints(sink: Sink, room: int) -> Described:
    printed = str(sink.printed).rstrip("\n")
    # The sink keeps only the ends of a flood, with the same note between them that `clip` writes.
    cut = len(printed) > room or _CUT_NOTE in printed
    return Described(clip(printed, room) if printed.strip() else "", cut=cut)


def _displayed_objects(sink: Sink) -> list[object]:
    return [item for item in sink.objects if item is not None and images.figure_of(item) is None]


def _whole_output(sink: Sink) -> list[object]:
    printed = sink.whole_printed()
    shown = _displayed_objects(sink)
    return [printed, *shown] if printed else shown


def _append(described: Described, shown: list[Any], limit: int) -> None:
    """Add the text of each displayed object, in an equal share of the room that is left."""
    texts = [described.text] if described.text else []
    room = limit - len(described.text) - _ROOM_FOR_A_NOTE
    for number, item in enumerate(shown):
        items_left = len(shown) - number
        part = describe.describe(item, max(room // items_left - 1, _LEAST_DISPLAY))
        room -= len(part.text) + 1
        if room < 0:
            texts.append(f"[… {count(items_left, 'display')} not shown]")
            described.cut = True
            break
        texts.append(part.text)
        described.cut |= part.cut
    described.text = "\n".join(texts)


def _draw_figures(described: Described, left_open: list[Any], sink: Sink) -> None:
    """Add a picture of each figure that was returned or left open, unless it was displayed."""
    displayed = [images.figure_of(shown) for shown in sink.objects]
    drawn_on = [figure for figure in left_open if figure.axes]
    for figure in dict.fromkeys([*described.figures, *drawn_on]):
        if figure in displayed:
            continue
        image = images.from_figure(figure)
        if image:
            described.images.append(image)


def _rich_form(value: Any) -> Json | None:
    for method, mime in _RICH_FORMS.items():
        draw = getattr(type(value), method, None)
        form = draw(value) if draw else None
        if not form:
            continue
        if isinstance(form, tuple):
            form = form[0]  # The rest is metadata.
        return {mime: form} if len(form) < _RICH_CHARACTERS else None
    return None


def _pictures_in(displays: list[Json]) -> list[Image]:
    return list(filter(None, map(images.from_display, displays)))
