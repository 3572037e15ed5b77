"""The parts of which questions and replies are made, in the order in which they came.

Each has a `type`, which tags it in the saved form. `Call`, the one part that changes while its
turn runs, is in `turn.py`.
"""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal


@dataclass(frozen=True, slots=True)
class Citation:
    """A source that a provider names for some of a reply's text."""

    url: str = ""
    title: str = ""
    quote: str = ""
    start: int | None = None
    end: int | None = None
    """The span of the text that it supports. Without one, it supports the whole part."""


@dataclass(frozen=True, slots=True)
class Text:
    """Words of the user's or of the model's."""

    text: str
    citations: tuple[Citation, ...] = ()
    type: Literal["text"] = "text"


@dataclass(frozen=True, slots=True)
class Reasoning:
    """What a model showed of its thinking."""

    text: str
    type: Literal["reasoning"] = "reasoning"


@dataclass(frozen=True, slots=True)
class Variable:
    """An object that a question mentions. The model reads `text`, and tools can take it by name."""

    name: str
    text: str
    """The name and a summary of the object, exactly as sent."""
    cut: bool = False
    """The summary leaves some of the object out."""
    type: Literal["variable"] = "variable"


@dataclass(frozen=True, slots=True)
class Image:
    """A picture for the model, in base64."""

    mime: Literal["image/png", "image/jpeg", "image/gif", "image/webp"]
    data: str = field(repr=False)
    type: Literal["image"] = "image"

    @property
    def url(self) -> str:
        return f"data:{self.mime};base64,{self.data}"


@dataclass(frozen=True, slots=True)
class Document:
    """A file for the model, such as a PDF, in base64."""

    name: str
    mime: str
    data: str = field(default="", repr=False)
    text: str = field(default="", repr=False)
    """Its words, for a model that cannot take the file itself."""
    type: Literal["document"] = "document"


class Tagged:
    """Marks a union of parts, so that pydantic loads each by its `type`.

    It stands in for pydantic's own `Discriminator`, which would slow down every import.
    """

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic import Discriminator

        return handler.generate_schema(Annotated[source, Discriminator("type")])
