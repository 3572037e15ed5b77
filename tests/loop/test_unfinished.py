"""A question that was interrupted or failed stays in the history, unless it can never be sent."""

import json

import pytest

import nbtools
from nbtools import Chat
from nbtools.record import history_digest, saved
from nbtools.testing import Failure, Reply, call

TOO_LONG = Failure(400, "prompt is too long", "context_length_exceeded")
FILTERED = Failure(400, "The prompt was filtered.", "content_filter")


def fails(chat, question, kind=nbtools.RequestError, **options):
    with pytest.raises(kind) as raised:
        chat.ask(question, **options)
    return raised.value


def reloaded(chat):
    chat.restore([saved.load(saved.dump(turn)) for turn in chat.turns])


def said(chat):
    return [message["content"] for message in chat.export("chat")["messages"]]


@pytest.mark.parametrize("earlier", [[], [call("len", obj="abc")]], ids=["first", "second"])
def test_a_partial_answer_is_sent_with_its_question(make, provider, protocol, earlier):
    broken = Reply("从前有座山 ", [call("len", obj="half")], reasoning="hm", cut=True)
    chat = make(*earlier, broken, "a", "a", tools=[len], protocol=protocol, retries=0)
    turn = fails(chat, "讲个故事").turn
    following = chat.ask("go on")
    sent = provider.requests[-1].raw.decode()
    marked = r"从前有座山 \n\n[The answer broke off here: the turn was failed.]"
    assert sent.index("讲个故事") < sent.index(marked) < sent.index("go on")
    assert "half" not in sent and '"hm"' not in sent
    assert (following.parent, following.history_digest) == (turn.id, history_digest([turn]))

    chat.turns.pop()
    reloaded(chat)
    assert chat.ask("go on").history_digest == following.history_digest
    assert provider.requests[-1].raw.decode() == sent


def test_the_digest_tells_partial_answers_apart(make):
    chat = make(Reply("One", cut=True), Reply("Two", cut=True), Failure(500), retries=0)
    assert len({fails(chat, "?").turn.digest for _ in range(3)} - {""}) == 3


def test_a_question_with_no_reply_is_sent(make):
    chat = make(Failure(503), retries=0)
    fails(chat, "Why?", variables={"n": 1})
    assert said(chat) == ["{{n}}: 1\n\nWhy?", "[No answer: the turn was failed.]"]


def test_what_did_not_fit_or_was_refused_is_not_sent_again(make, provider, protocol):
    chat = make(TOO_LONG, Reply("No.", stop="refusal"), "a", "b", protocol=protocol)
    fails(chat, "huge", nbtools.ContextError)
    chat.ask("wicked")
    assert chat.ask("small").parent is None
    reloaded(chat)
    chat.ask("again")
    for request in provider.requests[1:]:
        assert b"huge" not in request.raw
    assert b"wicked" not in provider.requests[-1].raw and len(chat.turns) == 4


def test_a_failed_turn_of_version_1_adds_what_it_did_then(make, provider, tmp_path):
    old = {"question": "huge", "chat": "c", "status": "failed", "rounds": [{"text": "Half"}]}
    path = tmp_path / "old.json"
    path.write_text(json.dumps({"turns": [{"version": 1, "json": json.dumps(old)}]}))
    chat = make("Fine.")
    chat.restore(Chat.load(path).turns)
    reloaded(chat)
    chat.ask("next")
    assert said(chat) == ["next", "Fine."] and chat.turns[0].text == "Half"


def test_a_refusal_points_at_the_question_that_may_cause_it(make, provider):
    def filtering(request):
        return FILTERED if "禁词" in request.raw.decode() else "Fine."

    chat = make(*[filtering] * 5)
    chat.ask("one")
    assert "earlier question" not in str(fails(chat, "说\n禁词"))
    error = fails(chat, "harmless")
    assert '"说 禁词" (chat.turns[1])' in str(error) and '"one"' not in str(error)
    assert "delete its cell, or remove it from chat.turns" in error.turn.error
    assert error.message == FILTERED.message
    reloaded(chat)
    assert "(chat.turns[1])" in str(fails(chat, "harmless too"))
    del chat.turns[1]
    assert chat.ask("and now?").text == "Fine."


def test_a_question_that_failed_before_it_was_found_too_long_is_named(make):
    chat = make(Failure(503), TOO_LONG, retries=0)
    fails(chat, "huge")
    assert '"huge" (chat.turns[0])' in str(fails(chat, "small", nbtools.ContextError))


@pytest.mark.parametrize(
    "script",
    [
        [FILTERED, Failure(503)],
        [FILTERED, Failure(404)],
        [FILTERED, call("len", obj="a"), FILTERED],
        [TOO_LONG, FILTERED],
    ],
)
def test_no_question_is_blamed_that_cannot_be_the_cause(make, script):
    chat = make(*script, tools=[len], retries=0)
    fails(chat, "one")
    assert "earlier question" not in str(fails(chat, "two"))
