"""The functions that an object or a module offers when it is added as a set of tools."""

import inspect
from types import ModuleType

from nbtools.errors import ConfigError
from nbtools.tools.tool import Tool

# What a class inherits from these is machinery, such as `model_dump`, and not its own interface.
_FRAMEWORKS = ("builtins", "abc", "collections", "enum", "typing", "pydantic")
# A value of these is data. Its hundreds of methods include `eval` and `to_csv`.
_DATA_LIBRARIES = ("pandas", "polars", "numpy", "pathlib", "datetime", "decimal")


def public_functions(holder: object, label: str) -> list[str]:
    """The names of its public functions or methods. Raises ConfigError if it has none."""
    if type(holder).__module__ == "nbtools.chat":
        raise ConfigError(
            f'{label} is a Chat. To offer it as a tool: chat.as_tool("name", "What it is for.").'
        )
    if isinstance(holder, ModuleType):
        names = _of_module(holder)
    elif _package_of(type(holder)) in _DATA_LIBRARIES:
        names = []
    else:
        names = _of_instance(holder)
    if not names:
        raise ConfigError(
            f"{label} is a {type(holder).__name__}, not a function or an object with public "
            "methods of its own. To show the model a value, mention it in the question."
        )
    return names


def _of_module(module: ModuleType) -> list[str]:
    """Those in `__all__`, or else those that it defines rather than imports."""
    exported = getattr(module, "__all__", None)
    if exported is not None:
        return [name for name in exported if _is_function(getattr(module, name, None))]
    names = []
    for name, value in vars(module).items():
        if not name.startswith("_") and _is_function(value) and _is_defined_in(value, module):
            names.append(name)
    return names


def _is_defined_in(function: object, module: ModuleType) -> bool:
    original = function.fn if isinstance(function, Tool) else function
    home = getattr(original, "__module__", None) or ""
    return home == module.__name__ or home.startswith(f"{module.__name__}.")


def _of_instance(instance: object) -> list[str]:
    classes = [kind for kind in type(instance).__mro__ if _package_of(kind) not in _FRAMEWORKS]
    declared = dict.fromkeys(name for kind in classes for name in vars(kind))
    names = []
    for name in declared:
        # A property is not read, since that could do anything.
        if not name.startswith("_") and _is_method(inspect.getattr_static(instance, name)):
            names.append(name)
    return names


def _is_method(member: object) -> bool:
    return isinstance(member, classmethod) or _is_function(member)


def _is_function(value: object) -> bool:
    """A function, also behind a decorator that made an object of it, but no class."""
    if not callable(value) or isinstance(value, type):
        return False
    return inspect.isroutine(value) or hasattr(value, "__wrapped__")


def _package_of(kind: type) -> str:
    return kind.__module__.partition(".")[0]
