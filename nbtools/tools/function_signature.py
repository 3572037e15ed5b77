"""The signature of a Python function: a schema, and arguments converted to fit.

Each parameter has a validator of its own, instead of being a field of one pydantic model. So a
parameter may have any name, even `model_config` or `_seed`, and tools share the validators of
common types.
"""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

from nbtools.errors import ConfigError
from nbtools.record import Json
from nbtools.tools import annotations, docstrings
from nbtools.tools.binding import Bound, InvalidArgumentsError, Problem
from nbtools.tools.docstrings import Docs
from nbtools.tools.names import Names
from nbtools.tools.parameter import ABSENT, Parameter
from nbtools.tools.portable import portable
from nbtools.tools.schema import object_schema
from nbtools.util.text import one_line

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)

_SIGNATURE_OPTIONS: Json = {}
if sys.version_info >= (3, 14):
    import annotationlib

    # An undefined name in any one annotation would otherwise fail the whole signature.
    _SIGNATURE_OPTIONS["annotation_format"] = annotationlib.Format.FORWARDREF


class FunctionSignature:
    """The parameters of a function, a method, a partial or any other callable."""

    def __init__(self, fn: Callable[..., Any], name: str) -> None:
        sources = _offered_parameters(fn, name)
        docs = docstrings.read(_docstring(fn))
        shared: Json = {}
        parameters = []
        for source in sources:
            try:
                parameters.append(_parameter(fn, source, docs, shared))
            except Exception as error:
                # Evaluating an annotation runs the user's code, which may raise anything.
                raise _unusable_type(name, source.name, error) from None

        self._parameters = {parameter.name: parameter for parameter in parameters}
        self.description = docs.description
        self.schema = portable(_schema(parameters, shared))
        self.untyped = [parameter.name for parameter in parameters if parameter.untyped]
        self.runs_user_code = any(parameter.runs_user_code for parameter in parameters)

    def bind(self, arguments: Json, names: Names) -> Bound:
        """Raises InvalidArgumentsError with every problem, so that one retry can fix them all."""
        problems = [self._unknown(name) for name in arguments if name not in self._parameters]
        bound = Bound({})
        for name, parameter in self._parameters.items():
            value: object = ABSENT
            if name in arguments:
                try:
                    value = parameter.convert(arguments[name], names)
                except InvalidArgumentsError as error:
                    problems += [problem.under(name) for problem in error.problems]
                    continue
            if value is ABSENT and parameter.required:
                problems.append(Problem.missing(name))
            else:
                _add(bound, parameter, value)
        if problems:
            raise InvalidArgumentsError(problems)
        return bound

    def _unknown(self, name: str) -> Problem:
        known = ", ".join(self._parameters) or "none"
        return Problem((name,), f"there is no such parameter (the tool takes: {known})")


def _parameter(fn: Any, source: inspect.Parameter, docs: Docs, shared: Json) -> Parameter:
    """A parameter whose annotation may use names that are imported only for type checkers."""
    namespace = _namespace(fn)
    while True:
        try:
            return Parameter(source, namespace, docs, shared)
        except NameError as error:
            if error.name is None or error.name in namespace:
                raise
            from nbtools.tools import checking_only

            try:
                found = checking_only.find(error, _filename(fn), namespace)
            except checking_only.UnavailableError:
                return Parameter(source.replace(annotation=ABSENT), namespace, docs, shared)
            namespace = namespace | {error.name: found}


def _add(bound: Bound, parameter: Parameter, value: object) -> None:
    """Add one parameter's value to the call, or its default if the value is ABSENT."""
    if value is ABSENT and parameter.field:
        # Left to itself, Python would pass the Field.
        value = parameter.field.get_default(call_default_factory=True)
    effective = parameter.default if value is ABSENT else value
    bound.values[parameter.name] = effective
    if parameter.positional_only:
        # Even a default is passed, to hold the place for the arguments after it.
        bound.args.append(effective)
    elif value is not ABSENT:
        bound.kwargs[parameter.name] = value


def _offered_parameters(fn: Callable[..., Any], name: str) -> list[inspect.Parameter]:
    """The parameters that the model may fill. It neither sees nor overrides a partial's own."""
    try:
        signature = inspect.signature(fn, **_SIGNATURE_OPTIONS)
    except (TypeError, ValueError):
        raise ConfigError(
            f"{name} cannot be a tool: its parameters are unknown. Wrap it in a function."
        ) from None
    fixed: set[str] = set()
    while isinstance(fn, functools.partial):
        fixed.update(fn.keywords)
        fn = fn.func
    return [
        source
        for source in signature.parameters.values()
        if source.kind not in _VARIADIC and source.name not in fixed
    ]


def _inside_partials(fn: Any) -> Any:
    while isinstance(fn, functools.partial):
        fn = fn.func
    return fn


def _original(fn: Any) -> Any:
    """The function as it was defined, inside any partials and decorators."""
    return inspect.unwrap(_inside_partials(fn))


def _docstring(fn: Any) -> Any:
    """A partial has its function's docstring, unless it was given one of its own."""
    if isinstance(fn, functools.partial) and "__doc__" in vars(fn):
        return vars(fn)["__doc__"]
    return inspect.getdoc(_inside_partials(fn))


def _namespace(fn: Any) -> Json:
    """Where the names in a function's annotations are looked up."""
    original = _original(fn)
    return getattr(original, "__globals__", annotations.module_namespace(original))


def _filename(fn: Any) -> str:
    """The file or the cell that defines a function."""
    code = getattr(_original(fn), "__code__", None)
    return str(code.co_filename if code else _namespace(fn).get("__file__", ""))


def _unusable_type(tool: str, parameter: str, error: Exception) -> ConfigError:
    first_line = str(error).partition("\n")[0]
    return ConfigError(
        f"{tool} cannot be a tool: the type of its parameter {parameter} cannot be used "
        f"({one_line(first_line, 200)}). Import or define that type first, or change it."
    )


def _schema(parameters: list[Parameter], shared: Json) -> Json:
    properties = {parameter.name: parameter.schema for parameter in parameters}
    required = [parameter.name for parameter in parameters if parameter.required]
    schema = object_schema(properties, required)
    if shared:
        schema["$defs"] = shared
    return schema
