"""Write what a tool returned, raised, printed and drew into its call."""

import os
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from nbtools.errors import ToolError
from nbtools.record import Call, Image, Json
from nbtools.results import describe, images
from nbtools.results.describe import Described
from nbtools.running.capture import Sink
from nbtools.util.text import clip, count, one_line

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_OTHER_LOOP = ("attached to a different loop", "bound to a different event loop")
_OTHER_THREAD = "objects created in a thread can only be used"


class WorkerError(ToolError):
    """An exception in another process, as text: not every exception survives a pickle."""

    def __init__(self, line: str, frames: list[tuple[str, int, str, str]]) -> None:
        super().__init__(line)
        # A frame without its text looks it up, since a cell's source is known only to the kernel.
        self.frames = [
            traceback.FrameSummary(f, n, name, line=c or None) for f, n, name, c in frames
        ]


@dataclass
class Outcome:
    value: Any = None
    error: BaseException | None = None
    described: Described = field(default_factory=Described)
    rich: Json | None = None
    """The value's own rich form, for the user."""


def of_value(value: Any, left_open: list[Any], sink: Sink) -> Outcome:
    """This reads the user's objects, so it must run where the tool did."""
    try:
        described = Described() if value is None else describe.describe(value)
        shown = [images.figure_of(item) for item in sink.objects]
        for figure in dict.fromkeys([*described.figures, *left_open]):
            if figure not in shown and (figure in described.figures or figure.axes):
                described.images += filter(None, [images.from_figure(figure)])
        if value is None:
            told = [describe.without_addresses(sink.output.rstrip()), *map(_said, sink.objects)]
            described.text = clip("\n".join(filter(None, told)).strip(), describe.LIMIT)
        rich = _rich_form(value) if described.partial and not described.table else None
    except Exception as error:
        text = f"The tool ran, but its {type(value).__name__} cannot be shown: {_line(error)}"
        described, rich = Described(text, one_line(text), partial=True), None
    if rich and not described.images:
        described.images += filter(None, [images.from_display(rich)])
    value = value.value if isinstance(value, describe.Unfinished) else value
    return Outcome(value, None, described, None if described.images else rich)


def write(call: Call, outcome: Outcome, sink: Sink) -> None:
    """Fill in all but the status."""
    write_captured(call, sink)
    described = outcome.described
    if outcome.error is not None:
        call.content = clip(_line(outcome.error), 2000)
        call.summary, call.traceback = one_line(call.content), _trace(outcome.error)
        return
    displayed: list[Image] = [*filter(None, map(images.from_display, call.displays))]
    pictures = displayed + described.images
    call.displays += [{image.mime: image.data} for image in described.images]
    call.displays += filter(None, [outcome.rich])
    call.value, call.table, call.images = (
        outcome.value,
        described.table,
        pictures[: images.MOST_IMAGES],
    )
    text = described.text or ("Figure" if pictures else "None")
    call.summary = described.summary or one_line(text)
    if len(pictures) > len(call.images):
        text += f"\n[{count(len(pictures) - len(call.images), 'more image')} not sent]"
    call.content = text


def write_captured(call: Call, sink: Sink) -> None:
    call.output, call.displays = sink.output, list(sink.displays.values())
    if sink.dropped:
        call.displays.append({"text/plain": f"[{count(sink.dropped, 'display')} not kept]"})


def _said(displayed: object) -> str:
    pictured = displayed is None or images.figure_of(displayed) is not None
    return "" if pictured else describe.describe(displayed, describe.LIMIT // 2).text


def _rich_form(value: Any) -> Json | None:
    forms = {
        "_repr_png_": "image/png",
        "_repr_html_": "text/html",
        "_repr_markdown_": "text/markdown",
    }
    for method, mime in forms.items():
        draw: Callable[[Any], Any] | None = getattr(type(value), method, None)
        if draw and (form := draw(value)):
            form = form[0] if isinstance(form, tuple) else form
            return {mime: form} if len(form) < 1_000_000 else None
    return None


def _line(error: BaseException) -> str:
    if isinstance(error, ToolError):
        return str(error).strip() or "The tool failed."
    return "".join(traceback.format_exception_only(error)).strip()


def _trace(error: BaseException) -> str:
    stack = (
        error.frames
        if isinstance(error, WorkerError)
        else traceback.extract_tb(error.__traceback__)
    )
    frames = [frame for frame in stack if not frame.filename.startswith(_PACKAGE)]
    if len(frames) > 6:  # The user's own code comes first, and the cause last.
        frames = frames[:3] + frames[-3:]
    lines = [
        f"{os.path.basename(f.filename)}, line {f.lineno}, in {f.name}\n    {f.line}".rstrip()
        for f in frames
    ]
    lines.append(line := _line(error))
    if any(words in line for words in _OTHER_LOOP):
        lines.append(
            "This object belongs to the kernel's event loop: use `await chat.ask_async(...)`."
        )
    elif _OTHER_THREAD in line:
        lines.append(
            "Only a plain `def` tool that is not marked parallel runs on the kernel's thread."
        )
    return clip("\n".join(lines), 3000)
