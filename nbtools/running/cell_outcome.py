"""The result of a tool that is like a cell: its value or its error, and then all its output."""

import dataclasses
from typing import Any

from nbtools.record.call_results import CallResult
from nbtools.results import describe
from nbtools.running import outcome, tracebacks
from nbtools.running.capture import Sink
from nbtools.running.outcome import Outcome
from nbtools.util.text import clip

_HEADING = "\nOutput:\n"
_SILENT = "The code ran, with no output. To see a value, end with it or print it."


def of_value(value: Any, left_open: list[Any], sink: Sink, limit: int) -> Outcome:
    if value is None:
        done = outcome.of_value(None, left_open, sink, limit)
        if not (done.described.text or done.described.images or sink.displays):
            done.described.text = _SILENT
            done.described.summary = "No output"
        return done
    output = outcome.of_output(sink, limit // 2)
    room = limit - len(_headed(output))
    # The output tells of the charts that were shown, so the value's own text must not.
    done = outcome.of_value(value, left_open, sink, room, with_charts=False)
    done.described.text += _headed(output)
    done.output_cut = output.cut
    return done


def failed(error: BaseException, sink: Sink, limit: int) -> CallResult:
    words = clip(tracebacks.of_models_code(error), limit // 2)
    result = dataclasses.replace(outcome.failed(error, sink), content=words, traceback=words)
    return with_prints(result, sink, limit)


def with_prints(result: CallResult, sink: Sink, limit: int) -> CallResult:
    """Displays are left out, since describing them would read objects on the wrong thread."""
    printed = outcome.of_prints(sink, limit - len(result.content) - len(_HEADING))
    if printed.cut:
        result.live.output = [sink.whole_printed()]
    return dataclasses.replace(result, content=result.content + _headed(printed), cut=printed.cut)


def _headed(output: describe.Described) -> str:
    return _HEADING + output.text if output.text else ""
