"""The parts of which questions and replies are made, in the order in which they came.

Each has a `type`, which tags it in the saved form. `Call`, the one part that changes while its
turn runs, is in `turn.py`.
"""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

PDF = "application/pdf"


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


@dataclass(frozen=True, slots=True, weakref_slot=True)
class Image:
    """A picture for the model, in base64."""

    mime: Literal["image/png", "image/jpeg", "image/gif", "image/webp"]
    data: str = field(repr=False)
    name: str = ""
    """The file or the variable that it came from, if any."""
    about: str = field(default="", compare=False)
    """Its size, and how it differs from the original."""
    source: str = ""
    """A digest of the file, which another version of Pillow may scale to other bytes."""
    type: Literal["image"] = "image"

    @property
    def url(self) -> str:
        return f"data:{self.mime};base64,{self.data}"

    @property
    def content(self) -> str:
        """Text that changes only if the original does."""
        return self.source or self.data


@dataclass(frozen=True, slots=True, weakref_slot=True)
class Document:
    """A file for the model: a PDF as `data` in base64, or a text file as `text`."""

    name: str
    mime: str
    data: str = field(default="", repr=False)
    text: str = field(default="", repr=False)
    about: str = ""
    """Its length, in pages or lines."""
    text_limit: int | None = None
    """How many characters of a PDF go to a model that cannot take the file itself."""
    type: Literal["document"] = "document"

    @property
    def url(self) -> str:
        return f"data:{self.mime};base64,{self.data}"

    @property
    def filename(self) -> str:
        """A PDF's name for a server that goes by the ending."""
        if self.name.lower().endswith(".pdf"):
            return self.name
        return f"{self.name}.pdf"

    @property
    def content(self) -> str:
        """Text that changes only if the original does."""
        return self.data or self.text


Attachment = Image | Document


class Tagged:
    """Marks a union of parts, so that pydantic loads each by its `type`.

    It stands in for pydantic's own `Discriminator`, which would slow down every import.
    """

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic import Discriminator

        return handler.generate_schema(Annotated[source, Discriminator("type")])
