"""Keep the finished rows of a large `map` compressed in memory.

A turn is a few dozen small objects, and the rows of one map differ in little. So each is pickled,
and compressed against the first. The user's own objects are never pickled: the row keeps them as
they are. The bytes never leave the process, so nothing that is unpickled comes from outside.
"""

import dataclasses
import functools
import io
import pickle
import zlib
from collections.abc import Iterator
from typing import Any

from nbtools.batch.gist import Gist, gist_of
from nbtools.record import Setup, Turn, Usage
from nbtools.record.services import Origin

_PLAIN = frozenset({type(None), bool, int, float, str, bytes, tuple, list, dict})
# Anything this long is probably shared between the rows, as the head of a request is.
_LONGEST_COPIED = 4096


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class _Packed:
    """All of one turn."""

    compressed: bytes
    sample: bytes
    """What it was compressed against."""
    kept: tuple[object, ...]
    """The objects to which the pickle only refers."""
    usage: Usage
    gist: Gist


class _Field:
    """An attribute that is read from the unpacked turn."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, turn: "PackedTurn | None", owner: type | None = None) -> Any:
        if turn is None:
            return self
        return getattr(_unpack(turn.packed), self._name)


class PackedTurn(Turn):
    """A finished turn that is unpacked whenever more than its outcome is read."""

    packed: _Packed

    @property
    def usage(self) -> Usage:
        return self.packed.usage

    @property
    def gist(self) -> Gist:
        return self.packed.gist

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (Turn,), vars(_unpack(self.packed))


for _name in ("live", *(field.name for field in dataclasses.fields(Turn))):
    setattr(PackedTurn, _name, _Field(_name))


class Packer:
    """Packs the rows of one map. Any thread may use it."""

    def __init__(self) -> None:
        self._sample = b""

    def pack(self, turn: Turn) -> Turn:
        if isinstance(turn, PackedTurn):
            return turn
        file = io.BytesIO()
        pickler = _Pickler(file, turn)
        pickler.dump(turn)
        sample = self._sample = self._sample or file.getvalue()
        compressor = zlib.compressobj(zdict=sample)
        compressed = compressor.compress(file.getvalue()) + compressor.flush()
        packed = _Packed(compressed, sample, tuple(pickler.kept), turn.usage, gist_of(turn))
        row = object.__new__(PackedTurn)
        for name, value in {"packed": packed, "status": turn.status, "error": turn.error}.items():
            object.__setattr__(row, name, value)
        return row


class _Pickler(pickle.Pickler):
    """Pickles the record, and sets aside whatever is the user's or is shared with other rows."""

    def __init__(self, file: io.BytesIO, turn: Turn) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.kept: list[object] = []
        self._users = {id(value) for value in _users_objects(turn) if value is not None}

    def reducer_override(self, value: Any) -> Any:
        # An ordinary copy of a call has no way back to its chat, but this one must.
        if type(value) is Origin:
            return Origin, (value.owner, value.turn)
        return NotImplemented

    def persistent_id(self, value: Any) -> int | None:
        kind = type(value)
        if id(value) not in self._users:
            if kind is str or kind is bytes:
                if len(value) <= _LONGEST_COPIED:
                    return None
            # The record's classes themselves are pickled by name.
            elif kind in _PLAIN or _is_of_the_record(value if kind is type else kind):
                return None
        self.kept.append(value)
        return len(self.kept) - 1


class _Unpickler(pickle.Unpickler):
    """Puts back what `_Pickler` set aside."""

    kept: tuple[object, ...]

    def persistent_load(self, pid: int) -> object:
        return self.kept[pid]


# The attributes of one row are mostly read together.
@functools.lru_cache(maxsize=32)
def _unpack(packed: _Packed) -> Turn:
    pickled = zlib.decompressobj(zdict=packed.sample).decompress(packed.compressed)
    unpickler = _Unpickler(io.BytesIO(pickled))
    unpickler.kept = packed.kept
    turn: Turn = unpickler.load()
    return turn


@functools.lru_cache(maxsize=256)
def _is_of_the_record(kind: type) -> bool:
    return kind is not Setup and str(kind.__module__).startswith("nbtools.record.")


def _users_objects(turn: Turn) -> Iterator[object]:
    """These must stay the same objects, even where they are plain lists or dicts."""
    yield turn.value
    yield from turn.live.objects.values()
    for call in turn.calls:
        yield call.value
        for inner in call.turns:
            yield from _users_objects(inner)
