"""A tool's exception as words: one line for the model, and a short traceback for the user."""

import os
import traceback
from collections.abc import Sequence

from nbtools.errors import ToolError
from nbtools.util.text import clip, one_line

MODELS_FILE = "<python "
"""How the file name of code that a model wrote begins."""

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_FUTURES = os.path.join("concurrent", "futures", "_base.py")
_TRACEBACK_CHARACTERS = 3000
_FRAMES_AT_EACH_END = 3

_USE_THE_KERNELS_LOOP = (
    "This object belongs to the kernel's event loop: use `await chat.ask_async(...)`. "
    "The magics' chat is `nbtools.current_chat()`."
)
_HINTS = {
    "attached to a different loop": _USE_THE_KERNELS_LOOP,
    "bound to a different event loop": _USE_THE_KERNELS_LOOP,
    "objects created in a thread can only be used": (
        "Only a plain `def` tool that is not marked parallel runs on the kernel's thread."
    ),
}


class WorkerError(ToolError):
    """An exception in another process, as text, since not every exception survives a pickle."""

    def __init__(self, line: str, frames: Sequence[tuple[str, int, str, str]]) -> None:
        super().__init__(line)
        # A frame without its text looks it up, since a cell's source is known only to the kernel.
        self.frames = [
            traceback.FrameSummary(file, number, name, line=text or None)
            for file, number, name, text in frames
        ]


def last_line(error: BaseException) -> str:
    if isinstance(error, ToolError):
        return str(error).strip() or "The tool failed."
    return "".join(traceback.format_exception_only(error)).strip()


def short(error: BaseException) -> str:
    lines = []
    for frame in _frames(error):
        where = f"{os.path.basename(frame.filename)}, line {frame.lineno}, in {frame.name}"
        lines.append(f"{where}\n    {frame.line}".rstrip())
    return _with_error(lines, error)


def of_models_code(error: BaseException) -> str:
    """A traceback of the lines that the model wrote, and none of the libraries' below them."""
    stack = traceback.extract_tb(error.__traceback__)
    lines = []
    for frame in _ends([frame for frame in stack if frame.filename.startswith(MODELS_FILE)]):
        where = f"line {frame.lineno}"
        if frame.name != "<module>":
            where += f", in {frame.name}"
        lines.append(f"{where}\n    {one_line(frame.line or '', 300)}")
    return _with_error(lines, error)


def _with_error(frames: list[str], error: BaseException) -> str:
    line = last_line(error)
    lines = [*frames, line]
    for symptom, hint in _HINTS.items():
        if symptom in line:
            lines.append(hint)
    return clip("\n".join(lines), _TRACEBACK_CHARACTERS)


def _frames(error: BaseException) -> list[traceback.FrameSummary]:
    """The user's own code comes first and the cause last, so a long stack keeps its ends."""
    if isinstance(error, WorkerError):
        stack = error.frames
    else:
        stack = traceback.extract_tb(error.__traceback__)
    return _ends([frame for frame in stack if not is_plumbing(frame.filename)])


def _ends(frames: list[traceback.FrameSummary]) -> list[traceback.FrameSummary]:
    if len(frames) <= 2 * _FRAMES_AT_EACH_END:
        return frames
    return frames[:_FRAMES_AT_EACH_END] + frames[-_FRAMES_AT_EACH_END:]


def is_plumbing(file: str) -> bool:
    """An exception passes through nbtools, and through a future at each change of thread."""
    return file.startswith(_PACKAGE) or file.endswith(_FUTURES)
