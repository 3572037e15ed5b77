"""The names that a cell brings in itself, none of which may replace one of the user's."""

import builtins
import sys
from collections.abc import Collection, Mapping

from nbtools.record.recipe import USERS_MODULE
from nbtools.repeat import source


class Scope:
    """Hands out names for imports and helpers."""

    def __init__(self, namespace: Mapping[str, object], reserved: Collection[str]) -> None:
        """`reserved` are the user's names that the cell uses, which need not be defined yet."""
        self._namespace = namespace
        self._taken = set(reserved)
        self._imported: dict[tuple[str, str], str] = {}

    def free_name(self, wanted: str, meant: object = None) -> str:
        """A name that is unused, or that holds `meant` already."""
        name = wanted
        while name in self._taken or self._holds_another(name, meant):
            name += "_"
        self._taken.add(name)
        return name

    def _holds_another(self, name: str, meant: object) -> bool:
        if name in self._namespace:
            return meant is None or self._namespace[name] is not meant
        # To import a function called `open` or `sum` would hide Python's own from later cells.
        return getattr(builtins, name, meant) is not meant

    def symbol(self, module: str, dotted: str) -> str:
        """How the cell spells something that a module holds. It is imported if it must be."""
        first, *attributes = dotted.split(".")
        if not all(map(source.is_name, [*module.split("."), first])):
            raise ValueError(f"{dotted!r} in {module!r} is no name")
        spelled = first if module == USERS_MODULE else self._import(module, first)
        for attribute in attributes:
            if source.is_name(attribute):
                spelled += f".{attribute}"
            else:
                spelled = f"{self.symbol('builtins', 'getattr')}({spelled}, {attribute!r})"
        return spelled

    def _import(self, module: str, name: str) -> str:
        if (module, name) not in self._imported:
            meant = getattr(sys.modules.get(module), name, None)
            self._imported[module, name] = self.free_name(name, meant)
        return self._imported[module, name]

    def imports(self) -> list[str]:
        """The import statements, with those of the standard library first."""
        by_module: dict[str, list[str]] = {}
        for (module, name), alias in sorted(self._imported.items()):
            if alias != name:
                by_module.setdefault(module, []).append(f"{name} as {alias}")
            elif module != "builtins":
                by_module.setdefault(module, []).append(name)
        modules = sorted(by_module, key=lambda module: module not in sys.stdlib_module_names)
        return [f"from {module} import {', '.join(by_module[module])}" for module in modules]
