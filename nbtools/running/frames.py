"""Copies of the frames in which a tool failed, for a debugger to open later.

The frames themselves cannot be kept. Each holds on to all its callers, up to the user's function
that asked, and so to every local of theirs. A connection that the tool left in a transaction would
keep its lock, and a file would be flushed long after later calls had read or rewritten it.

So a copy has the frame's file, line, globals and very locals, but no caller. A local that holds a
file or a connection is let go, as it would be in a plain loop, and is in the copy only if it
lives on without it.
"""

import contextlib
import gc
import inspect
import sysconfig
import traceback
import weakref
from collections.abc import Generator, Iterable
from concurrent.futures import Future
from types import CodeType, FrameType, FunctionType, TracebackType
from typing import Any

from nbtools.running import tracebacks
from nbtools.running.resources import Search

_FRAMES_AT_EACH_END = 20


class Released:
    """Stands in for a local that was let go."""

    def __init__(self, value: object) -> None:
        self._kind = type(value).__name__
        self._reference: weakref.ref[object] | None = None
        with contextlib.suppress(TypeError):
            self._reference = weakref.ref(value)

    def survivor(self) -> object:
        """The object if something else still holds it, or else this stand-in."""
        value = self._reference() if self._reference else None
        return self if value is None else value

    def __repr__(self) -> str:
        return f"<{self._kind}, not kept: it could hold a file or a database open>"


class _Copy:
    """What is kept of one frame."""

    def __init__(self, frame: FrameType, line: int, search: Search) -> None:
        self.code = frame.f_code
        self.line = line
        self.globals = frame.f_globals
        if self.code.co_filename.startswith(tracebacks.MODELS_FILE):
            # The next run of a model's code rearranges this dict.
            self.globals = dict(self.globals)
        self.locals: dict[str, object] = {}
        if self.code.co_flags & inspect.CO_OPTIMIZED:
            for name, value in frame.f_locals.items():
                if name.isidentifier():
                    self.locals[name] = Released(value) if search.finds_one_in(value) else value

    def paused(self) -> Any:
        """A generator that waits at this line with these locals. Its frame has no caller."""
        count = self.code.co_argcount + self.code.co_kwonlyargcount
        parameters = [name for name in self.code.co_varnames[:count] if name in self.locals]
        values = [
            value.survivor() if type(value) is Released else value for value in self.locals.values()
        ]
        function = FunctionType(self._code_of_generator(parameters), self.globals)
        generator: Generator[None, object, None] = function(*[None] * len(parameters))
        next(generator)
        generator.send(values)
        return generator

    def _code_of_generator(self, parameters: list[str]) -> CodeType:
        lines_down = "\n" * (self.line - self.code.co_firstlineno)
        body = f"[{', '.join(self.locals)}] = yield; yield"
        module = compile(f"def copy({', '.join(parameters)}):{lines_down} {body}", "", "exec")
        code = next(item for item in module.co_consts if isinstance(item, CodeType))
        return code.replace(
            co_filename=self.code.co_filename,
            co_name=self.code.co_name,
            co_qualname=self.code.co_qualname,
            co_firstlineno=self.code.co_firstlineno,
        )


class Frames:
    """The copies for one error, from the tool down to the last line of the user's own code."""

    def __init__(self, error: BaseException, lasting: Iterable[object]) -> None:
        """`lasting` are the objects that outlive the call, such as its arguments."""
        self.last_line = tracebacks.last_line(error)
        stack = _users_part(error)
        modules = {id(frame.f_globals): frame.f_globals for frame, _ in stack}
        in_globals = [value for names in modules.values() for value in list(names.values())]
        search = Search([*lasting, *in_globals])
        self._copies = [_Copy(frame, line, search) for frame, line in stack]
        self._paused: list[Any] = []
        self._had_a_connection = search.found_a_connection
        _take_out_of_futures(error)
        if self._released():
            # Whoever still has the error, such as an asyncio task, must not have the resources.
            error.__traceback__ = error.__context__ = error.__cause__ = None

    def __bool__(self) -> bool:
        return bool(self._copies or self._paused)

    def _released(self) -> list[Released]:
        values = [value for copy in self._copies for value in copy.locals.values()]
        return [value for value in values if type(value) is Released]

    def traceback(self) -> TracebackType | None:
        """Build the frames. Call this once, when the error is no longer being handled."""
        # A connection is often in a cycle of its own, as sqlite3's is. Nor must any other object
        # that only a cycle holds pass for a survivor.
        if self._had_a_connection or any(each.survivor() is not each for each in self._released()):
            gc.collect()
        self._paused = [copy.paused() for copy in self._copies]
        self._copies = []
        built = None
        for generator in reversed(self._paused):
            frame = generator.gi_frame
            built = TracebackType(built, frame, frame.f_lasti, frame.f_lineno)
        return built

    def clear(self) -> None:
        """Let go of the locals, although a debugger may still hold the frames."""
        for generator in self._paused:
            frame = generator.gi_frame
            generator.close()
            frame.clear()
            # Before Python 3.13, a frame has a dict of its locals that only a reading updates.
            len(frame.f_locals)
        self._paused = []


def _take_out_of_futures(error: BaseException) -> None:
    """The futures that carried the error between threads are locals in its own traceback.

    That cycle would keep the real frames until a later collection, which may close a file of
    theirs without flushing it. A future has no public way to forget its exception.
    """
    # The first frame is still handling the error, and reading its locals would make a new cycle.
    for frame, _ in list(traceback.walk_tb(error.__traceback__))[1:]:
        if not tracebacks.is_plumbing(frame.f_code.co_filename):
            continue
        for value in list(frame.f_locals.values()):
            if type(value) is Future and value._exception is error:
                value._exception = None


def _users_part(error: BaseException) -> list[tuple[FrameType, int]]:
    """A debugger starts in the last frame, so those of libraries are dropped from the end."""
    stack = [
        (frame, line or frame.f_code.co_firstlineno)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not tracebacks.is_plumbing(frame.f_code.co_filename)
    ]
    libraries = ("<frozen ", *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))
    own = [place for place, (frame, _) in enumerate(stack) if not _is_from(libraries, frame)]
    if own:
        stack = stack[: own[-1] + 1]
    if len(stack) > 2 * _FRAMES_AT_EACH_END:
        return stack[:_FRAMES_AT_EACH_END] + stack[-_FRAMES_AT_EACH_END:]
    return stack


def _is_from(libraries: tuple[str, ...], frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    if file.startswith(libraries) or "site-packages" in file:
        return True
    # A compiled extension names source files that are not installed.
    return file.endswith((".pyx", ".pxi"))
