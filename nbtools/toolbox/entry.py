"""One tool in a toolbox, which may follow a variable through the user's edits."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from nbtools.record import Json
from nbtools.toolbox.variables import Variable, code_of, full_name
from nbtools.tools.tool import Tool, tool

if TYPE_CHECKING:
    from nbtools.mcp.server import McpServer


@dataclass
class Entry:
    """A tool, with how it was added."""

    tool: Tool
    source: object
    """What it was made from: a function, or a Tool."""
    flags: Json = field(default_factory=dict)
    """Those given at registration, which outlive the function."""
    variable: Variable | None = None
    pinned: bool = False
    """It was given as an object. It outlives its variable, and only a new `def` replaces it."""
    owner: object = None
    """The cell that added it."""
    withdrawn: bool = False
    """Its cell no longer defines it. Its flags are remembered in case it comes back."""
    hidden: bool = False
    """Its cell has been deleted, which the user may yet undo."""
    server: McpServer | None = None

    def __post_init__(self) -> None:
        self._code = code_of(self.source) if self.variable else None

    @property
    def variable_name(self) -> str:
        return self.variable.name if self.variable else ""

    @property
    def offered(self) -> bool:
        if self.withdrawn or self.hidden:
            return False
        if self.variable is None or self.pinned:
            return True
        return self.variable.holds_a_version_of(self.source)

    @property
    def displaced_by(self) -> str:
        """The name of a foreign function that has taken its variable, if one has."""
        if self.variable is None or self.withdrawn or self.hidden or self.offered:
            return ""
        value = self.variable.value()
        return full_name(value) if callable(value) else ""

    def refresh(self) -> Tool:
        """The tool, made again if its function has been redefined."""
        if self.variable is None or not self.variable.holds_a_version_of(self.source):
            return self.tool
        source = self.variable.value()
        code = code_of(source)
        # One `def` run in a loop makes many functions, and each chat must keep its own.
        if code is self._code and (self.pinned or source == self.source):
            return self.tool
        made = tool(source, self.tool.name)
        if not isinstance(source, Tool):
            made = made.flagged(**self.tool.flags)
        # No edit of a function turns its approval off.
        confirm = self.tool.confirm or made.confirm
        self.tool = made.flagged(**self.flags).flagged(confirm=confirm)
        self.source = source
        self._code = code
        return self.tool
