"""A function, with the definition that a model sees and the flags that govern its calls."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, overload

from nbtools.errors import ConfigError
from nbtools.record import Definition, Json
from nbtools.tools.binding import Signature
from nbtools.tools.schema import labelled, legal_name, with_legal_properties
from nbtools.util.text import valid_unicode

if TYPE_CHECKING:
    from concurrent.futures import Executor

Function = Callable[..., Any]


class Tool:
    """Tool.from_schema({"name": "add", "input_schema": {...}}, add)

    Usually made by `tool`. Calling a Tool calls its function.
    """

    def __init__(self, fn: Function, name: str, signature: Signature) -> None:
        self.fn = self.__wrapped__ = fn
        self.name = self.__name__ = name
        self.__doc__ = getattr(fn, "__doc__", None)
        self.signature = signature
        self.confirm = False
        self.parallel: bool | None = None
        self.timeout: float | None = None
        self.executor: Executor | None = None
        wire_name, description = legal_name(name), valid_unicode(signature.description)
        parameters, self.real_names = with_legal_properties(signature.schema)
        if wire_name != name:
            description = labelled(name, description)
        self.definition = Definition(wire_name, description, parameters)

    @classmethod
    def from_schema(cls, definition: Mapping[str, Any], fn: Function, **flags: Any) -> Tool:
        """Tool.from_schema(openai_definition, lambda city: f"Sunny in {city}")

        `fn` gets the arguments as keywords, once they fit the schema. `flags` are those of `tool`.
        """
        from nbtools.tools.json_signature import JsonSignature

        if not callable(fn):
            raise ConfigError("The second argument of from_schema must be the function to call.")
        signature = JsonSignature(definition)
        return cls(fn, signature.name, signature).flagged(**flags)

    @property
    def description(self) -> str:
        return self.definition.description

    @property
    def schema(self) -> Json:
        """The JSON Schema of the parameters."""
        return self.definition.parameters

    @property
    def flags(self) -> Json:
        return {
            name: getattr(self, name) for name in ("confirm", "parallel", "timeout", "executor")
        }

    def flagged(
        self,
        *,
        name: str | None = None,
        confirm: bool | None = None,
        parallel: bool | None = None,
        timeout: float | None = None,
        executor: Executor | None = None,
    ) -> Tool:
        """A copy with the given flags changed."""
        check_timeout(timeout)
        if (executor is not None and not hasattr(executor, "shutdown")) or hasattr(
            executor, "get_executor"
        ):
            raise ConfigError(
                "executor must be a concurrent.futures.Executor; for Dask, client.get_executor()."
            )
        given = {"confirm": confirm, "parallel": parallel, "timeout": timeout, "executor": executor}
        changed = (
            copy.copy(self)
            if name in (None, self.name)
            else Tool(self.fn, str(name), self.signature)
        )
        vars(changed).update(self.flags | {k: v for k, v in given.items() if v is not None})
        return changed

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.fn(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Tool:
        """As a decorator on a method, give each instance a tool without `self`."""
        if instance is None or not hasattr(self.fn, "__get__"):
            return self
        return tool(self.fn.__get__(instance, owner), name=self.name).flagged(**self.flags)

    def __repr__(self) -> str:
        return f"<Tool {self.name}({', '.join(self.signature.schema['properties'])})>"


@overload
def tool(
    fn: Function, name: str | None = ..., confirm: bool = ..., parallel: bool | None = ...,
    timeout: float | None = ..., executor: Executor | None = ...,
) -> Tool: ...  # fmt: skip
@overload
def tool(
    *, name: str | None = ..., confirm: bool = ..., parallel: bool | None = ...,
    timeout: float | None = ..., executor: Executor | None = ...,
) -> Callable[[Function], Tool]: ...  # fmt: skip
def tool(
    fn: Function | None = None,
    name: str | None = None,
    confirm: bool = False,
    parallel: bool | None = None,
    timeout: float | None = None,
    executor: Executor | None = None,
) -> Tool | Callable[[Function], Tool]:
    """@tool(confirm=True, timeout=30)
    def drop_table(table: str): ...

    Make a tool of a function. `confirm` asks before each call. `parallel` overrules nbtools' own
    judgement of whether calls may overlap. `executor` runs the calls somewhere else.
    """
    flags: Json = {"parallel": parallel, "timeout": timeout, "executor": executor}
    if fn is None:
        return functools.partial(tool, name=name, confirm=confirm, **flags)
    if not isinstance(fn, Tool):
        from nbtools.tools.signature import FunctionSignature

        if not callable(fn):
            raise ConfigError(f"A tool must be a function, not a {type(fn).__name__}.")
        name = name or _name_of(fn)
        fn = Tool(fn, name, FunctionSignature(fn, name)).flagged(**_wrapped_flags(fn))
    return fn.flagged(name=name, confirm=bool(confirm) or None, **flags)


def check_timeout(seconds: object) -> None:
    if seconds is not None and not (isinstance(seconds, int | float) and 0 < seconds < 1e9):
        raise ConfigError(f"The timeout must be a positive number of seconds, not {seconds!r}.")


def answer_tool(schema: Any) -> Tool:
    """The tool through which a model hands over structured output."""
    from nbtools.tools.signature import TypeSignature

    signature = TypeSignature(schema)
    signature.description = f"Give the final answer. {signature.description}".strip()
    named = isinstance(schema, type) and schema.__module__ != "builtins"
    return Tool(lambda value: value, schema.__name__ if named else "answer", signature)


def _wrapped_flags(fn: Any) -> Json:
    """A decorator or a partial around a Tool must not cost it its approval."""
    for _ in range(100):
        fn = fn.func if isinstance(fn, functools.partial) else getattr(fn, "__wrapped__", None)
        if isinstance(fn, Tool):
            return fn.flags | {"parallel": False if fn.parallel is False else None}
        if fn is None:
            break
    return {}


def _name_of(fn: Any) -> str:
    while isinstance(fn, functools.partial) and not hasattr(fn, "__name__"):
        fn = fn.func
    name = str(getattr(fn, "__name__", type(fn).__name__))
    if name == "<lambda>":
        raise ConfigError('A lambda needs a name to be a tool: tool(fn, name="...").')
    return name
