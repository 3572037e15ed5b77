"""Replay for the chats inside a replayed turn's tools.

The tool runs for real, and each chat that it asks is served from the turns that the saved call
holds. So a replayed notebook sends nothing, at any depth.
"""

import threading
from collections.abc import Callable, Mapping

from nbtools.models.model import Context, Model
from nbtools.models.replay import Recording, ReplayModel
from nbtools.record import Call, Reply, Turn


class InnerReplayModel(Model):
    """Stands in for an inner chat's model. The rows of a map share it, and each has a replay."""

    def __init__(self, recording: Recording, real: Callable[[], Model]) -> None:
        self._recording = recording
        self._real = real
        self._replays: dict[Turn, ReplayModel] = {}
        self._lock = threading.Lock()

    @property
    def context_tokens(self) -> int | None:
        # The question is not known yet, so this is that of the next saved turn.
        return self._recording.context_tokens("", None)

    @property
    def is_replaying(self) -> bool:
        return all(replay.is_replaying for replay in list(self._replays.values()))

    def reply(self, context: Context) -> Reply:
        return self._replay_of(context.recorder.turn).reply(context)

    def saved_results(self, context: Context) -> Mapping[Call, Call]:
        return self._replay_of(context.recorder.turn).saved_results(context)

    def round_settled(self, context: Context) -> None:
        self._replay_of(context.recorder.turn).round_settled(context)

    def inside(self, call: Call, turn: Turn, own: Callable[[], Model]) -> Model:
        return self._replay_of(turn).inside(call, turn, own)

    def _replay_of(self, turn: Turn) -> ReplayModel:
        with self._lock:
            if turn not in self._replays:
                self._replays[turn] = ReplayModel(self._recording, turn.question, None, self._real)
            return self._replays[turn]
