"""What a function's code mentions, read from its bytecode without running it.

Bytecode is used because a function may have no source, as when `exec` or a decorator made it.
"""

import builtins
import dis
import functools
import types
from collections.abc import Iterator
from dataclasses import dataclass, field

DottedName = tuple[str, ...]
"""A global name, followed by the attributes that are read straight from it."""

_READS_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")
_READS_GLOBAL = ("LOAD_GLOBAL", "LOAD_NAME")
_WRITES_ATTRIBUTE = ("STORE_ATTR", "DELETE_ATTR")
_WRITES_GLOBAL = ("STORE_GLOBAL", "DELETE_GLOBAL")
_WRITES_CELL = ("STORE_DEREF", "DELETE_DEREF")


@dataclass
class Mentions:
    """What a function's code mentions, with that of the functions and comprehensions inside it."""

    globals: set[DottedName] = field(default_factory=set)
    imports: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    """Every attribute that is read, from whatever object."""
    writes: str = ""
    """Words for one thing that it assigns or deletes outside its own variables, if any."""


@functools.lru_cache(maxsize=2048)
def mentions_of(code: types.CodeType) -> Mentions:
    """The result is cached and shared, so it must not be changed."""
    mentions = Mentions()
    for block in _blocks(code):
        instructions = list(dis.get_instructions(block))
        mentions.globals.update(_dotted_names(instructions))
        for instruction in instructions:
            _note(instruction, mentions, code.co_freevars)
    return mentions


def _blocks(code: types.CodeType) -> Iterator[types.CodeType]:
    """The code itself, and all the code that is nested in it."""
    pending = [code]
    while pending:
        block = pending.pop()
        yield block
        for constant in block.co_consts:
            if isinstance(constant, types.CodeType):
                pending.append(constant)


def _dotted_names(instructions: list[dis.Instruction]) -> Iterator[DottedName]:
    """Each global that is loaded, with the attribute loads that follow it directly."""
    name: DottedName = ()
    for instruction in instructions:
        operation = instruction.opname
        if operation == "EXTENDED_ARG":
            # This only widens the next instruction's argument.
            continue
        if name and operation in _READS_ATTRIBUTE:
            name = (*name, instruction.argval)
            continue
        if name:
            yield name
        name = (instruction.argval,) if operation in _READS_GLOBAL else ()


def _note(instruction: dis.Instruction, mentions: Mentions, free: tuple[str, ...]) -> None:
    """`free` names the variables that belong to an enclosing function, and so outlive a call."""
    operation = instruction.opname
    name = instruction.argval
    if operation in _READS_ATTRIBUTE:
        mentions.attributes.add(name)
    elif operation == "IMPORT_NAME":
        mentions.imports.add(name)
    elif operation == "LOAD_BUILD_CLASS":
        # A class statement calls this builtin without naming it.
        mentions.globals.add(("__build_class__",))
    elif operation in _WRITES_GLOBAL or (operation in _WRITES_CELL and name in free):
        mentions.writes = name
    elif operation in _WRITES_ATTRIBUTE:
        mentions.writes = f"the attribute {name}"


def look_up(fn: types.FunctionType, name: DottedName) -> object:
    """What a dotted name means to a function, followed for as long as it leads to modules.

    The last module is what counts: `urllib.parse` is safe though `urllib` is not, and
    `json.codecs` is not though `json` is.
    """
    first, *attributes = name
    value = fn.__globals__.get(first, vars(builtins).get(first))
    for attribute in attributes:
        if not isinstance(value, types.ModuleType):
            break
        member = vars(value).get(attribute)
        if not isinstance(member, types.ModuleType):
            break
        value = member
    return value


def enclosed(fn: types.FunctionType) -> dict[str, object]:
    """The variables that a function shares with the functions around it, by name."""
    values = {}
    for name, cell in zip(fn.__code__.co_freevars, fn.__closure__ or (), strict=True):
        try:
            values[name] = cell.cell_contents
        except ValueError:
            # The enclosing function has not assigned this variable yet.
            continue
    return values
