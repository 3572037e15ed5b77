"""A list that refuses edits, for the fields of a record."""

from collections.abc import Iterable
from dataclasses import FrozenInstanceError
from typing import Any, NoReturn, TypeVar, get_args

T = TypeVar("T")


class FrozenList(list[T]):
    """Reads and compares like a list, and refuses every change.

    Requests are encoded from a record once, so an edit could never reach the model.
    """

    __slots__ = ()

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise FrozenInstanceError("A turn is a record of what happened, and cannot be edited.")

    append = extend = insert = pop = remove = clear = reverse = sort = _refuse
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse

    def plus(self, items: Iterable[T]) -> "FrozenList[T]":
        """A longer copy. A reader on another thread keeps the list that it has."""
        return FrozenList([*self, *items])

    def grow(self, item: T) -> None:
        """For the recorder alone, where a copy for each of very many items would be too slow."""
        list.append(self, item)

    def __reduce__(self) -> tuple[Any, ...]:
        # Left to itself, pickle would fill the copy with `extend`.
        return FrozenList, (list(self),)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        """Lets pydantic load a saved list as a frozen one."""
        from pydantic_core import core_schema

        items = handler.generate_schema(get_args(source)[0])
        return core_schema.no_info_after_validator_function(cls, core_schema.list_schema(items))
