"""What %chat and %%ask do."""

from argparse import Namespace
from typing import Any

from nbtools.chat import Chat
from nbtools.errors import ConfigError
from nbtools.loop import fitting
from nbtools.loop.plan import Options
from nbtools.loop.results import Results
from nbtools.notebook import (
    attached,
    cells,
    curl_command,
    history_commands,
    lines,
    mentions,
    source_rows,
    spending,
)
from nbtools.notebook.session import AskCell, Session
from nbtools.record import Turn
from nbtools.toolbox.variables import look_up
from nbtools.tools.tool import Tool
from nbtools.util.text import one_line
from nbtools.util.words import split_names
from nbtools.view import shortening
from nbtools.view.tables import table

_MOST_LISTED_TURNS = 20


def chat(shell: Any, session: Session, options: Namespace, widget: bool) -> None:
    """Run %chat: apply its flags, then show the settings or the turn that was asked for."""
    _check_chat_options(options)
    limits = spending.read(options)
    running_model = ""
    with session.chat.route.undone_on_failure():
        _configure(session.chat, options, shell.user_ns)
        notes = history_commands.change(session, options)
        if _calls_for_the_model(options):
            running_model = _start_model(session)
    for name, value in limits.items():
        setattr(session.chat, name, value)
    if options.compact:
        notes += session.compact(widget)
    if _asks_for_a_turn(options):
        _show_turn(shell, session, options)
        return

    rows = _setting_rows(session, running_model) + spending.rows(session.chat, _is_bare(options))
    if _is_bare(options):
        rows += _state_rows(session) + _turn_rows(session.chat.turns)
    shell.display_pub.publish(table(rows, notes))


def _show_turn(shell: Any, session: Session, options: Namespace) -> None:
    if options.show is not None:
        history_commands.show(shell, session, options.show)
    if options.code is not None:
        history_commands.insert_code(shell, session, options.code)
    if options.curl is not None:
        curl_command.show(shell, session, options.curl)


def _check_chat_options(options: Namespace) -> None:
    if options.live and options.replay is None:
        raise ConfigError("--live goes with --replay. To leave replay, use %chat --no-replay.")
    if options.replay is not None and options.resume is not None:
        raise ConfigError("Choose one: --resume continues the saved chat, --replay runs it again.")
    # Without this, `%chat reset` would choose a model that is called "reset".
    as_flag = f"--{options.model}".lower()
    if as_flag in lines.chat_parser().flags:
        raise ConfigError(f"Did you mean %chat {as_flag}?")


def _asks_for_a_turn(options: Namespace) -> bool:
    return any(value is not None for value in (options.show, options.code, options.curl))


def _calls_for_the_model(options: Namespace) -> bool:
    """Whether a local model should start now, rather than at the next question."""
    if _asks_for_a_turn(options):
        return False
    return bool(options.model) or (options.no_replay and options.resume is None)


def _is_bare(options: Namespace) -> bool:
    """Whether %chat was given no model and no flag."""
    return all(value in (None, False) for value in vars(options).values())


def _configure(chat: Chat, options: Namespace, namespace: dict[str, Any]) -> None:
    chat.configure(
        lines.expanded(options.model, namespace),
        base_url=lines.expanded(options.base_url, namespace),
        protocol=options.protocol,
        key_env=options.key_env,
    )
    if options.base_url and not chat.model:
        # A default model that no provider knows has been waiting for this.
        chat.route.choose_default()
    if options.system is not None:
        chat.system = options.system


def _start_model(session: Session) -> str:
    """Start the model if it runs locally, and return its name. Replay needs no model."""
    if not session.chat.model or session.recording:
        return ""
    return session.start_model()


def _setting_rows(session: Session, running_model: str) -> list[list[str]]:
    """The rows that every %chat shows."""
    chat = session.chat
    sources = source_rows.rows(chat.route)
    endpoint = chat.route.endpoint
    rows = []
    if endpoint:
        model = running_model or endpoint.model
        rows.append(["Model", f"{model} · {endpoint.host} · {endpoint.protocol.name} protocol"])
        rows += sources
    elif not session.recording:
        rows.append(["Model", "none yet; try %chat local"])
    if chat.system:
        rows.append(["System", one_line(chat.system, 200)])
    return rows


def _state_rows(session: Session) -> list[list[str]]:
    """The rows that a bare %chat adds."""
    chat = session.chat
    rows = []
    if session.recording:
        mode = "on, then live" if session.recording.live else "on"
        rows.append(["Replay", mode])
    tools = one_line(", ".join(chat.tools.names()), 400)
    usage = chat.usage
    rows.append(["Tools", tools or "none"])
    rows.append(["Usage", f"{usage.input:,} in ({usage.cached:,} cached) · {usage.output:,} out"])
    rows += _context_rows(session)
    rows.append(["Turns", str(len(chat.turns))])
    return rows


def _context_rows(session: Session) -> list[list[str]]:
    """How full the context is, where its size is known, and what the model no longer sees."""
    chat = session.chat
    rows = []
    last = fitting.last_answered(chat.turns)
    if chat.route.endpoint and not session.recording:
        model = chat.route.model()
        if last:
            model.recall_context(last.round)
        size = model.context_tokens
        if size:
            rows.append(["Context", fitting.fullness(chat.turns, size)])
    left_out = shortening.left_out(last.round.shortening) if last else ""
    if left_out:
        rows.append(["Shortened", left_out])
    return rows


def _turn_rows(turns: list[Turn]) -> list[list[str]]:
    numbered = list(enumerate(turns, 1))
    rows = []
    for number, turn in numbered[-_MOST_LISTED_TURNS:]:
        words = one_line(turn.question, 80)
        if turn.status != "done":
            words += f" ({turn.status})"
        rows.append([f"Turn {number}", words])
    return rows


def ask(magics: Any, session: Session, line: str, body: str) -> None:
    """Run %%ask."""
    namespace = magics.shell.user_ns
    options = _read_ask_line(line, namespace)
    # A widget's callback may ask too, and no cell is run for that.
    session.before_cell(magics.widget)
    session.tracker.take_changes()
    if options.new:
        session.tracker.start_afresh()
    typed = cells.as_typed(magics.shell, magics.raw_cell, body)
    if not typed.strip():
        raise ConfigError("There is no question. Write it on the lines below %%ask.")
    expanded = mentions.expand(typed, namespace, Results(session.tracker.history))
    tools = _chosen_tools(session.chat, options.tools)
    schema = look_up(namespace, options.schema) if options.schema else None
    files = attached.paths(options.attach or (), namespace)
    asked = Options(
        options.choice, options.max_rounds, schema, expanded.variables, expanded.followed, files
    )
    cell = AskCell(expanded.question, asked, options.model, tools, options.keep)

    previous = session.last
    try:
        session.ask(cell, magics.widget)
    finally:
        # A failed turn is stored too, or the variable would pass an old answer off as this one.
        if options.output and session.last is not previous:
            namespace[options.output] = session.last


def _read_ask_line(line: str, namespace: dict[str, Any]) -> Namespace:
    options = lines.ask_parser().read(lines.split(line))
    options.model = lines.expanded(options.model, namespace)
    if options.output and not options.output.isidentifier():
        raise ConfigError(f"-o needs a variable's name, and {options.output} is not one.")
    return options


def _chosen_tools(chat: Chat, words: list[str] | None) -> list[Tool] | None:
    """The tools that --tools names, each once. None offers them all."""
    if words is None:
        return None
    names = dict.fromkeys(split_names(words))
    return [chat.tools[name] for name in names]
