"""What a model is told about a value."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nbtools.record import Document, Image

LIMIT = 24_000
"""The most characters that a model gets of one result, by default."""
MOST_DOCUMENTS = 4
"""How many PDFs a model gets from one call."""


class TooLong(Exception):
    """Ends an attempt to write something that turns out not to fit."""


class Caption(NamedTuple):
    """The words that stand for a rich value: `text` for the model and `summary` for the user."""

    text: str
    summary: str
    cut: bool = False


@dataclass
class Content:
    """A result that is already text, images and PDFs, such as an MCP server's."""

    text: str
    images: list[Image] = field(default_factory=list)
    documents: list[Document] = field(default_factory=list)


@dataclass
class Described:
    """A value as the model gets it, with a shorter form for the user's timeline."""

    text: str = ""
    summary: str = ""
    """One line, for the user."""
    images: list[Image] = field(default_factory=list)
    documents: list[Document] = field(default_factory=list)
    figures: list[Any] = field(default_factory=list)
    """The matplotlib figures in the value. The caller decides which of them to draw."""
    charts: list[Any] = field(default_factory=list)
    """The Plotly and Altair charts in the value, which only the front end can draw."""
    table: list[list[str]] | None = None
    """The header and a few rows of the first table in the value, for the user."""
    partial: bool = False
    """The text cannot stand in for the value, so the value needs a name."""
    cut: bool = False
    """The model did not get all of the value: rows, columns, items or text were left out."""
