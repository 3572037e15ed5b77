"""A function, with the definition that a model sees and the flags that govern its calls."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, overload

from nbtools.errors import ConfigError
from nbtools.record import Definition, Json
from nbtools.record.turn import Review
from nbtools.settings import Settings
from nbtools.tools.binding import Signature
from nbtools.tools.stand_ins import labelled, legal_name, with_legal_properties
from nbtools.util.text import valid_unicode

if TYPE_CHECKING:
    from concurrent.futures import Executor

Function = Callable[..., Any]

_TIMEOUT_BOUND = 1e9
# A chain of `__wrapped__` can be a loop, so the search along it has an end.
_MOST_WRAPPERS = 100


class Tool:
    """A function that a model may call.

        add = tool(lambda a, b: a + b, name="add")
        add.schema  # what the model sees
        add(1, 2)  # calls the function

    Make one with `tool`, or with `Tool.from_schema` if you already have its definition.
    """

    like_a_cell = False
    """The model gets its output and its traceback too, and not only its value or its error."""
    review: Callable[[Any, Json], Review] | None = None
    """Looks at a call's scope and arguments before approval. A ValueError makes it invalid."""
    inner_tools: Callable[[], Iterable[Tool]] | None = None
    """If all that it does is to ask a chat, this lists that chat's tools."""

    def __init__(self, fn: Function, name: str, signature: Signature) -> None:
        self.fn = fn
        self.name = name
        self.signature = signature

        # With these, `inspect` and `help` treat the tool as its function.
        self.__wrapped__ = fn
        self.__name__ = name
        self.__doc__ = getattr(fn, "__doc__", None)

        self.confirm = False
        self.parallel: bool | None = None
        self.timeout: float | None = None
        self.executor: Executor | None = None
        self.max_result: int | None = None

        self.remote = False
        """The call runs in another program, which never says whether it stopped."""
        self.builtin = ""
        """The name of the ready-made tool that this is, under whatever name it is offered."""
        self.names_results = False
        """Each value that it returns gets a name, and not only one that its text cannot convey."""
        self.remark: Callable[[str, object], str] | None = None
        """Given a mention's name and value, what the model must know to use it with this tool."""
        self.secrets: tuple[str, ...] = ()
        """Values to hide in this tool's results, however short they are."""

        offered_name = legal_name(name)
        description = valid_unicode(signature.description)
        if offered_name != name:
            description = labelled(name, description)
        legal = with_legal_properties(signature.schema)
        self.real_names = legal.real_names
        """The real name of each parameter that is offered under a stand-in."""
        self.definition = Definition(offered_name, description, legal.schema)

    @classmethod
    def from_schema(cls, definition: Mapping[str, Any], fn: Function, **flags: Any) -> Tool:
        """Make a tool of an OpenAI, Anthropic or MCP definition and a function.

            Tool.from_schema(openai_definition, lambda city: f"Sunny in {city}")

        `fn` gets the arguments as keywords, once they fit the schema. `flags` are those of `tool`.
        """
        from nbtools.tools.json_signature import JsonSignature

        if not callable(fn):
            raise ConfigError("The second argument of from_schema must be the function to call.")
        signature = JsonSignature(definition)
        return cls(fn, signature.name, signature).flagged(**flags)

    @property
    def description(self) -> str:
        """What the model is told that the tool does."""
        return self.definition.description

    @property
    def schema(self) -> Json:
        """The JSON Schema of the parameters."""
        return self.definition.parameters

    @property
    def flags(self) -> Json:
        """The current flags, as keywords for `flagged`."""
        return {
            "confirm": self.confirm,
            "parallel": self.parallel,
            "timeout": self.timeout,
            "executor": self.executor,
            "max_result": self.max_result,
        }

    def flagged(
        self,
        *,
        name: str | None = None,
        confirm: bool | None = None,
        parallel: bool | None = None,
        timeout: float | None = None,
        executor: Executor | None = None,
        max_result: int | None = None,
        description: str | None = None,
    ) -> Tool:
        """Make a copy with another name, another description or other flags.

            careful = drop_table.flagged(confirm=True)

        A flag that is left out, or None, stays as it is.
        """
        check_timeout(timeout)
        _check_executor(executor)
        check_max_result(max_result)
        changed = self._copy_named(name)._described_as(description)
        given = {
            "confirm": confirm,
            "parallel": parallel,
            "timeout": timeout,
            "executor": executor,
            "max_result": max_result,
        }
        changed._set_flags(given)
        return changed

    def _set_flags(self, flags: Json) -> None:
        for flag, value in flags.items():
            if value is not None:
                setattr(self, flag, value)

    def _copy_named(self, name: str | None) -> Tool:
        if name is None or name == self.name:
            return copy.copy(self)
        # The definition depends on the name, so it is made afresh.
        return self._pass_on_to(Tool(self.fn, str(name), self.signature))

    def _described_as(self, description: str | None) -> Tool:
        if description is None or description == self.signature.description:
            return self
        if not isinstance(description, str):
            raise ConfigError(f"description must be text, not a {type(description).__name__}.")
        signature = copy.copy(self.signature)
        signature.description = inspect.cleandoc(description)
        return self._pass_on_to(Tool(self.fn, self.name, signature))

    def _pass_on_to(self, successor: Tool) -> Tool:
        """Give a tool that was just made all that governs this one's calls."""
        successor._set_flags(self.flags)
        successor.remote = self.remote
        successor.builtin = self.builtin
        successor.names_results = self.names_results
        successor.remark = self.remark
        successor.like_a_cell = self.like_a_cell
        successor.review = self.review
        successor.inner_tools = self.inner_tools
        successor.secrets = self.secrets
        return successor

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.fn(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Tool:
        """As a decorator on a method, give each instance a tool without `self`."""
        if instance is None or not hasattr(self.fn, "__get__"):
            return self
        method = self.fn.__get__(instance, owner)
        return self._pass_on_to(tool(method, self.name, description=self.signature.description))

    def __repr__(self) -> str:
        parameters = ", ".join(self.signature.schema["properties"])
        return f"<Tool {self.name}({parameters})>"


@overload
def tool(
    fn: Function,
    name: str | None = ...,
    confirm: bool = ...,
    parallel: bool | None = ...,
    timeout: float | None = ...,
    executor: Executor | None = ...,
    *,
    max_result: int | None = ...,
    description: str | None = ...,
) -> Tool: ...
@overload
def tool(
    *,
    name: str | None = ...,
    confirm: bool = ...,
    parallel: bool | None = ...,
    timeout: float | None = ...,
    executor: Executor | None = ...,
    max_result: int | None = ...,
    description: str | None = ...,
) -> Callable[[Function], Tool]: ...
def tool(
    fn: Function | None = None,
    name: str | None = None,
    confirm: bool = False,
    parallel: bool | None = None,
    timeout: float | None = None,
    executor: Executor | None = None,
    *,
    max_result: int | None = None,
    description: str | None = None,
) -> Tool | Callable[[Function], Tool]:
    """Make a tool of a function.

        @tool(confirm=True, timeout=30)
        def drop_table(table: str): ...

    `confirm` asks before each call. `parallel` overrules nbtools' own judgement of whether calls
    may overlap. `executor` runs the calls somewhere else. `max_result` is how many characters the
    model gets of a result. `description` stands in for the docstring, apart from its parameters.
    """
    flags: Json = {"parallel": parallel, "timeout": timeout, "executor": executor}
    flags |= {"max_result": max_result, "description": description}
    if fn is None:
        return functools.partial(tool, name=name, confirm=confirm, **flags)
    if not isinstance(fn, Tool):
        fn = _from_function(fn, name)
        name = fn.name
    # False is only this function's default, so it must not cancel an approval that `fn` has.
    if confirm:
        flags["confirm"] = True
    return fn.flagged(name=name, **flags)


def _from_function(fn: Function, name: str | None) -> Tool:
    from nbtools.tools.function_signature import FunctionSignature

    _require_a_function(fn)
    name = name or _name_of(fn)
    made = Tool(fn, name, FunctionSignature(fn, name))
    inner = _wrapped_tool(fn)
    if inner is None:
        return made
    # A decorator or a partial around a tool must not cost it its approval, nor its other flags.
    flags = inner.flags
    if inner.parallel is not False:
        # That the inner tool may overlap says nothing about the code around it.
        flags["parallel"] = None
    # The wrapper's results may well hold the inner tool's.
    made.secrets = inner.secrets
    return made.flagged(**flags)


def _require_a_function(fn: Any) -> None:
    if isinstance(fn, type):
        raise ConfigError(
            f"{fn.__name__} is a class. To offer its methods, pass an instance: {fn.__name__}(...)."
        )
    if not callable(fn):
        raise ConfigError(f"A tool must be a function, not a {type(fn).__name__}.")
    hidden = _hidden_by_a_decorator(fn)
    if hidden is not None:
        raise ConfigError(
            f"{hidden} cannot be a tool: its decorator hides its parameters and its docstring. "
            f"Put @functools.wraps on the decorator's {fn.__name__}."
        )


def _hidden_by_a_decorator(fn: object) -> str | None:
    """The name of the function that `fn` encloses, if `fn` passes on whatever it is given."""
    if not inspect.isfunction(fn) or hasattr(fn, "__wrapped__") or hasattr(fn, "__signature__"):
        return None
    code = fn.__code__
    takes_anything = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    if not takes_anything or code.co_argcount or code.co_kwonlyargcount:
        return None
    for cell in fn.__closure__ or ():
        with contextlib.suppress(ValueError):  # The cell may still be empty.
            if inspect.isroutine(cell.cell_contents) or isinstance(cell.cell_contents, Tool):
                return str(cell.cell_contents.__name__)
    return None


def _wrapped_tool(fn: Any) -> Tool | None:
    """The tool inside any number of decorators and partials, if there is one."""
    for _ in range(_MOST_WRAPPERS):
        fn = fn.func if isinstance(fn, functools.partial) else getattr(fn, "__wrapped__", None)
        if fn is None or isinstance(fn, Tool):
            return fn
    return None


def _name_of(fn: Any) -> str:
    """A function's name. A partial has its function's, and a callable object has its class's."""
    while isinstance(fn, functools.partial) and not hasattr(fn, "__name__"):
        fn = fn.func
    name = str(getattr(fn, "__name__", type(fn).__name__))
    if name == "<lambda>":
        raise ConfigError('A lambda needs a name to be a tool: tool(fn, name="...").')
    return name


def answer_tool(schema: Any) -> Tool:
    """The tool through which a model hands over structured output."""
    from nbtools.tools.type_signature import TypeSignature

    signature = TypeSignature(schema)
    signature.description = f"Give the final answer. {signature.description}".strip()
    # The name of the user's class tells the model something, but `int` or `list` would not.
    is_own_class = isinstance(schema, type) and schema.__module__ != "builtins"
    name = schema.__name__ if is_own_class else "answer"
    return Tool(lambda value: value, name, signature)


def reader_among(tools: Iterable[Tool]) -> str:
    """The name under which the ready-made `read` is offered, or nothing."""
    return next((each.definition.name for each in tools if each.builtin == "read"), "")


def check_timeout(seconds: object) -> None:
    """Raises ConfigError unless this is None or a time that can be waited for."""
    if seconds is None:
        return
    if not (isinstance(seconds, int | float) and 0 < seconds < _TIMEOUT_BOUND):
        raise ConfigError(f"The timeout must be a positive number of seconds, not {seconds!r}.")


def check_max_result(characters: int | None) -> None:
    """Raises ConfigError for a value that a chat's own setting could not have."""
    if characters is not None:
        Settings(max_result=characters)


def _check_executor(executor: object) -> None:
    if executor is None:
        return
    # Dask's client has `submit` and `shutdown` too, but its futures are of another kind.
    is_dask_client = hasattr(executor, "get_executor")
    if is_dask_client or not hasattr(executor, "shutdown"):
        raise ConfigError(
            "executor must be a concurrent.futures.Executor; for Dask, client.get_executor()."
        )
