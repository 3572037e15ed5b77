"""Pickle a call for another process.

Functions go by value. By reference, a forked worker would run a function as it was before the
user's last edit, and any other worker would not find it.
"""

import io
import marshal
import operator
import pickle
import random
from collections.abc import Callable, Iterator
from types import BuiltinMethodType, CodeType, FunctionType, MethodType
from typing import Any

import cloudpickle  # type: ignore[import-untyped]

from nbtools.errors import ToolError
from nbtools.running import portable
from nbtools.tools.tool import Tool
from nbtools.util import reading
from nbtools.util.imports import is_instance

cloudpickle.register_pickle_by_value(portable)
cloudpickle.register_pickle_by_value(reading)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Keeps a list of the functions that it sends by value."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.functions: list[FunctionType] = []

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, Tool):
            # The name of a decorated function holds a Tool, and with it the executor itself.
            return operator.getitem, ([value.fn], 0)
        if isinstance(value, CodeType):
            # cloudpickle drops a function's file name, by which a traceback finds the cell.
            return marshal.loads, (marshal.dumps(value),)
        reduced = super().reducer_override(value)
        if isinstance(value, FunctionType) and reduced is not NotImplemented:
            self.functions.append(value)
        return reduced


class _Later:
    """Pickles as a list that is read only when its turn comes, and so may grow until then."""

    def __init__(self, items: list[Any]) -> None:
        self._items = items

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (tuple(self._items),)


class ByValue:
    """Gets a function past an executor's plain pickle: it arrives as the function itself."""

    def __init__(self, function: Callable[..., Any]) -> None:
        buffer = io.BytesIO()
        _Pickler(buffer).dump(function)
        self._pickled = buffer.getvalue()

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self._pickled,)


def pack(work: Callable[[], Any]) -> bytes:
    """The bytes that `portable.run` takes. Raises ToolError if the call cannot go."""
    buffer = io.BytesIO()
    pickler = _Pickler(buffer)
    try:
        pickler.dump((work, _Later(pickler.functions)))
    except Exception as error:
        raise ToolError(
            f"The call cannot be sent to another process ({error}). "
            "Open files, locks and connections inside the function."
        ) from None
    _refuse_shared_sequences(pickler.functions)
    return buffer.getvalue()


def _refuse_shared_sequences(functions: list[FunctionType]) -> None:
    """Each call would get a copy of a generator, and so draw the same values as every other."""
    for function in functions:
        for name, value in portable.named_values(function).items():
            if any(map(_is_sequence, portable.contents(value))):
                raise ToolError(
                    f"The call was not run: each call in another process would get a copy of "
                    f"{name}, and draw the same values from it. Make it inside the function."
                )


def _is_sequence(value: object) -> bool:
    """Whether it is a random generator or an iterator, or a method of one."""
    if isinstance(value, MethodType | BuiltinMethodType):
        value = value.__self__
    if isinstance(value, random.Random | Iterator):
        return not isinstance(value, io.IOBase)
    return is_instance(value, "numpy.random", "Generator", "RandomState", "BitGenerator")
