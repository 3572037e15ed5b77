"""A chat as another chat's tool."""

import dataclasses
from collections.abc import Callable, Iterable

from nbtools.errors import ConfigError, Error, ToolError
from nbtools.loop.conversation import Conversation, Question
from nbtools.loop.plan import Plan
from nbtools.record import Turn
from nbtools.running.caller import run_blocking
from nbtools.tools.tool import Tool, tool
from nbtools.util.text import clip

_PARTIAL_CHARACTERS = 1000
_AT_THE_LIMIT = "\n[It ran out of rounds before it had finished, so this may be incomplete.]"


def chat_tool(
    name: str, description: str, plan: Callable[[], Plan], tools: Callable[[], Iterable[Tool]]
) -> Tool:
    """`plan` and `tools` are read at each call, so the tool follows changes to its chat."""
    for label, words in (("name", name), ("description", description)):
        if not isinstance(words, str) or not words.strip():
            raise ConfigError(
                f"as_tool needs a {label} in words, not {words!r}: "
                'chat.as_tool("researcher", "Looks facts up.").'
            )

    def ask(question: str) -> str:
        """Ask the chat.

        Args:
            question: The whole task, with every fact that it needs. Nothing else is passed on,
                and earlier calls are not remembered.
        """
        try:
            return _answer_of(_ask_afresh(plan(), question), name)
        except Error as error:
            raise ToolError(_failed(name, str(error))) from error

    name = name.strip()
    made = tool(ask, name, description=description)
    made.inner_tools = tools
    return made


def _ask_afresh(plan: Plan, question: str) -> Turn:
    conversation = Conversation()
    # With counts of its own, a call names its results alike whichever others run beside it.
    plan = dataclasses.replace(plan, counts=conversation.counts)
    return run_blocking(Question(conversation, plan, question))


def _answer_of(turn: Turn, name: str) -> str:
    """Half an answer or a refusal must not pass for a result."""
    said = clip(turn.text.strip(), _PARTIAL_CHARACTERS)
    if turn.status == "truncated":
        raise ToolError(f"The answer of {name} was cut off. It had only said: {said or 'nothing'}")
    if turn.status == "refused":
        raise ToolError(f"{name} refused to answer. {said}".strip())
    if not turn.ended_well:
        raise ToolError(_failed(name, turn.error or turn.status))
    if not said:
        raise ToolError(f"{name} gave an empty answer.")
    if turn.status == "limit":
        return turn.text + _AT_THE_LIMIT
    return turn.text


def _failed(name: str, cause: str) -> str:
    return f"{name} could not answer: {cause}"
