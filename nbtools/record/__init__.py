"""What happened in a turn: its types, their one writer, and their saved form."""

from nbtools.record.parts import Attachment, Citation, Document, Image, Reasoning, Text, Variable
from nbtools.record.setup import CHOICES, WEB_SEARCH, Definition, Json, Setup
from nbtools.record.turn import (
    LOST,
    UNFINISHED,
    Alone,
    Call,
    CallStatus,
    Reply,
    ReplyPart,
    Round,
    Shortening,
    Stop,
    Turn,
    TurnStatus,
    history_digest,
    new_id,
)
from nbtools.record.usage import Usage

__all__ = [
    "CHOICES",
    "LOST",
    "UNFINISHED",
    "WEB_SEARCH",
    "Alone",
    "Attachment",
    "Call",
    "CallStatus",
    "Citation",
    "Definition",
    "Document",
    "Image",
    "Json",
    "Reasoning",
    "Reply",
    "ReplyPart",
    "Round",
    "Setup",
    "Shortening",
    "Stop",
    "Text",
    "Turn",
    "TurnStatus",
    "Usage",
    "Variable",
    "history_digest",
    "new_id",
]
