"""Replay gets past what no Run All brings about again: Interrupts, failures and stale names."""

import dataclasses
import json

import pytest

import nbtools
from nbtools import Chat, tool
from nbtools.loop.plan import Options
from nbtools.models.replay import Recording, ReplayModel, is_recording
from nbtools.record import saved
from nbtools.running.caller import run_blocking
from nbtools.stopping.token import CancelToken
from nbtools.testing import Failure, Reply, call
from nbtools.view import bundle


class Notebook:
    """Asks as the magics do, with tools whose behaviour a test can change."""

    def __init__(self, url):
        self.ran = []
        self.interrupts = True
        self.suffix = ""
        self.namespace = {}
        self._url = url

        def step(name: str):
            self.ran.append(name)
            if name == "slow" and self.interrupts:
                raise KeyboardInterrupt
            return name + self.suffix

        def load():
            return list(range(20_000))

        def total(rows):
            self.ran.append("total")
            return sum(rows)

        self._tools = [tool(step, parallel=False), load, total]
        self.restart()

    def restart(self, recording=None):
        self.chat = Chat("scripted", self._tools, base_url=self._url, retries=0)
        self.recording = recording
        self.ran.clear()

    def saved(self):
        return [saved.load(saved.dump(turn)) for turn in self.chat.turns]

    def replay(self, live=False):
        turns = self.saved()
        self.restart(Recording(dict.fromkeys(turns), live))
        self.interrupts = False
        return turns

    def ask(self, question, event=None, **options):
        """With `event`, an Interrupt comes just as that has happened."""
        chat = self.chat
        model = self.recording and ReplayModel(self.recording, question, None, chat.route.model)
        plan = chat.plan(Options(**options), model)
        user = dataclasses.replace(plan.user, namespace=self.namespace)

        def listen(happened):
            if happened.kind == event:
                task.token.cancel()

        plan = dataclasses.replace(plan, user=user, listeners=[listen])
        task = Interruptible(chat.question(plan, question), at_once=event == "nothing")
        return run_blocking(task)

    def tries(self, question, **options):
        with pytest.raises((nbtools.Error, KeyboardInterrupt)):
            self.ask(question, **options)
        return self.chat.turns[-1]


class Interruptible:
    """A question's task, with its token in reach."""

    def __init__(self, task, at_once):
        self._task = task
        self._at_once = at_once
        self.token = CancelToken()

    def __getattr__(self, name):
        return getattr(self._task, name)

    def run(self, caller):
        self.token = caller.token
        if self._at_once:
            self.token.cancel()
        return self._task.run(caller)


@pytest.fixture
def notebook(provider):
    yield Notebook(provider.url)
    assert provider.refusals == []


def steps(*names):
    return [call("step", name=name) for name in names]


def story(turns):
    return [(t.status, t.error, t.text, t.digest, [c.status for c in t.calls]) for t in turns]


# Each has the provider's script, the options, when the Interrupt comes, and the calls that finish.
ACCIDENTS = {
    "before any round": ([], {}, "nothing", []),
    "in the stream": ([Reply("Once upon", stall=True)], {}, "text_streamed", []),
    "in a call": ([steps("a", "slow", "b")], {}, None, ["a"]),
    "before the calls": ([steps("a", "a", "a")], {}, "reply_received", []),
    "after the calls": ([steps("a")], {}, "call_ended", ["a"]),
    "after a pause": ([Reply("So", stop="pause")], {}, "reply_received", []),
    "an outage": ([Failure(503)], {"choice": "step"}, None, []),
    "too long": ([Failure(400, "prompt is too long")], {}, None, []),
    "too long later": ([steps("a"), Failure(400, "prompt is too long")], {}, None, ["a"]),
    "a cut stream": ([steps("a"), Reply("半", cut=True)], {"max_rounds": 1}, None, ["a"]),
    "an ignored choice": (["No.", "No!"], {"choice": "step"}, None, []),
    "no valid answer": ([call("answer", value="x")] * 3, {"schema": int}, None, []),
}


@pytest.mark.parametrize("accident", ACCIDENTS)
def test_a_turn_that_ended_early_does_so_again(notebook, provider, accident):
    script, options, event, finished = ACCIDENTS[accident]
    if accident == "after a pause":
        notebook.chat.protocol = "messages"
    provider.add(*script, "Next.")
    assert notebook.tries("first", event=event, **options).ended_early
    notebook.ask("second")
    asked = len(provider.requests)
    # The second time, the recording is that of a replay.
    for _ in range(2):
        recorded = notebook.replay()
        turns = [notebook.ask("first", **options), notebook.ask("second")]
        assert story(turns) == story(recorded) and notebook.ran == finished
        assert bundle(turns[0])["text/plain"].count("When it was recorded, this turn") == 1
        assert all(map(is_recording, turns))
    assert len(provider.requests) == asked


@pytest.mark.parametrize("accident", [name for name in ACCIDENTS if name != "after a pause"])
def test_live_asks_from_where_the_last_turn_broke_off(notebook, provider, accident):
    script, options, event, _ = ACCIDENTS[accident]
    provider.add(*script)
    notebook.tries("first", event=event, **options)
    if "choice" in options:
        provider.add(steps("c"))
    provider.add(call("answer", value=1) if "schema" in options else "Whole.")
    notebook.replay(live=True)
    turn = notebook.ask("first", **options)
    assert turn.ended_well and not turn.rounds[-1].replayed
    assert not {"interrupted", "skipped"} & {c.status for c in turn.calls}


def test_live_ends_early_once_if_a_later_turn_needs_it(notebook, provider):
    provider.add(steps("a", "slow"), "Next.", "Whole.")
    notebook.tries("first")
    notebook.ask("second")
    recorded = notebook.replay(live=True)
    assert story([notebook.ask("first"), notebook.ask("second")]) == story(recorded)
    notebook.chat.reset()
    assert notebook.ask("first").text == "Whole."
    assert notebook.ran == ["a", "a", "slow"]


def test_a_changed_result_in_an_interrupted_turn_is_a_difference(notebook, provider):
    provider.add(steps("a", "slow"))
    notebook.tries("first")
    notebook.replay()
    notebook.suffix = "!"
    with pytest.raises(nbtools.ReplayError, match="the result of step changed"):
        notebook.ask("first")


def test_a_replay_that_goes_wrong_is_no_recording(notebook, provider):
    provider.add(steps("slow"), "Done.")
    notebook.interrupts = False
    notebook.ask("first")
    good = notebook.replay()
    notebook.interrupts = True
    notebook.tries("first")
    notebook.chat.reset()
    notebook.tries("first", event="nothing")
    notebook.tries("another")
    bad = notebook.saved()
    assert [turn.status for turn in bad] == ["interrupted", "failed"]
    assert not any(map(is_recording, bad))
    notebook.interrupts = False
    notebook.restart(Recording(dict.fromkeys(bad + good), live=False))
    assert notebook.ask("first").text == "Done."


def test_an_interrupt_in_a_replayed_call_is_no_recording(notebook, provider):
    provider.add(steps("a"), Failure(500))
    notebook.tries("first")
    notebook.replay()
    assert not is_recording(notebook.tries("first", event="call_started"))


def test_live_with_nothing_saved_asks_and_records(notebook, provider):
    provider.add("Hi.", Failure(500))
    notebook.restart(Recording({}, live=True))
    assert notebook.ask("first").text == "Hi."
    assert is_recording(notebook.tries("second"))


def version_1(**fields):
    return saved.load({"version": 1, "json": json.dumps({"question": "?", "chat": "c"} | fields)})


def test_version_1_tells_what_is_a_recording():
    replayed = {"stop": "end", "replayed": True}
    assert not is_recording(version_1(status="failed", error="Not replayed: the question changed"))
    assert not is_recording(version_1(status="interrupted", rounds=[replayed]))
    assert is_recording(version_1(status="interrupted", rounds=[replayed, {"text": "Half"}]))
    assert is_recording(version_1(status="failed", error="a.test answered 400: no"))


def test_version_1_tells_a_lost_name():
    content = "Invalid arguments: df: load_1 was lost when the kernel restarted; call it again"
    calls = [{"name": "f", "status": status, "content": content} for status in ("invalid", "ok")]
    turn = version_1(status="done", rounds=[{"stop": "end", "calls": calls}])
    assert [c.stale_name for c in turn.calls] == [True, False]


def test_a_recording_made_across_a_restart(notebook, provider):
    mention = {"variables": {"ids": [1, 2]}}
    provider.add(call("load"), "Dropped.", call("load"), "Loaded.")
    notebook.ask("first", **mention)
    notebook.chat.reset()
    notebook.ask("first", **mention)
    turns = notebook.saved()
    notebook.restart()
    notebook.chat.restore(turns)
    lost = [call("total", rows="load_2")] * 3 + [call("total", rows="ids"), call("load")]
    provider.add(lost, call("total", rows="load_3"), "Summed.")
    second = notebook.ask("second")
    assert ["was lost" in c.content for c in second.calls] == [True] * 4 + [False] * 2
    for _ in range(2):
        recorded = notebook.replay()
        turns = [notebook.ask("first", **mention), notebook.ask("second")]
        assert story(turns) == story(recorded) and notebook.ran == ["total"]
        assert bundle(turns[1])["text/plain"].count("When it was recorded, a call") == 1


def test_a_variable_that_was_rebound_by_a_cell_since_deleted(notebook, provider):
    notebook.namespace["ids"] = [1, 2]
    mention = {"variables": dict(notebook.namespace), "followed": dict(notebook.namespace)}
    provider.add("Seen.", call("total", rows="ids"), "Mention it again.")
    notebook.ask("first", **mention)
    notebook.namespace["ids"] = [3]
    assert "another value" in notebook.ask("second").calls[0].content
    recorded = notebook.replay()
    notebook.namespace.update(mention["variables"])
    assert story([notebook.ask("first", **mention), notebook.ask("second")]) == story(recorded)
    assert notebook.ran == []


def test_an_iterator_that_an_earlier_run_of_the_cell_used_up(notebook, provider):
    provider.add("Seen.", *[call("total", rows="ids"), "So."] * 2)
    notebook.ask("first", variables={"ids": (n for n in [1, 2])})
    notebook.ask("second")
    notebook.chat.turns.pop()
    assert "only once" in notebook.ask("second").calls[0].content
    recorded = notebook.replay()
    turns = [notebook.ask("first", variables={"ids": (n for n in [1, 2])}), notebook.ask("second")]
    assert story(turns) == story(recorded)


@pytest.mark.parametrize(
    ("annotation", "status"),
    [(str | list[int], "invalid"), (str | dict[str, int], "invalid"), (str, "ok")],
)
def test_a_lost_name_never_passes_for_text_where_its_object_would_go(make, annotation, status):
    def show(x):
        return x

    show.__annotations__["x"] = annotation
    chat = make("Seen.", call("show", x="ids"), "So.", tools=[show])
    chat.restore([saved.load(saved.dump(chat.ask("first", variables={"ids": [1]})))])
    (made,) = chat.ask("second").calls
    assert (made.status, made.stale_name) == (status, status == "invalid")
