"""What %chat and %%ask do."""

from argparse import Namespace
from typing import Any

from nbtools import frontend
from nbtools.errors import ConfigError
from nbtools.notebook import cells, lines
from nbtools.notebook.session import Session
from nbtools.toolbox.toolbox import look_up
from nbtools.util.text import count, one_line
from nbtools.view import bundle
from nbtools.view.tables import table


def chat(shell: Any, session: Session, options: Namespace) -> None:
    chat, notes = session.chat, list[str]()
    if options.live and options.replay is None:
        raise ConfigError("--live goes with --replay. To leave replay, use %chat --no-replay.")
    if options.replay is not None and options.resume is not None:
        raise ConfigError("Choose one: --resume continues the saved chat, --replay runs it again.")
    if f"--{options.model}".lower() in lines.chat_parser().flags:
        raise ConfigError(f"Did you mean %chat --{options.model.lower()}?")
    changes = {name: getattr(options, name) for name in ("base_url", "protocol", "key_env")}
    chat.configure(options.model, **changes)
    if options.system is not None:
        chat.system = options.system
    if options.reset:
        session.reset()
        notes.append("The turns are forgotten; the settings and the tools stay.")
    if options.no_replay:
        session.recording = None
    if options.resume is not None or options.replay is not None:
        notes += _from_notebook(shell, session, options)
    if options.show is not None:
        return _show(shell, session, options.show)
    running = None
    if (options.model or options.no_replay) and chat.model and not session.recording:
        running = chat.route.link().ready(frontend.Status())
    bare = not any(value not in (None, False) for value in vars(options).values())
    shell.display_pub.publish(
        table(_settings(session, running.model if running else "", bare), notes)
    )


def _from_notebook(shell: Any, session: Session, options: Namespace) -> list[str]:
    from nbtools.models.replay import Recording
    from nbtools.notebook import ipynb

    flag = "--replay" if options.resume is None else "--resume"
    notebook = ipynb.read(ipynb.find(options.resume or options.replay or "", shell.user_ns, flag))
    if options.resume is None:
        session.reset()
        session.recording = Recording(notebook.cells, options.live)
        found = f"{count(len(notebook.cells), 'saved turn')} in {notebook.path.name}"
        return [f"Replies come from the {found}; tools run for real.", *notebook.problems]
    turns, notes = notebook.chain()
    session.recording = None
    session.resume(turns, notebook.cells)
    return [f"Resumed {count(len(turns), 'turn')} from {notebook.path.name}.", *notes]


def _show(shell: Any, session: Session, number: int) -> None:
    turns = session.chat.turns
    if number == -1 and session.last:
        turn = session.last
    elif number and abs(number) <= len(turns):
        turn = turns[number - (number > 0)]
    else:
        raise ConfigError(f"The chat has {count(len(turns), 'turn')}; they count from 1.")
    shell.display_pub.publish(bundle(turn))


def _settings(session: Session, running: str, everything: bool) -> list[list[str]]:
    chat = session.chat
    if endpoint := chat.route.endpoint:
        model = f"{running or endpoint.model} · {endpoint.host} · {endpoint.protocol.name} protocol"
    else:
        model = "none yet; try %chat local"
    rows = [["Model", model]] if endpoint or not session.recording else []
    rows += [["System", one_line(chat.system, 200)]] if chat.system else []
    if not everything:
        return rows
    if session.recording:
        rows.append(["Replay", "on, then live" if session.recording.live else "on"])
    usage = chat.usage
    rows.append(["Tools", one_line(", ".join(chat.tools.names()), 400) or "none"])
    rows.append(["Usage", f"{usage.input:,} in ({usage.cached:,} cached) · {usage.output:,} out"])
    rows.append(["Turns", str(len(chat.turns))])
    for number, turn in list(enumerate(chat.turns, 1))[-20:]:
        status = "" if turn.status == "done" else f" ({turn.status})"
        rows.append([f"Turn {number}", one_line(turn.question, 80) + status])
    return rows


def ask(magics: Any, session: Session, line: str, body: str) -> None:
    shell, chat = magics.shell, session.chat
    options = lines.ask_parser().read(lines.split(line))
    if options.output and not options.output.isidentifier():
        raise ConfigError(f"-o needs a variable's name, and {options.output} is not one.")
    question, variables = cells.expand(cells.as_typed(shell, magics.raw_cell, body), shell.user_ns)
    chosen = None
    if options.tools is not None:
        chosen = [chat.tools[name] for name in dict.fromkeys(lines.names(options.tools))]
    plan = chat.plan(
        options.choice, magics.max_rounds if options.max_rounds is None else options.max_rounds,
        look_up(shell.user_ns, options.schema) if options.schema else None,
        variables, options.model, chosen,
    )  # fmt: skip
    before = session.last
    try:
        session.ask(plan, question, f"{line}\n{body}", options.new, magics.widget)
    finally:
        # A failed turn is stored too, or the variable would pass an old answer off as this one.
        if options.output and session.last is not before:
            shell.user_ns[options.output] = session.last
