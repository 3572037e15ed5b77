"""A chat that outgrows its context goes on.

NBTOOLS_FULL_SIZE=1 runs the long chats for 300 turns.
"""

import _thread
import bisect
import itertools
import os
import random

import pandas as pd
import pytest
from sample_files import image

import nbtools
from nbtools import Chat, ContextError
from nbtools.loop.plan import Options
from nbtools.models.replay import Recording, ReplayModel
from nbtools.record import saved
from nbtools.running.caller import run_blocking
from nbtools.testing import Failure, Provider, Reply, call

TURNS = 300 if os.environ.get("NBTOOLS_FULL_SIZE") else 40
WORDS = {
    "english": ["sales", "rose", "in", "the", "north", "while", "returns", "fell"],
    "digits": ["1048576", "3.14159", "2026-01-04", "99"],
    "chinese": ["销售额", "上升了", "北方地区", "退货"],
}
each_protocol = pytest.mark.parametrize("wire", ["chat", "messages", "responses"])


def words(size, kind="english", seed=0):
    return " ".join(random.Random(seed).choices(WORDS[kind], k=size))[:size]


def report(size: int, kind: str = "english", seed: int = 0) -> str:
    return words(size, kind, seed)


def numbers(size: int) -> pd.DataFrame:
    return pd.DataFrame({"n": range(size), "words": words(40)})


def total(values: pd.DataFrame) -> int:
    return int(values.n.sum())


def wants_summary(request):
    return "Write only the summary" in request.question


def analyst(request, summary="The gist.", answer=900):
    """It calls for the report whose size and kind end the question, and then answers."""
    if wants_summary(request):
        return summary
    if request.results:
        return Reply(words(answer), reasoning="So.", chunk=1000)
    *_, seed, kind, size = request.question.split()
    wanted = call("report", size=int(size), kind=kind, seed=int(seed))
    return Reply(calls=[wanted], reasoning="I need the report.")


def serving(*steps, context=16_000, default=analyst, **options):
    return Provider(*steps, default=default, context=context, bind_thinking=True, **options)


def chat_on(server, wire="chat", **settings):
    tools = [report, numbers, total]
    return Chat("m", base_url=server.url, protocol=wire, tools=tools, retries=0, **settings)


def ask_many(chat, number, kind="english", size=6000):
    for seed in range(len(chat.turns), len(chat.turns) + number):
        assert chat.ask(f"Report {seed} {kind} {size}").status == "done"


def summaries(chat):
    return [round for turn in chat.turns for round in turn.rounds if round.purpose == "summary"]


def copies(turns):
    return [saved.load(saved.dump(turn)) for turn in turns]


def repeated(before, body):
    """The share of a body that repeats the start of the one before."""
    same = bisect.bisect(range(len(body)), False, key=lambda at: before[:at] != body[:at])
    return same / len(body)


def shown(turn):
    return turn._repr_mimebundle_()["text/html"]


@each_protocol
@pytest.mark.parametrize("is_stated", [True, False], ids=["stated", "unstated"])
def test_a_long_chat_goes_on_and_pays_for_few_refusals(wire, is_stated):
    with serving(states_context=is_stated) as server:
        chat = chat_on(server, wire)
        sizes = random.Random(1)
        for _ in range(TURNS):
            ask_many(chat, 1, sizes.choice(list(WORDS)), sizes.choice([2000, 6000, 20_000]))
    assert all("context" in words or "too long" in words for words in server.refusals)
    assert 1 <= len(server.refusals) <= (2 + TURNS // 50 if is_stated else TURNS // 8)
    assert 1 <= len(summaries(chat)) <= TURNS // 5
    assert b"The gist." in server.requests[-1].raw
    assert b"Report 0 " not in server.requests[-1].raw
    assert all("to fit the context" not in turn.calls[0].content for turn in chat.turns)


def test_a_chat_that_fits_is_sent_whole():
    with serving(Failure(400, "prompt is too long: 17000 tokens > 16000 maximum")) as server:
        chat = chat_on(server)
        with pytest.raises(ContextError):
            chat.ask("Teach me the size")
        ask_many(chat, 7)
    assert (
        chat.turns[-1].context_tokens == 16_000 and chat.turns[-1].rounds[-1].usage.input > 10_000
    )
    assert not any(round.shortening for turn in chat.turns for round in turn.rounds)


@each_protocol
def test_most_of_each_request_repeats_the_one_before(wire):
    with serving(context=64_000, default=lambda request: analyst(request, answer=200)) as server:
        ask_many(chat_on(server, wire), max(TURNS // 3, 25), size=20_000)
    bodies = [request.raw for request in server.requests]
    shares = [repeated(*pair) for pair in itertools.pairwise(bodies)]
    assert server.refusals and sum(shares) / len(shares) > 0.8


@each_protocol
def test_one_long_turn_and_its_first_result_by_name(wire):
    steps = [call("numbers", size=70 + index) for index in range(9)]
    with serving(*steps, call("total", values="numbers_1"), "Done.", context=3000) as server:
        turn = chat_on(server, wire).ask("Go")
    assert turn.text == "Done." and turn.calls[-1].value == sum(range(70))
    assert b"left out to fit the context. Its name is numbers_1.]" in server.requests[-1].raw
    assert "old results stubbed" in shown(turn)


@each_protocol
def test_a_result_that_is_too_large_alone_is_cut_and_shown_so(wire):
    with serving(context=4000) as server:
        chat = chat_on(server, wire, max_result=100_000)
        turn = chat.ask("Report 0 chinese 50000")
        [sent] = server.requests[-1].results
        ask_many(chat, 1, size=100)
    assert 500 < len(sent) < 4000 and "cut to fit the context" in sent
    assert len(turn.calls[0].content) >= 50_000
    assert f"The model received · {len(sent):,} characters, cut from" in shown(turn)
    assert len(server.refusals) == 1


def test_the_servers_own_count_is_believed_over_the_estimate():
    full = Reply("Noted.", usage=(1790, 2, 0))
    with serving(Failure(400, "prompt is too long: 3000 tokens > 2048 maximum"), full) as server:
        chat = chat_on(server)
        with pytest.raises(ContextError):
            chat.ask("Teach me the size")
        chat.ask(words(3000))
        turn = chat.ask("Report 0 english 100")
    assert turn.rounds[0].purpose == "summary" and not server.refusals


def test_old_variables_and_files_become_stubs(tmp_path):
    picture = tmp_path / "a.png"
    picture.write_bytes(image())
    with serving(context=4000, default="Seen.") as server:
        chat = chat_on(server)
        for index in range(5):
            chat.ask(f"Look {index}", variables={f"notes{index}": words(1500)}, attach=picture)
    last = server.requests[-1]
    assert b"The rest of notes0 is left out" in last.raw and b"Look 0" in last.raw
    assert b"The attachment a.png is left out" in last.raw and 0 < len(last.attachments) < 4
    assert words(1500) in last.question


@each_protocol
@pytest.mark.parametrize("is_stated", [True, False], ids=["stated", "unstated"])
def test_a_question_that_cannot_fit_spoils_nothing(wire, is_stated):
    with serving(states_context=is_stated) as server:
        chat = chat_on(server, wire)
        ask_many(chat, 3)
        before = server.requests[-1].raw
        with pytest.raises(ContextError):
            chat.ask(words(200_000))
        ask_many(chat, 1)
    assert server.requests[-1].raw.startswith(before[:-2])
    assert not summaries(chat)


@pytest.mark.parametrize("failure", [Failure(500), "", Reply("No.", stop="refusal")])
def test_turns_are_left_out_while_no_summary_comes(failure):
    summary = failure
    with serving(context=3000, default=lambda request: analyst(request, summary)) as server:
        chat = chat_on(server)
        ask_many(chat, 14, size=400)
        assert b"turns had to be left out" in server.requests[-1].raw
        assert "turns left out" in shown(chat.turns[-1])
        assert "as a summary" not in shown(chat.turns[-1])
        summary = "The gist."
        ask_many(chat, 10, size=400)
    assert b"The gist." in server.requests[-1].raw
    assert b"turns had to be" not in server.requests[-1].raw


def test_a_summary_is_counted_and_is_no_part_of_the_answer():
    with serving(context=3000) as server:
        chat = chat_on(server)
        ask_many(chat, 14, size=400)
    turn = next(turn for turn in chat.turns if len(turn.rounds) > 2)
    assert turn.usage.input > sum(round.usage.input for round in turn.reply_rounds)
    assert turn.text == words(900)
    assert "sums up the first" in shown(turn) and "The gist." in shown(turn)


def test_a_summary_goes_with_any_turn_that_it_covers():
    def quoting(request):
        return analyst(request, "A secret." if "secret" in request.question else "The gist.")

    with serving(context=3000, default=quoting) as server:
        chat = chat_on(server)
        chat.ask("The secret 0 english 400")
        ask_many(chat, 20, size=400)
        assert b"A secret." in server.requests[-1].raw
        del chat.turns[0]
        sent = len(server.requests)
        ask_many(chat, 1, size=400)
    assert not any(b"secret" in request.raw for request in server.requests[sent:])


def test_a_larger_model_gets_the_whole_history_again():
    with serving(context=3000) as small, serving(context=100_000) as large:
        chat = chat_on(small)
        ask_many(chat, 14, size=400)
        chat.configure("larger", base_url=large.url)
        ask_many(chat, 1)
    assert b"Report 0 " in large.requests[0].raw and b"to fit" not in large.requests[0].raw


def replayed(server, wire, turns):
    recording = Recording(dict.fromkeys(copies(turns)), live=False)
    chat = chat_on(server, wire)
    for turn in turns:
        plan = chat.plan(Options(), ReplayModel(recording, turn.question, None, chat.route.model))
        run_blocking(
            chat.compaction(plan) if turn.compaction else chat.question(plan, turn.question)
        )
    return chat


@each_protocol
@pytest.mark.parametrize("is_stated", [True, False], ids=["stated", "unstated"])
def test_resume_and_replay_send_the_same_request(wire, is_stated):
    with serving(context=4000, states_context=is_stated) as server:
        chat = chat_on(server, wire)
        ask_many(chat, 3, size=3000)
        chat.compact()
        ask_many(chat, 16, size=3000)
        sent = len(server.requests)
        resumed = chat_on(server, wire)
        resumed.restore(copies(chat.turns))
        again = replayed(server, wire, chat.turns)
        assert len(server.requests) == sent
        assert [each.text for each in summaries(again)] == [each.text for each in summaries(chat)]
        assert len(summaries(again)) > 1 and again.usage == chat.usage
        turns = [each.ask("Report 99 english 30000") for each in (chat, resumed, again)]
    first, *others = [(turn.reply_rounds[0].request, turn.calls[0].content) for turn in turns]
    assert others == [first, first]


@each_protocol
def test_compact_sums_up_now_and_can_be_undone(wire):
    with serving(context=100_000) as server:
        chat = chat_on(server, wire)
        assert chat.compact() is None
        ask_many(chat, 3)
        assert chat.compact().text == "The gist."
        assert chat.compact() is None
        ask_many(chat, 2)
        assert b"The gist." in server.requests[-1].raw
        assert b"Report 2 " not in server.requests[-1].raw
        assert b"Compact" not in server.requests[-1].raw
        del chat.turns[3]
        ask_many(chat, 1)
    assert b"Report 0 " in server.requests[-1].raw and not server.refusals


def test_a_summary_whose_request_is_too_large_is_made_in_parts():
    with serving(context=100_000) as large, serving(context=2000) as small:
        chat = chat_on(large)
        ask_many(chat, 12)
        chat.configure(base_url=small.url)
        turn = chat.compact()
    taken = "".join(each.request["messages"][0]["content"] for each in turn.rounds if each.stop)
    assert small.refusals and "The summary so far:\nThe gist." in taken
    assert all(taken.count(f"User: Report {seed} ") == 1 for seed in range(12))


def test_a_compaction_that_fails_changes_nothing():
    with serving(default=lambda request: analyst(request, Failure(500))) as server:
        chat = chat_on(server)
        ask_many(chat, 2)
        before = server.requests[-1].raw
        with pytest.raises(nbtools.RequestError):
            chat.compact()
        ask_many(chat, 1)
    assert server.requests[-1].raw.startswith(before[:-2])
    assert b"Compact" not in server.requests[-1].raw


def test_an_interrupt_during_a_summary_leaves_a_chat_that_goes_on():
    def interrupted(request):
        _thread.interrupt_main()
        return Reply("Half a gi", stall=True)

    summary = interrupted
    with serving(context=3000, default=lambda request: analyst(request, summary)) as server:
        chat = chat_on(server)
        with pytest.raises(KeyboardInterrupt):
            ask_many(chat, 14, size=400)
        assert chat.turns[-1].status == "interrupted"
        chat.restore(copies(chat.turns))
        summary = "The gist."
        ask_many(chat, 2, size=400)
    assert b"The gist." in server.requests[-1].raw and b"Half a" not in server.requests[-1].raw


def test_a_summary_is_charged_to_the_budget():
    with serving() as server:
        chat = chat_on(server)
        ask_many(chat, 2)
        chat.token_limit = chat.usage.input + chat.usage.output + 100
        assert chat.compact().usage.input > 100
        with pytest.raises(nbtools.BudgetError):
            chat.ask("More")
