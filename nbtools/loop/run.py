"""The only loop: ask the model, run the calls, repeat."""

from collections.abc import Callable

from nbtools.errors import Error, ModelError
from nbtools.protocols.base import demand, forces, names_tool
from nbtools.record import Call, Round, Turn, TurnStatus
from nbtools.running.runner import Runner
from nbtools.running.threads import Home
from nbtools.util.text import one_line

REPAIRS = 2
OUT_OF_ROUNDS = "There are no more tool calls in this turn. Answer now with what you have."


def run(
    turn: Turn,
    reply: Callable[[Round], None],
    runner: Runner,
    home: Home,
    choice: str,
    max_rounds: int,
) -> None:
    """Carry `turn` to its end. However that comes, the turn is left closed and whole."""
    try:
        with home.noticing_interrupts():
            status = _rounds(turn, reply, runner, choice, max_rounds)
    except Error as error:
        turn.close("failed", str(error))
        error.turn = turn
        raise
    except Exception as error:
        turn.close("failed", one_line(f"{type(error).__name__}: {error}", 300))
        raise
    except BaseException:
        turn.close("interrupted")
        raise
    turn.close(status)
    if answer := turn.answer:
        turn.value = answer.value


def _rounds(
    turn: Turn, reply: Callable[[Round], None], runner: Runner, choice: str, max_rounds: int
) -> TurnStatus:
    answer = turn.setup.answer_tool
    usual = "auto" if not answer else answer if len(turn.setup.tools) == 1 else "required"
    choice, instruction = usual if choice == "auto" else choice, ""
    used = repairs = 0
    reminded = False
    while True:
        if spent := used >= max_rounds:
            choice, instruction = answer or "none", instruction or OUT_OF_ROUNDS
        round = Round(choice, instruction, started=turn.clock())
        turn.rounds.append(round)
        reply(round)
        round.ended = turn.clock()
        called = [runner.identify(call) for call in round.calls]

        if round.stop in ("truncated", "refused"):
            _skip(
                round.calls,
                f"the reply was {'cut off' if round.stop == 'truncated' else 'refused'}",
            )
            return round.stop
        if choice == "none" and (spent or round.stop != "pause"):
            _skip(round.calls, "tools were turned off for this request")
            return "limit" if spent else "done"
        if round.stop == "pause" and not spent:
            used, instruction = used + 1, ""
            continue
        if forces(choice) and not (choice in called if names_tool(choice) else called):
            _skip(round.calls, "it is not the tool that was asked for")
            if reminded:
                raise ModelError(
                    f"The model ignored this twice: {demand(choice)} Try another model."
                )
            # A model that answered in prose has all it needs for the structured answer.
            choice = answer if answer and choice == "required" else choice
            reminded, instruction = True, demand(choice)
            continue
        if not called:
            return "done"

        answers = [call for call in round.calls if call.written_name == answer]
        if spent:
            _skip([c for c in round.calls if c not in answers], "no rounds were left")
        elif len(answers) < len(round.calls):
            _skip(answers, "give the answer on its own, once you have seen the other results")
            answers = []
        if any(call.arguments != answers[0].arguments for call in answers):
            _skip(answers, "give exactly one answer")
        runner.run(round.calls)
        if any(call.status == "ok" for call in answers):
            return "limit" if spent else "done"
        if answers and (repairs := repairs + 1) > REPAIRS:
            raise ModelError(f"No valid {answers[0].name} in {repairs} tries. {answers[0].summary}")
        used += not answers
        choice, instruction, reminded = answer if answers else usual, "", False


def _skip(calls: list[Call], why: str) -> None:
    for call in calls:
        call.summary = f"Not run: {why}"
        call.close("skipped", f"{call.summary}.")
