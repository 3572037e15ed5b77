"""Shorten a history because the user asks.

The summary needs a place in the record, so a compaction is a turn. It has only summary rounds, and
adds no message to later requests. Like any turn, it is saved, replayed and can be taken out again.
"""

from collections.abc import Sequence

from nbtools.loop.run import TurnRun
from nbtools.loop.summaries import Summarizer
from nbtools.record import Shortening, Turn, TurnStatus, history_digest
from nbtools.running.caller import Caller

QUESTION = "Compact the history."


def is_needless(history: Sequence[Turn]) -> bool:
    """Whether there is no turn that a compaction has not summed up already."""
    digest = history_digest(history)
    done = [turn for turn in history if turn.compaction and turn.ended_well]
    return digest in [history_digest([]), *(turn.history_digest for turn in done)]


class CompactionRun(TurnRun):
    """A turn that sums up all the turns before it."""

    is_compaction = True

    def _rounds(self, caller: Caller) -> TurnStatus:
        model = self._plan.model
        context = self._context(caller)
        if not model.replay_compaction(context):
            basis = Shortening(context_tokens=self.turn.context_tokens)
            Summarizer(model, context, basis).cover(sum(bool(turn.digest) for turn in self.history))
        return "done"
