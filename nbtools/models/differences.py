"""How a request differs from the one that a saved reply answered. Empty text means not at all."""

import dataclasses
import difflib
import json
from collections.abc import Sequence

from nbtools.record import Attachment, Round, Setup, Turn
from nbtools.util.text import clip

_DIFF_CHARACTERS = 1500


def opens_differently(saved: Turn, turn: Turn) -> bool:
    """Whether the first requests differ in their history, question, tools or settings."""
    was = (saved.history_digest, saved.prompt, _ordered(saved.setup))
    if was != (turn.history_digest, turn.prompt, _ordered(turn.setup)):
        return True
    return bool(_of_attachments(saved.attachments, turn.attachments))


def of_round(saved: Turn, turn: Turn, index: int) -> str:
    """The first difference in the request of round `index`. The earlier rounds were the same."""
    if index == 0 and opens_differently(saved, turn):
        return _of_opening(saved, turn)
    if index > 0:
        difference = of_results(saved, turn, index - 1)
        if difference:
            return difference
    if index >= len(saved.reply_rounds):
        return ""
    return _of_choice(saved.reply_rounds[index], turn.reply_rounds[index])


def _of_opening(saved: Turn, turn: Turn) -> str:
    if saved.prompt != turn.prompt:
        return _changed("the question", saved.prompt, turn.prompt)
    difference = _of_attachments(saved.attachments, turn.attachments)
    if difference:
        return difference
    if _ordered(saved.setup) != _ordered(turn.setup):
        return _changed("the tools or settings", _spelled(saved.setup), _spelled(turn.setup))
    return "the turns before this one are not those that the saved reply followed"


def _of_attachments(old: Sequence[Attachment], new: Sequence[Attachment]) -> str:
    old_names = "\n".join(part.name for part in old)
    new_names = "\n".join(part.name for part in new)
    if old_names != new_names or len(old) != len(new):
        return _changed("the attachments", old_names, new_names)
    for was, now in zip(old, new, strict=True):
        if was.content != now.content:
            return f"the attachment {now.name} changed"
    return ""


def of_results(saved: Turn, turn: Turn, index: int) -> str:
    """The first difference in the results of round `index`, whose reply was the saved one."""
    # The results went out with the next request, if there was one.
    blind = saved.reply_rounds[min(index + 1, len(saved.reply_rounds) - 1)].blind
    for old, new in zip(
        saved.reply_rounds[index].calls, turn.reply_rounds[index].calls, strict=True
    ):
        if (old.content, old.status == "ok") != (new.content, new.status == "ok"):
            return _changed(f"the result of {new.name}", old.content, new.content)
        # A model that refuses images was told only that there were some.
        if len(old.images) != len(new.images) or (
            not blind and _of_attachments(old.images, new.images)
        ):
            return f"the image from {new.name} changed"
        if _of_attachments(old.documents, new.documents):
            return f"the PDF from {new.name} changed"
    return ""


def _of_choice(was: Round, now: Round) -> str:
    if was.choice != now.choice:
        return _changed("the tool choice or max_rounds", was.choice, now.choice)
    # The saved instruction may have grown when a server refused a forced choice.
    if not was.instruction.startswith(now.instruction):
        return _changed("max_rounds", was.instruction, now.instruction)
    return ""


def _ordered(setup: Setup) -> Setup:
    """The tools' order is that of their registration, which editing a cell changes."""
    tools = sorted(setup.tools, key=lambda tool: tool.name)
    return dataclasses.replace(setup, tools=tuple(tools))


def _spelled(setup: Setup) -> str:
    return json.dumps(dataclasses.asdict(_ordered(setup)), indent=1, ensure_ascii=False)


def _changed(what: str, old: str, new: str) -> str:
    diff = difflib.unified_diff(old.split("\n"), new.split("\n"), n=1, lineterm="")
    # The first two lines are the diff's own headings.
    lines = [line for line in list(diff)[2:] if not line.startswith("@@")]
    shown = clip("\n".join(lines), _DIFF_CHARACTERS)
    return f"{what} changed (- saved, + now)\n{shown}"
