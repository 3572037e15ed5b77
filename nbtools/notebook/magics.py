"""The magics: help, settings, and delegation. Loading this imports nothing heavy."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from IPython.core.magic import (
    Magics,
    line_cell_magic,
    line_magic,
    magics_class,
    no_var_expand,
)
from traitlets import Any as AnyTrait
from traitlets import Bool, Dict, Float, Int, Unicode, observe, validate

from nbtools.errors import ConfigError, shown_briefly
from nbtools.notebook.history import location
from nbtools.settings import RULES, Settings

if TYPE_CHECKING:
    from nbtools.notebook.session import Session

_MAGIC_LINE = r"\s*%%?(chat|ask|tools|call)\s"
_TRAITS: dict[type, Any] = {bool: Bool, int: Int, float: Float, str: Unicode, Mapping: Dict}
# The system prompt belongs to a conversation, so it is for %chat to set.
_CONFIGURABLE = [name for name in RULES if name != "system"]


def _trait(name: str) -> Any:
    """A chat's setting, in the form that %config takes."""
    rule = RULES[name]
    default = getattr(Settings, name)
    if rule.kind is Mapping:
        default = {}
    trait = _TRAITS[rule.kind](default_value=default, allow_none=rule.optional, help=rule.help)
    return trait.tag(config=True)


_ConfigurableMagics: Any = type(
    "ChatSettings", (Magics,), {name: _trait(name) for name in _CONFIGURABLE}
)


@magics_class
class NBTools(_ConfigurableMagics):  # type: ignore[misc]
    """Give a language model tools in a notebook."""

    model = Unicode("", help="The model, until %chat chooses one.").tag(config=True)
    widget = Bool(True, help="Use the live widget where it works.").tag(config=True)
    price = AnyTrait(None, help="Dollars for a million tokens: IN,OUT.").tag(config=True)

    shell: Any
    raw_cell = ""
    """The running cell, as it was typed."""
    _session: Session | None = None

    @property
    def session(self) -> Session:
        """It is made on first use, since that imports most of nbtools."""
        if self._session is None:
            from nbtools.notebook.session import Session

            session = Session(self.shell.user_ns)
            values = {name: getattr(self, name) for name in _CONFIGURABLE}
            session.chat.settings = Settings(**values)
            session.chat.price = self.price
            self._session = session
            session.before_cell(self.widget)
            session.chat.route.default = self.model
            # The name may be waiting for %chat --base-url. If not, the first question says so.
            with contextlib.suppress(ConfigError):
                session.chat.route.choose_default()
        return self._session

    @validate(*_CONFIGURABLE)
    def _checked(self, proposal: Any) -> Any:
        """Refuse a bad value at once, so that the one before it stays."""
        Settings(**{proposal.trait.name: proposal.value})
        return proposal.value

    @validate("price")
    def _checked_price(self, proposal: Any) -> Any:
        from nbtools.models import prices

        return prices.read(proposal.value)

    @observe("model", "price", *_CONFIGURABLE)
    def _changed(self, change: Any) -> None:
        if self._session and (change.new or change.name != "model"):
            setattr(self._session.chat, change.name, change.new)

    def before_cell(self, info: Any) -> None:
        self.raw_cell = info.raw_cell
        if self._session:
            self._session.before_cell(self.widget)
            self._follow_limits()

    def _follow_limits(self) -> None:
        """%chat sets these too, and %config would ignore a value that it believes is in force."""
        for name in ("cost_limit", "token_limit", "price"):
            value = getattr(self.session.chat, name)
            if getattr(self, name) != value:
                setattr(self, name, value)

    def after_cell(self, result: Any) -> None:
        if self._session and result is not None and not result.success:
            self._session.after_failed_cell()
        if result is not None and result.success:
            # With the traceback of an earlier cell here, an older IPython's %debug would open
            # that one, and not Python's last error, which may since have become a tool's.
            self.shell.InteractiveTB.tb = None

    def mend(self, lines: list[str]) -> list[str]:
        """IPython's input transformer, which puts right the slips in typing these magics."""
        source = "".join(lines)
        if "%" not in source and "％" not in source:
            return lines
        from nbtools.notebook.transformer import transformed

        return transformed(self, source).splitlines(keepends=True)

    # This keeps it out of a terminal's check on whether Enter ends the input.
    vars(mend)["has_side_effects"] = True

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
          --max-result N           give the model up to N characters of a result

        As a line:

          %tools                               list the tools
          %tools use sql python read           offer ready-made tools
          %tools use web_search                let the model search the web, at its provider
          %tools add NAME...                   add functions, or an object's or a module's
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
          --cost-limit USD|none     send no request once the chat has spent this much
          --token-limit N|none      the same in tokens, such as 200k
          --price IN,OUT|none       this model's dollars for a million tokens
          --reset                   forget the turns
          --compact                 send the model's summary in the place of the turns so far
          --resume [PATH]           restore the turns from the saved notebook
          --replay [PATH] [--live]  answer from the saved notebook; --live asks where it cannot
          --no-replay               leave replay
          --show [N]                draw a turn again
          --code [N]                insert a cell that repeats a turn's calls, with no model
          --curl [T.R]              round R of turn T as a shell command; by default the last
        """
        from nbtools.notebook import chat_commands, lines

        with _briefly():
            options = lines.chat_parser().read(lines.split(line))
            # No hook has seen this cell if it has only just loaded the extension again.
            self.session.before_cell(self.widget)
            chat_commands.chat(self.shell, self.session, options, self.widget)
            self._follow_limits()

    @no_var_expand
    @line_cell_magic
    def ask(self, line: str, cell: str | None = None) -> None:
        """
            %%ask
            Is it warmer in Tokyo or in 北京?

        Ask the model, and let it call your tools. {{name}} shows it a variable and lets tools
        take it. Running the cell again replaces its turn. A short question fits on a line:

            %ask --new Is it raining in Oslo?

          --attach FILE...                  send images, PDFs and text files
          --model M                         another model, for this turn
          --tools a,b                       offer only these tools
          --choice auto|none|required|NAME  force or forbid a call
          --max-rounds N
          --schema CLASS                    structured output, in the turn's value
          --new                             leave the earlier turns behind
          --keep                            make variables of the named results
          -o VAR                            store the Turn
        """
        with _briefly():
            from nbtools.notebook import chat_commands, lines

            if cell is None:
                line, cell = lines.split_question(line)
            chat_commands.ask(self, self.session, line, cell)

    @no_var_expand
    @line_magic
    def call(self, line: str) -> object:
        """
            %call 3
            %call 3 city="New York" days=2

        Show call 3 of the last turn whole, or run it again with changes and show both results.
        2.3 is call 3 of turn 2, and no number means the last call. A rerun uses the tool as it
        is now, returns the new Call, and leaves the chat as it is.

          key=value      change an argument; {{name}} passes a variable
          --drop KEY...  leave arguments out
          --rerun        run it again with no change
          --debug        open the debugger where the tool raised
        """
        with _briefly():
            from nbtools.notebook import call_command

            return call_command.call(self.shell, self.session, line)


@contextlib.contextmanager
def _briefly() -> Iterator[None]:
    """An Interrupt still stops Run All, but without its slow traceback."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        shown_briefly(interrupt)
        raise


def load(shell: Any) -> None:
    # The instance outlives an unload, so %reload_ext keeps the chat, its tools and their flags.
    magics = vars(shell).get("_nbtools") or NBTools(shell)
    shell._nbtools = magics
    shell.register_magics(magics)
    if magics not in shell.configurables:
        shell.configurables.append(magics)
    shell.events.register("pre_run_cell", magics.before_cell)
    shell.events.register("post_run_cell", magics.after_cell)
    shell.set_hook("complete_command", magics.complete, re_key=_MAGIC_LINE)
    # It goes first, since IPython's own transformers strip indents and prompts from a question.
    shell.input_transformers_cleanup.insert(0, magics.mend)
    _keep_recording(shell)


def _keep_recording(shell: Any) -> None:
    """Run All has cleared the outputs, and a cell may yet fail above the one that starts replay."""
    notebook = location.at_start(shell.user_ns)
    if notebook and location.mentions_replay(notebook):
        from nbtools.notebook.history import spare

        spare.keep_if_it_replays(notebook)


def unload(shell: Any) -> None:
    magics = shell.magics_manager.registry.pop("NBTools")
    for kind, table in magics.magics.items():
        for name in table:
            shell.magics_manager.magics[kind].pop(name, None)
    shell.configurables.remove(magics)
    shell.input_transformers_cleanup.remove(magics.mend)
    shell.events.unregister("pre_run_cell", magics.before_cell)
    shell.events.unregister("post_run_cell", magics.after_cell)
    shell.strdispatchers["complete_command"].regexs.pop(_MAGIC_LINE, None)
