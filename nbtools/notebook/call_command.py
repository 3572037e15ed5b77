"""What %call does."""

from typing import Any

from nbtools.chat import rerun_call
from nbtools.loop.changes import Mentioned, Typed
from nbtools.loop.results import Results
from nbtools.notebook import addresses, call_line, mentions
from nbtools.notebook.session import Session
from nbtools.record import Call
from nbtools.view import calls


def call(shell: Any, session: Session, line: str) -> Call | None:
    """Show a call, debug it, or run it again and return the new one."""
    options = call_line.read(line)
    turn, number = addresses.find(session, options.address, "call")
    chosen = turn.calls[number - 1]
    if options.rerun:
        session.chat.adopt(turn)
        new = _rerun(chosen, options, shell.user_ns, Results([*session.chat.turns, turn]))
        if options.debug and new.status == "error":
            new.debug()
        return new
    if options.debug:
        chosen.debug()
    else:
        shell.display_pub.publish(calls.whole(turn, number))
    return None


def _rerun(
    old: Call, options: call_line.CallLine, namespace: dict[str, Any], results: Results
) -> Call:
    changes: dict[str, object] = dict.fromkeys(options.dropped, ...)
    mentioned: dict[str, object] = {}
    for key, value in options.values.items():
        alone = mentions.whole(value.text, namespace, results)
        if alone:
            changes[key] = Mentioned(*alone)
            continue
        expanded = mentions.expand(value.text, namespace, results)
        mentioned |= expanded.variables
        changes[key] = expanded.question if value.is_quoted else Typed(expanded.question)
    return rerun_call(old, changes, mentioned)
