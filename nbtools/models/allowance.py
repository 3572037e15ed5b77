"""Which images and PDFs an endpoint is sent, and what its refusals teach about that.

A refusal costs no more than it must:

- A model that takes no images, or no PDFs, gets a quirk, and words in the place of each.
- A request with too many images, or too many bytes, loses the oldest.
- Any other complaint is taken to be about one file. The files that the server has not yet accepted
  are left out in turn.

Only the limit or the omission that got the request through is remembered.
"""

import re
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from nbtools.errors import RequestError
from nbtools.models import remedies
from nbtools.protocols import attachments
from nbtools.protocols.attachments import Held, Place
from nbtools.protocols.base import Quirk, Quirks
from nbtools.record import Attachment, Call, Document, Image, Round, Turn
from nbtools.util.text import count

_ABOUT_IMAGES = re.compile(r"(?<![a-z])(image|vision|multi-?modal)")
_ABOUT_PDFS = re.compile(r"(?<![a-z])(pdf|document(?!ation)|files?(?![a-z]))")
# These name no kind of part. The first is Groq's and the last is Ollama's.
_TEXT_ONLY = re.compile(r"content\W* (must|should) be a (valid )?string|invalid message format")
_UNSUPPORTED = re.compile(
    r"(not|n't|only) (\w+ )?(support|allowed|enabled|accept)|no endpoints found|takes no"
    r"|unknown (variant|part)|not an? (\w+ )?(multi-?modal|vision|vlm)|at most 0 "
    r"|(invalid|unsupported) (content|part|value)|unsupported \w+ input"
)
_ONE_FILE = re.compile(r"format|size|dimension|pixel|pages|corrupt|encrypt|password|decod|animated")
_TOO_MANY = re.compile(
    r"too (many images|much media)|number of (input )?images|(at most|up to|than|of) [1-9]\d* image"
)
_NUMBER = re.compile(r"(?<![\w.\[])\d+(?![\w\]]|\.\w)")

# Each trial is a request, so only this many files are tried one by one.
_MOST_TRIALS = 8
# Below this, the files are not why a request is too large.
_LEAST_BLAMED_BYTES = 500_000
_MOST_NAMED = 5


@dataclass
class Allowance:
    """What a chat has learned of one endpoint's limits."""

    most_images: int | None = None
    most_bytes: int | None = None
    refused: weakref.WeakSet[Attachment] = field(default_factory=weakref.WeakSet)
    told: weakref.WeakSet[Attachment] = field(default_factory=weakref.WeakSet)
    """The user has been told that these are left out."""


class Selection:
    """The attachments of one round's request, through all of its attempts."""

    def __init__(self, allowance: Allowance, turns: Sequence[Turn], origin: str) -> None:
        self._allowance = allowance
        self._turns = turns
        self._origin = origin
        self._reasons: dict[Held, str] = {}
        """Why each one that the latest attempt left out was left out."""
        self._on_trial: dict[type, Sequence[Attachment]] = {}
        self._trials: dict[type, Iterator[Sequence[Attachment]]] = {}
        self._images_on_trial: int | None = None
        self._bytes_on_trial: int | None = None

    def left_out(self, quirks: Quirks) -> frozenset[Place]:
        """Choose what the next attempt leaves out."""
        self._reasons = {}
        if self._has_limits(quirks):
            images = size = 0
            for held in reversed(list(attachments.held_in(self._turns))):
                reason = self._reason(held.part, quirks) or self._excess(held.part, images, size)
                if reason:
                    self._reasons[held] = reason
                    continue
                size += len(held.part.data)
                if isinstance(held.part, Image):
                    images += 1
        return frozenset(held.place for held in self._reasons)

    def _has_limits(self, quirks: Quirks) -> bool:
        """Most endpoints have none, and their histories need not be searched."""
        allowance = self._allowance
        if "no_images" in quirks or "no_pdfs" in quirks:
            return True
        learned = allowance.most_images or allowance.most_bytes or allowance.refused
        return bool(learned or self._on_trial or self._images_on_trial or self._bytes_on_trial)

    def _reason(self, part: Attachment, quirks: Quirks) -> str:
        if isinstance(part, Image) and "no_images" in quirks:
            return "The model takes no images"
        if isinstance(part, Document) and "no_pdfs" in quirks:
            return "This endpoint takes no PDFs"
        if part in self._allowance.refused or part in self._on_trial.get(type(part), ()):
            return "The server refused the file"
        return ""

    def _excess(self, part: Attachment, newer_images: int, newer_bytes: int) -> str:
        most_images = self._images_on_trial or self._allowance.most_images
        most_bytes = self._bytes_on_trial or self._allowance.most_bytes
        if most_images and isinstance(part, Image) and newer_images >= most_images:
            return f"The server takes {count(most_images, 'image')} in a request"
        if most_bytes and newer_bytes + len(part.data) > most_bytes:
            return "The request was too large"
        return ""

    # After a refusal

    def missing_ability(self, error: RequestError) -> Quirk | None:
        """The quirk of a server that says it takes no PDFs, or no images, at all."""
        if not remedies.is_about_the_request(error):
            return None
        said = remedies.words(error)
        is_vague = bool(_TEXT_ONLY.search(said))
        if not is_vague and not _denies_the_kind(said):
            return None
        # Far more models take images than PDFs, so the PDFs are the first to go.
        if self._is_unproven(Document) and (is_vague or _ABOUT_PDFS.search(said)):
            return "no_pdfs"
        if self._is_unproven(Image) and (is_vague or _ABOUT_IMAGES.search(said)):
            return "no_images"
        return None

    def _is_unproven(self, kind: type) -> bool:
        """Whether the request holds files of this kind, and the server has never taken one."""
        sent = self._sent(kind)
        return bool(sent) and not any(map(self._was_accepted, sent))

    def narrow(self, error: RequestError) -> str:
        """Leave out what the server may have objected to. Returns what changed, in words."""
        said = remedies.words(error)
        if error.status == 413 and "per minute" not in said:
            return self._halve_the_bytes()
        if not remedies.is_about_the_request(error):
            return ""
        images = len(self._sent(Image))
        if images > 1 and _TOO_MANY.search(said):
            stated = [int(number) for number in _NUMBER.findall(said)]
            most = max([n for n in stated if 0 < n < images], default=images // 2)
            self._images_on_trial = most
            return f"with only the latest {count(most, 'image')}"
        if _ABOUT_IMAGES.search(said) and self._try_another(Image):
            return "without an image that may be the cause"
        if _ABOUT_PDFS.search(said) and self._try_another(Document):
            return "with the text of a PDF that may be the cause"
        return ""

    def try_without_new_files(self) -> bool:
        """Leave out all that the server has not yet accepted. Returns whether there is any."""
        found = False
        for kind in (Image, Document):
            new = [held.part for held in self._sent(kind) if not self._was_accepted(held)]
            if new:
                self._on_trial[kind] = [*self._on_trial.get(kind, ()), *new]
                found = True
        return found

    def _halve_the_bytes(self) -> str:
        sizes = [len(held.part.data) for held in self._sent(Image) + self._sent(Document)]
        if sum(sizes) < _LEAST_BLAMED_BYTES:
            return ""
        self._bytes_on_trial = self._bytes_to_try(sum(sizes))
        return "with fewer of the files"

    def _bytes_to_try(self, refused_bytes: int) -> int:
        """Half as much, or more if that lets all that is new in this request stay."""
        round = self._turns[-1].rounds[-1]
        sent = self._sent(Image) + self._sent(Document)
        new_bytes = sum(len(held.part.data) for held in sent if held.carrier is round)
        if new_bytes == refused_bytes:
            return refused_bytes // 2
        return max(refused_bytes // 2, new_bytes)

    def _try_another(self, kind: type) -> bool:
        if kind not in self._trials:
            self._trials[kind] = iter(self._omissions(self._sent(kind)))
        omission = next(self._trials[kind], None)
        if omission is None:
            return False
        self._on_trial[kind] = omission
        return True

    def _omissions(self, sent: list[Held]) -> list[tuple[Attachment, ...]]:
        """What to try a request without, the least first."""
        suspects = [held.part for held in sent if not self._was_accepted(held)]
        omissions: list[tuple[Attachment, ...]] = [(part,) for part in suspects[::-1]]
        del omissions[_MOST_TRIALS:]
        omissions.append(tuple(suspects))
        omissions.append(tuple(held.part for held in sent))
        return list(dict.fromkeys(filter(None, omissions)))

    def _was_accepted(self, held: Held) -> bool:
        carrier = held.carrier
        if carrier is None or carrier.blind or carrier.unsent:
            return False
        return carrier.kept and carrier.origin == self._origin

    def _sent(self, kind: type) -> list[Held]:
        every = attachments.held_in(self._turns)
        return [held for held in every if type(held.part) is kind and held not in self._reasons]

    # For the record

    def unsent(self, round: Round) -> tuple[int, ...]:
        """As in `Round.unsent`, for the latest attempt."""
        if not self._reasons:
            return ()
        new = [held for held in attachments.held_in(self._turns[-1:]) if held.carrier is round]
        return tuple(index for index, held in enumerate(new) if held in self._reasons)

    def accepted(self, round: Round) -> list[str]:
        """The server took the latest attempt. Returns notes for the user on what it lacked."""
        allowance = self._allowance
        if self._images_on_trial:
            allowance.most_images = self._images_on_trial
        if self._bytes_on_trial:
            allowance.most_bytes = self._bytes_on_trial
        for parts in self._on_trial.values():
            allowance.refused.update(parts)
        names: dict[str, list[str]] = {}
        for held, reason in reversed(self._reasons.items()):
            if held.carrier is round or held.part not in allowance.told:
                sentence = f"{reason}, so {_what_went(held.part)}"
                names.setdefault(sentence, []).append(_name(held))
        allowance.told.update(held.part for held in self._reasons)
        return [f"{sentence} {_listed(named)}." for sentence, named in names.items()]


def _denies_the_kind(said: str) -> bool:
    """Whether a complaint is about a whole kind of part, and not one file or their number."""
    if _ONE_FILE.search(said) or _TOO_MANY.search(said):
        return False
    return bool(_UNSUPPORTED.search(said))


def _what_went(part: Attachment) -> str:
    if isinstance(part, Image):
        return "the model got a note in the place of"
    if attachments.pdf_text(part):
        return "the model got only the text of"
    return "the model got only a note, as there is no text in"


def _name(held: Held) -> str:
    owner, _ = held.place
    if isinstance(owner, Call) and not held.part.name:
        return f"an image from {owner.name}"
    return held.part.name


def _listed(names: list[str]) -> str:
    listed = ", ".join(names[:_MOST_NAMED])
    if len(names) > _MOST_NAMED:
        listed += f" and {len(names) - _MOST_NAMED} more"
    return listed
