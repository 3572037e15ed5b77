"""Questions about a type annotation that the `typing` module can answer alone."""

import functools
import operator
import sys
import types
import typing
from collections.abc import Iterable
from typing import Annotated, Any, get_args, get_origin

UNIONS = (typing.Union, types.UnionType)
"""The origins of `Union[a, b]` and of `a | b`."""


def module_namespace(definition: object) -> dict[str, Any]:
    """The globals of the module that defined a class or a function."""
    name = getattr(definition, "__module__", "")
    # Code that `exec` ran may have no module. `types` then stands in, as a harmless one.
    return vars(sys.modules.get(name, types))


def evaluated(annotation: Any, namespace: dict[str, Any]) -> Any:
    """The annotation with objects in place of its strings. Raises NameError for an unknown one."""
    if isinstance(annotation, type):
        return annotation
    # Given the whole function, `get_type_hints` would also fail on annotations that do not matter.
    holder = types.SimpleNamespace(__annotations__={"it": annotation})
    return typing.get_type_hints(holder, namespace, {}, include_extras=True)["it"]


def metadata(annotation: Any) -> tuple[Any, ...]:
    """All that follows the type in `Annotated[type, ...]`. Other annotations have none."""
    if get_origin(annotation) is not Annotated:
        return ()
    return get_args(annotation)[1:]


def note(annotation: Any) -> str:
    """The plain description in an annotation such as `Annotated[int, "In pixels."]`."""
    return " ".join(item for item in metadata(annotation) if isinstance(item, str))


def union_of(members: Iterable[Any]) -> Any:
    return functools.reduce(operator.or_, members)


def fits(value: object, kinds: Iterable[Any]) -> bool:
    """Whether the value may be an instance of one of the kinds."""
    try:
        return any(isinstance(value, kind) for kind in kinds)
    except TypeError:
        # A Protocol cannot be checked, so the value gets the benefit of the doubt.
        return True
