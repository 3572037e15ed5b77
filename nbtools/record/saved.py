"""A turn to and from its versioned record. Loading one runs nothing.

docs/saved.md describes the format. To change it, raise `VERSION` and add a step to `migrations`.
"""

import dataclasses
import functools
import json
import math
from collections.abc import Container
from typing import TYPE_CHECKING, Any

from pydantic_core import ValidationError, from_json

from nbtools import keys
from nbtools.errors import RecordError
from nbtools.record import migrations
from nbtools.record.parts import Citation, Document, Image, Reasoning, Text, Variable
from nbtools.record.recipe import Recipe
from nbtools.record.setup import Definition, Json, Setup
from nbtools.record.turn import LOST, UNFINISHED, Alone, Call, Round, Shortening, Turn, Unsaved
from nbtools.record.usage import Usage
from nbtools.util.text import valid_unicode

if TYPE_CHECKING:
    from pydantic import TypeAdapter

MIME = "application/vnd.nbtools.turn+json"
VERSION = 2

# A call saves its first inner turns, as far as both of these allow, and a total for the rest.
MOST_INNER_TURNS = 100
INNER_CHARACTERS = 1_000_000

# Only what is named here is saved. A field that is at its default is left out.
SAVED_FIELDS: dict[type, str] = {
    Turn: """id chat parent history_digest context_tokens imported parts setup rounds status error
        duration offset withheld replay_failed compaction""",
    Setup: "system tools answer_tool max_tokens temperature effort extra_body_digest",
    Definition: "name description parameters by_provider",
    Round: """purpose choice instruction shortening blind unsent parts stop usage native origin
        prefix model host protocol scripted replayed retries notes started first_token ended
        narrowed unforced schema_mode keyless""",
    Shortening: """summarized_turns digest dropped_turns stubbed_calls stubbed_questions cut_to
        context_tokens is_guess""",
    Usage: "input output cached cache_write reasoning searches cost estimated",
    Call: """type name id written_name written problem real_names native by_provider status
        content cut images documents ref stale_name turns output summary traceback alone asked
        started ended recipe sources unsaved""",
    Unsaved: "turns failed usage",
    Recipe: """function builtin args kwargs as_written taken variables on_executor awaited streamed
        drained items_read has_value""",
    Alone: "cause reason",
    Text: "type text citations",
    Citation: "url title quote start end",
    Reasoning: "type text",
    Variable: "type name text cut",
    Image: "type mime data name about source",
    Document: "type name mime data text about text_limit",
}


def dump(turn: Turn) -> Json:
    # The turn is one string because JupyterLab's save sorts keys and rounds numbers.
    text = json.dumps(_plain(turn), ensure_ascii=False, separators=(",", ":"), default=str)
    return {"version": VERSION, "json": keys.hide(valid_unicode(text))}


def load(record: object) -> Turn:
    match record:
        case {"version": int(version)} if version > VERSION:
            raise RecordError(
                f"the record has version {version} and this nbtools reads up to {VERSION}; "
                "upgrade nbtools"
            )
        case {"version": int(version), "json": str(text)} if version >= 1:
            turn = from_fields(_upgraded(text, version))
            turn.live.saved_version = version
            return turn
    raise RecordError("the record is damaged: it needs a version and a json string")


def to_fields(record: object, without: Container[str] = ()) -> Any:
    """A turn, or any part of one, as JSON in which keys have yet to be hidden."""
    return _plain(record, without)


def from_fields(fields: object) -> Turn:
    """The turn that `to_fields` of this version gave."""
    turn = _validated(fields)
    _check(turn)
    _revive(turn)
    return turn


def _plain(value: Any, without: Container[str] = ()) -> Any:
    """Records as dicts. Anything else, such as a schema, is JSON already."""
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    kind: type = Turn if isinstance(value, Turn) else type(value)
    if kind not in SAVED_FIELDS:
        return value
    fields = _inner_turns(value) if kind is Call and value.turns else {}
    for name, default in _defaults(kind).items():
        item = getattr(value, name)
        if item != default and name not in without and name not in fields:
            fields[name] = _plain(item)
    return fields


def _inner_turns(call: Call) -> Json:
    """The fields `turns` and `unsaved`, within the bounds."""
    kept = []
    room = INNER_CHARACTERS
    for turn in call.turns[:MOST_INNER_TURNS]:
        fields = _plain(turn)
        room -= len(json.dumps(fields, ensure_ascii=False, default=str))
        if room < 0:
            break
        kept.append(fields)
    rest = call.turns[len(kept) :]
    if not rest:
        return {"turns": kept}
    earlier = call.unsaved or Unsaved(0, 0, Usage())
    unsaved = Unsaved(
        earlier.turns + len(rest),
        earlier.failed + sum(not turn.ended_well for turn in rest),
        sum((turn.usage for turn in rest), earlier.usage),
    )
    return {"turns": kept, "unsaved": _plain(unsaved)}


@functools.cache
def _defaults(kind: type) -> dict[str, object]:
    """Each saved field, with the value at which it is left out."""
    declared = {field.name: field for field in dataclasses.fields(kind)}
    defaults: dict[str, object] = {}
    for name in SAVED_FIELDS[kind].split():
        field = declared[name]
        if name == "type":
            defaults[name] = dataclasses.MISSING
        elif field.default_factory is not dataclasses.MISSING:
            defaults[name] = field.default_factory()
        else:
            defaults[name] = field.default
    return defaults


def _upgraded(text: str, version: int) -> object:
    # pydantic's own parser stops at 200 levels, and a reply may itself have nearly that many.
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise RecordError(f"the record is damaged at json: {error}") from None
    try:
        return migrations.upgrade(fields, version)
    except (AttributeError, LookupError, TypeError, ValueError):
        raise RecordError(f"the record is damaged: it is no turn of version {version}") from None


def _validated(fields: object) -> Turn:
    try:
        return _adapter().validate_python(fields)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "json"
        raise RecordError(f"the record is damaged at {where}: {first['msg']}") from None


@functools.cache
def _adapter() -> "TypeAdapter[Turn]":
    from pydantic import TypeAdapter

    return TypeAdapter(Turn)


def _check(turn: Turn) -> None:
    """Refuse what no recorder would have written, and later requests could not be built from."""
    if not turn.chat or turn.status == "running":
        raise RecordError("the record is damaged: it holds no finished turn")
    _check_times(turn.duration, turn.offset)
    for round in turn.rounds:
        _check_times(round.started, round.first_token, round.ended)
    for call in turn.calls:
        _check_call(call)


def _check_call(call: Call) -> None:
    if call.status in UNFINISHED or not call.content:
        raise RecordError("the record is damaged: a call has no result")
    if not call.problem and not _is_object(call.written):
        raise RecordError("the record is damaged: a call's arguments are not a JSON object")
    _check_times(call.asked, call.started, call.ended)
    for inner in call.turns:
        _check(inner)


def _check_times(*times: float | None) -> None:
    for time in times:
        if time is not None and not math.isfinite(time):
            raise RecordError("the record is damaged: a time is not a number")


def _is_object(text: str) -> bool:
    try:
        return isinstance(from_json(text), dict)
    except ValueError:
        return False


def _revive(turn: Turn) -> None:
    """Fill in what stands for the objects of the kernel in which the turn ran."""
    results = [call.ref for call in turn.calls if call.ref]
    turn.live.objects = dict.fromkeys(turn.variables + results, LOST)
    if turn.answer:
        turn.live.value = turn.answer.arguments
    for call in turn.calls:
        for inner in call.turns:
            _revive(inner)
