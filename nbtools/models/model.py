"""What the loop needs of a model. `HttpModel` and `ReplayModel` are the two kinds."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from nbtools.models.budget import Budget
from nbtools.models.throttle import Throttle
from nbtools.record import Call, Reply, Round, Setup, Turn
from nbtools.record.recorder import Recorder
from nbtools.settings import Settings
from nbtools.stopping.token import CancelToken

Report = Callable[[str, bool], None]
"""Takes a line about slow work, and whether the next line should replace it."""

KEPT_REPLY_BYTES = 1 << 20


@dataclass(frozen=True, eq=False, repr=False)
class Context:
    """One turn, as its model sees it."""

    history: Sequence[Turn]
    """The turns before this one."""
    recorder: Recorder
    settings: Settings
    token: CancelToken
    ask_key: Callable[[str], str | None]
    """Shows the user a prompt for a key. It gives None if nobody is there."""
    report: Report
    throttle: Throttle | None = None
    kept_reply_bytes: int = KEPT_REPLY_BYTES
    """How much of a good reply's body `round.reply` keeps."""
    budget: Budget = field(default_factory=Budget)


class EndedAsSaved(Exception):
    """Leaves the loop once replay has ended a turn where its saved one ended early."""


class Model(ABC):
    """A source of replies. Many threads may use one at once, each for a turn of its own."""

    @property
    def context_tokens(self) -> int | None:
        """The size of its context, where that is known before the first request."""
        return None

    def could_have_sent(self, round: Round) -> bool:
        """Whether an earlier round went to this model, so that its context is this one's."""
        return False

    def recall_context(self, round: Round) -> None:
        """Take the size of the context from a restored round that was shortened to fit it."""
        return None

    def check_offer(self, setup: Setup) -> None:
        """Raise ConfigError if it is known in advance that these tools cannot be offered."""
        return None

    def prepare(self, report: Report, token: CancelToken) -> str:
        """Do any slow work that must come before a request, such as a download.

        Returns the name of the model that will answer, if only that work could tell.
        """
        return ""

    @abstractmethod
    def reply(self, context: Context) -> Reply:
        """The whole reply for the round that has just started.

        It tells `context.recorder` of its progress, and raises `Stopped` once the token is
        cancelled, or an `nbtools.Error` if there can be no reply.
        """

    # Only a model that replays has anything to add to the rest of a round.

    @property
    def is_replaying(self) -> bool:
        """Whether its replies still come from a saved turn."""
        return False

    def replay_compaction(self, context: Context) -> bool:
        """End a compaction as its saved turn ended, or return False if the model must be asked."""
        return False

    def saved_results(self, context: Context) -> Mapping[Call, Call]:
        """The pending calls that must not run, each with the saved call whose result it gets."""
        return {}

    def inside(self, call: Call, turn: Turn, own: Callable[[], "Model"]) -> "Model":
        """The model for a chat that is asked inside a call of `turn`. `own` gives that chat's."""
        return own()

    def for_turn(self, question: str) -> "Model":
        """What `inside` gave, for one turn. A replay follows one turn, and a map has many."""
        return self

    def round_settled(self, context: Context) -> None:
        """Every call of the round has ended. Like `reply`, this may raise `EndedAsSaved`."""
        return None
