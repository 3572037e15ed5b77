"""What a model is told of a variable that a question mentions."""

import dataclasses
from collections.abc import Sequence

from nbtools.errors import ConfigError
from nbtools.record import Attachment, Variable
from nbtools.results import databases, describe, functions, images
from nbtools.tools.names import cut_note, identifier, spelled
from nbtools.tools.tool import Tool, reader_among
from nbtools.util.text import count, one_line


def for_the_model(
    name: str, value: object, limit: int, tools: Sequence[Tool]
) -> tuple[Variable, list[Attachment]]:
    """The words on a variable, and the pictures and files in it."""
    name = str(name)
    try:
        remarks = _remarks(name, value, tools)
        value = databases.as_schema(value, limit)
        described = describe.describe(functions.as_source(value), limit)
        drawn = map(images.from_figure, described.figures[: images.MOST_IMAGES])
        pictures = [*described.images, *filter(None, drawn)][: images.MOST_IMAGES]
    except Exception as error:
        reason = one_line(f"{type(error).__name__}: {error}")
        raise ConfigError(
            f"The variable {name} cannot be shown to the model ({reason}). "
            "Mention a plainer form of it, or give its type a @formatter."
        ) from None

    text = f"{spelled(name, value)}: {described.text}"
    if described.cut:
        text += cut_note(name, value, reader_among(tools))
    unsent = len(described.images) + len(described.figures) - len(pictures)
    if unsent:
        text += f"\n[{count(unsent, 'more image')} not sent]"
    variable = Variable(name, "\n".join([text, *remarks]), cut=described.cut or unsent > 0)
    named = [dataclasses.replace(image, name=image.name or name) for image in pictures]
    return variable, [*named, *described.documents]


def _remarks(name: str, value: object, tools: Sequence[Tool]) -> list[str]:
    """How the offered tools know a mentioned value."""
    remarks = [tool.remark(name, value) for tool in tools if tool.remark]
    if identifier(name) != name and any(tool.builtin == "python" for tool in tools):
        remarks.append(f"[In python, this is the variable {identifier(name)}.]")
    return list(filter(None, remarks))
