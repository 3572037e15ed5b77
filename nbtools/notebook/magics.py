"""The magics: help, settings, and delegation. Loading this imports nothing heavy."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from IPython.core.magic import (
    Magics,
    cell_magic,
    line_cell_magic,
    line_magic,
    magics_class,
    no_var_expand,
)
from traitlets import Bool, Dict, Float, Int, Unicode, observe

if TYPE_CHECKING:
    from nbtools.notebook.session import Session

_CHAT_SETTINGS = (
    "stream",
    "retries",
    "timeout",
    "max_tokens",
    "temperature",
    "effort",
    "extra_body",
)
_MAGIC_LINE = r"\s*%%?(chat|ask|tools)\s"


@magics_class
class NBTools(Magics):
    """Give a language model tools in a notebook."""

    model = Unicode("", help="The model, until %chat chooses one.").tag(config=True)
    max_rounds = Int(10, help="Rounds of calls in one turn.").tag(config=True)
    widget = Bool(True, help="Use the live widget where it works.").tag(config=True)
    stream = Bool(True, help="Stream replies.").tag(config=True)
    retries = Int(2, help="Retries after a transient failure.").tag(config=True)
    timeout = Float(300, allow_none=True, help="Seconds a server may be silent.").tag(config=True)
    max_tokens = Int(None, allow_none=True, help="The cap on each reply.").tag(config=True)
    temperature = Float(None, allow_none=True, help="Sampling temperature.").tag(config=True)
    effort = Unicode(None, allow_none=True, help="Reasoning effort, such as low.").tag(config=True)
    extra_body = Dict(help="More fields for each request.").tag(config=True)

    shell: Any
    raw_cell = ""
    _session: Session | None = None

    @property
    def session(self) -> Session:
        if self._session is None:
            from nbtools.notebook.session import Session

            session = Session()
            for name in _CHAT_SETTINGS:
                setattr(session.chat, name, getattr(self, name))
            self._session = session
            if model := self.model or os.environ.get("NBTOOLS_MODEL", "").strip():
                session.chat.configure(model)
        return self._session

    @observe("model", *_CHAT_SETTINGS)
    def _changed(self, change: Any) -> None:
        if self._session and (change.new or change.name != "model"):
            setattr(self._session.chat, change.name, change.new)

    def remember_cell(self, info: Any) -> None:
        self.raw_cell = info.raw_cell

    def complete(self, _: object, event: Any) -> list[str] | None:
        from nbtools.notebook.complete import complete

        return complete(self, event)

    @no_var_expand
    @line_cell_magic
    def tools(self, line: str, cell: str | None = None) -> object:
        '''
            %%tools
            def get_weather(city: str) -> str:
                """Current weather in a city."""

        The cell runs as ordinary code, and each public function that it defines becomes a tool.

          --confirm, --no-confirm  ask before each call, or stop asking
          --parallel, --serial     overrule nbtools on whether calls may overlap
          --timeout S              stop a call after S seconds

        As a line:

          %tools                               list the tools
          %tools add NAME...                   add existing functions; same flags
          %tools remove NAME...
          %tools schema [NAME] [--protocol P]  show the JSON that is sent
          %tools mcp [flags] COMMAND-or-URL    add an MCP server's tools, with more flags:
              --header "Name: $VAR", --env NAME[=VALUE], --name NAME, --start-timeout S
        '''
        __tracebackhide__ = True
        from nbtools.notebook import lines, tool_commands

        if cell is None:
            tool_commands.run_line(self.shell, self.session.chat, line)
            return None
        options = lines.tools_parser("%%tools").read(lines.split(line))
        return tool_commands.run_cell(self.shell, self.session.chat, options, cell)

    @no_var_expand
    @line_magic
    def chat(self, line: str) -> None:
        """
            %chat local
            %chat claude-opus-4-8 --system "Answer briefly."
            %chat my-model --base-url https://host/v1 --key-env MY_KEY

        Choose the model and keep the turns. Bare, it shows the settings, turns and usage.

          --base-url URL|default    where to send requests
          --protocol chat|messages|responses
          --key-env NAME            the variable that holds the key for this host
          --system TEXT
          --reset                   forget the turns
          --resume [PATH]           restore the turns from the saved notebook
          --replay [PATH] [--live]  answer from the saved notebook; --live asks where it cannot
          --no-replay               leave replay
          --show [N]                draw a turn again
        """
        from nbtools.notebook import chat_commands, lines

        with _briefly():
            chat_commands.chat(
                self.shell, self.session, lines.chat_parser().read(lines.split(line))
            )

    @no_var_expand
    @cell_magic
    def ask(self, line: str, cell: str) -> None:
        """
            %%ask
            Is it warmer in Tokyo or in 北京?

        Ask the model, and let it call your tools. {{name}} shows it a variable and lets tools
        take it. Running the cell again replaces its turn.

          --model M                         another model, for this turn
          --tools a,b                       offer only these tools
          --choice auto|none|required|NAME  force or forbid a call
          --max-rounds N
          --schema CLASS                    structured output, in the turn's value
          --new                             leave the earlier turns behind
          -o VAR                            store the Turn
        """
        with _briefly():
            from nbtools.notebook import chat_commands

            chat_commands.ask(self, self.session, line, cell)


@contextlib.contextmanager
def _briefly() -> Iterator[None]:
    """An Interrupt still stops Run All, but without its slow traceback."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        vars(interrupt)["_render_traceback_"] = lambda: ["KeyboardInterrupt"]
        raise


def load(shell: Any) -> None:
    # The instance outlives an unload, so %reload_ext keeps the chat, its tools and their flags.
    magics = vars(shell).get("_nbtools") or NBTools(shell)
    shell._nbtools = magics
    shell.register_magics(magics)
    if magics not in shell.configurables:
        shell.configurables.append(magics)
    shell.events.register("pre_run_cell", magics.remember_cell)
    shell.set_hook("complete_command", magics.complete, re_key=_MAGIC_LINE)


def unload(shell: Any) -> None:
    magics = shell.magics_manager.registry.pop("NBTools")
    for kind, table in magics.magics.items():
        for name in table:
            shell.magics_manager.magics[kind].pop(name, None)
    shell.configurables.remove(magics)
    shell.events.unregister("pre_run_cell", magics.remember_cell)
    shell.strdispatchers["complete_command"].regexs.pop(_MAGIC_LINE, None)
