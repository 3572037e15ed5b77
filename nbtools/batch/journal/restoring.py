"""Put the turns of an earlier run into a batch, and tell the user of them."""

import dataclasses
import time
from collections.abc import Iterable, Sequence

from nbtools.batch.batch import Batch, not_yet_asked
from nbtools.batch.journal import entries
from nbtools.loop.plan import Plan
from nbtools.record import Turn
from nbtools.record.services import Origin
from nbtools.running import validation
from nbtools.tools.names import Names
from nbtools.util.text import count

_ROWS_NAMED = 10


def has_a_reply(turn: Turn) -> bool:
    return turn.ended_well or any(round.stop for round in turn.rounds)


def restore(
    attempts: Iterable[tuple[str, Turn]],
    batch: Batch,
    keys: Sequence[str],
    plan: Plan,
    in_memory: Batch | None,
) -> bool:
    """Put in the turns of a journal, and return whether it has any reply, for whichever prompt."""
    indexes = {key: index for index, key in enumerate(keys)}
    originals = {turn.id: turn for turn in in_memory or ()}
    found = False
    for key, turn in attempts:
        if not has_a_reply(turn):
            continue
        found = True
        if key in indexes:
            batch.put(indexes[key], originals.get(turn.id) or _revived(turn, plan))
    return found


def take_over(earlier: Batch, batch: Batch, keys: Sequence[str]) -> None:
    """Put in another batch's turns for the same prompts, unless a row has got further."""
    prompts = earlier.prompts
    # Repeats of one prompt are told apart by their order in the call, not in a sorted list.
    order = {turn: place for place, turn in enumerate(earlier.given_turns)}
    rows = sorted(zip(prompts, earlier, strict=True), key=lambda row: order.get(row[1], len(order)))
    earlier_keys = entries.row_keys(prompt for prompt, _ in rows)
    turns = {key: turn for key, (_, turn) in zip(earlier_keys, rows, strict=True)}
    for index, key in enumerate(keys):
        turn = turns.get(key)
        if turn is not None and has_a_reply(turn) and _progress(turn) >= _progress(batch[index]):
            batch.put(index, turn)


def _progress(turn: Turn) -> tuple[bool, int, int]:
    if turn.ended_well:
        return True, 0, 0
    begun = sum(1 for call in turn.calls if call.started is not None)
    return False, begun, sum(1 for round in turn.rounds if round.stop)


def forget(batch: Batch) -> None:
    for index, prompt in enumerate(batch.given_prompts):
        if has_a_reply(batch[index]):
            batch.put(index, not_yet_asked(prompt))


def _revived(turn: Turn, plan: Plan) -> Turn:
    """Give a loaded turn its chat, the variables, and an instance of the schema as its value."""
    turn.live.objects.update(plan.objects)
    origin = Origin(plan.user.owner, turn)
    for call in turn.calls:
        call.live.origin = origin
    answer = turn.answer
    if answer and plan.setup.answer_tool:
        try:
            bound = validation.bind(answer, plan.tools[-1], Names([turn], plan.counts))
        except validation.InvalidCallError as error:
            # The row is then taken on from before its answer.
            failed = dataclasses.replace(turn, status="failed", error=str(error))
            failed.live.objects = turn.live.objects
            return failed
        turn.live.value = answer.live.value = bound.args[0]
    return turn


def summary(batch: Batch, read: entries.Reader) -> str:
    done = sum(1 for turn in batch if turn.ended_well)
    half_done = sum(1 for turn in batch if has_a_reply(turn)) - done
    age = in_words(time.time() - read.oldest)
    sentences = [f"Restored {done:,} of {count(len(batch), 'row')}, up to {age} old."]
    if half_done:
        sentences.append(f"Going on with {count(half_done, 'half-done row')}.")
    if read.damaged:
        sentences.append(
            f"Skipped {count(read.damaged, 'damaged line')} of the journal, "
            "whose requests and calls may be made again."
        )
    return " ".join([*sentences, doubts(batch)]).strip()


def doubts(batch: Batch) -> str:
    """Words on the calls that were cut short, in the rows that will now be taken on."""
    cut_short = [
        f"{call.name} in turns[{index}]"
        for index, turn in enumerate(batch)
        if not turn.ended_well and turn.rounds
        for call in turn.rounds[-1].calls
        if call.status == "interrupted"
    ]
    if not cut_short:
        return ""
    named = ", ".join(cut_short[:_ROWS_NAMED])
    if len(cut_short) > _ROWS_NAMED:
        named += f" and {len(cut_short) - _ROWS_NAMED:,} more"
    return (
        f"Cut short while running, and may have had effects: {named}. "
        "Such a call is not run again; the model is told, and may ask for a new one."
    )


def in_words(seconds: float) -> str:
    for unit, length in ("day", 86_400), ("hour", 3600), ("minute", 60):
        if seconds >= 2 * length:
            return count(int(seconds // length), unit)
    return count(max(int(seconds), 1), "second")
