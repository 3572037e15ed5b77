"""Chat: the public face. It holds the settings and the turns, and wires the parts together."""

from __future__ import annotations

import dataclasses
import os
import sys
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from nbtools import frontend, protocols
from nbtools import view as view  # It teaches a Turn to display itself.
from nbtools.errors import ConfigError
from nbtools.loop import compaction, fitting, nesting
from nbtools.loop.conversation import Conversation, Question, Watcher
from nbtools.loop.plan import Options, Plan, User, make_plan
from nbtools.loop.results import Results
from nbtools.models import prices
from nbtools.models.budget import Budget, Spending
from nbtools.models.model import Model
from nbtools.models.prices import GivenPrice, Price
from nbtools.models.route import Route
from nbtools.protocols import history
from nbtools.record import Call, Json, Turn, Usage
from nbtools.record.services import Origin, Services
from nbtools.results import describe
from nbtools.results.files import Attach
from nbtools.running import post_mortem
from nbtools.running.approval import Approve
from nbtools.running.caller import run_async, run_blocking
from nbtools.running.capture import current_sink
from nbtools.settings import Settings
from nbtools.toolbox.toolbox import Toolbox
from nbtools.tools.tool import Tool
from nbtools.util.text import count

if TYPE_CHECKING:
    import asyncio

    from nbtools.batch.batch import Batch

T = TypeVar("T")


class _Setting(Generic[T]):
    """An attribute of a chat that lives in its `Settings`, and so is checked when it is set."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, chat: Chat | None, owner: type | None = None) -> T:
        value: T = getattr(chat.settings if chat else Settings, self._name)
        return value

    def __set__(self, chat: Chat, value: T) -> None:
        change: dict[str, Any] = {self._name: value}
        chat.settings = dataclasses.replace(chat.settings, **change)


class Chat:
    """A conversation with a model that may call `tools`.

        chat = Chat("gpt-5.5", tools=[get_weather])
        print(chat.ask("Is it warmer in Tokyo or in 北京?").text)

    What is not set is not sent. `approve(call)` decides on tools that need confirmation: True
    allows, and False or a reason denies. `timeout` is how many seconds a server may stay silent.
    `max_result` is how many characters the model gets of a result or a variable. No request
    starts once `spent` reaches `cost_limit`, in US dollars, or `token_limit`.
    """

    system = _Setting[str | None]()
    max_rounds = _Setting[int]()
    stream = _Setting[bool]()
    retries = _Setting[int]()
    timeout = _Setting[float | None]()
    max_tokens = _Setting[int | None]()
    temperature = _Setting[float | None]()
    effort = _Setting[str | None]()
    max_result = _Setting[int | None]()
    extra_body = _Setting[Mapping[str, Any] | None]()
    cost_limit = _Setting[float | None]()
    token_limit = _Setting[int | None]()

    def __init__(
        self,
        model: str | None = None,
        tools: Iterable[object] = (),
        system: str | None = None,
        base_url: str | None = None,
        api_key: str | None = None,
        protocol: str | None = None,
        stream: bool = Settings.stream,
        retries: int = Settings.retries,
        *,
        key_env: str | None = None,
        max_tokens: int | None = None,
        temperature: float | None = None,
        effort: str | None = None,
        timeout: float | None = Settings.timeout,
        headers: Mapping[str, str] | None = None,
        extra_body: Mapping[str, Any] | None = None,
        approve: Approve | None = None,
        max_result: int | None = None,
        cost_limit: float | None = None,
        token_limit: int | None = None,
        price: GivenPrice | None = None,
    ) -> None:
        self.route = Route()
        self.route.change(model, base_url, protocol, api_key, key_env, headers)
        self.settings = Settings(
            system=system,
            stream=stream,
            retries=retries,
            timeout=timeout,
            max_tokens=max_tokens,
            temperature=temperature,
            effort=effort,
            max_result=max_result,
            extra_body=extra_body,
            cost_limit=cost_limit,
            token_limit=token_limit,
        )
        self.price = price
        self.spending = Spending()
        self.tools = tools
        self.approve = approve
        self.last_map: Batch | None = None
        """The latest `map`, finished or not."""
        self._conversation = Conversation()

    def configure(
        self,
        model: str | None = None,
        *,
        base_url: str | None = None,
        protocol: str | None = None,
        api_key: str | None = None,
        key_env: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        """Change what is named, and keep the conversation.

            chat.configure("claude-opus-4-8")

        `base_url="default"` drops a base URL.
        """
        self.route.change(model, base_url, protocol, api_key, key_env, headers)

    @property
    def model(self) -> str | None:
        return self.route.selection.model

    @model.setter
    def model(self, model: str) -> None:
        self.route.change(model)

    @property
    def base_url(self) -> str | None:
        return self.route.selection.base_url

    @base_url.setter
    def base_url(self, base_url: str | None) -> None:
        self.route.change(base_url=base_url or "default")

    @property
    def protocol(self) -> str | None:
        if self.route.endpoint:
            return self.route.endpoint.protocol.name
        return self.route.selection.protocol

    @protocol.setter
    def protocol(self, protocol: str) -> None:
        self.route.change(protocol=protocol)

    @property
    def tools(self) -> Toolbox:
        return self._tools

    @tools.setter
    def tools(self, tools: object) -> None:
        if tools is None:
            tools = ()
        elif callable(tools) or not isinstance(tools, Iterable):
            tools = [tools]
        self._tools = Toolbox(tools, frontend.user_namespace())

    @property
    def turns(self) -> list[Turn]:
        return self._conversation.turns

    @turns.setter
    def turns(self, turns: list[Turn]) -> None:
        self._conversation.turns = turns

    @property
    def results(self) -> Results:
        """The named results of the turns, as objects.

        chat.results["sql_1"]
        """
        return Results(self.turns)

    @property
    def usage(self) -> Usage:
        return sum((turn.usage for turn in self.turns), Usage())

    @property
    def spent(self) -> Usage:
        """All that this chat has used, which is what its limits count.

            chat.spent.cost

        Unlike `usage`, it includes maps, and turns that have left the history.
        """
        return self.spending.total

    @property
    def price(self) -> Price | None:
        """The dollars for a million tokens in and out, if they were given for the present model.

        chat.price = (3, 15)
        """
        return self.route.price

    @price.setter
    def price(self, price: GivenPrice | None) -> None:
        self.route.price = prices.read(price)

    def ask(
        self,
        prompt: str,
        choice: str = "auto",
        max_rounds: int | None = None,
        schema: Any = None,
        variables: Mapping[str, object] | None = None,
        attach: Attach | None = None,
        *,
        show: bool = False,
    ) -> Turn:
        """Run one turn.

            chat.ask("Which region sold most?", variables={"sales": df}).text

        `choice` is auto, none, required or a tool's name. `max_rounds` is the chat's own, 10,
        unless given. With `schema`, `turn.value` is an instance of that class. The model sees a
        summary of each of `variables`, and tools can take them by name. `attach` holds the paths
        of images, PDFs and text files to send with the question. `show` draws the live timeline.
        """
        options = Options(choice, max_rounds, schema, variables, attach=attach)
        return run_blocking(self._asked(prompt, options, show))

    async def ask_async(
        self,
        prompt: str,
        choice: str = "auto",
        max_rounds: int | None = None,
        schema: Any = None,
        variables: Mapping[str, object] | None = None,
        attach: Attach | None = None,
        *,
        show: bool = False,
    ) -> Turn:
        """Run one turn as `ask` does, with async tools on the caller's event loop.

            turn = await chat.ask_async("What time is it?")

        Cancelling it interrupts the turn.
        """
        import asyncio

        options = Options(choice, max_rounds, schema, variables, attach=attach)
        return await run_async(self._asked(prompt, options, show, asyncio.current_task()))

    def _asked(
        self, prompt: str, options: Options, show: bool, task: asyncio.Task[Any] | None = None
    ) -> Question:
        # Inside a tool, all output goes to that tool's call, where nothing could be watched.
        if not show or current_sink.get() is not None:
            return self.question(self.plan(options), prompt)
        from nbtools.frontend.live.shown import Shown

        shown = Shown(task)
        return self.question(self.plan(options, approve=shown.approve), prompt, shown)

    def map(
        self,
        prompts: Iterable[str],
        schema: Any = None,
        concurrency: int = 8,
        *,
        choice: str = "auto",
        max_rounds: int | None = None,
        variables: Mapping[str, object] | None = None,
        resume: Batch | bool | None = None,
        save: str | os.PathLike[str] | None = None,
        rpm: float | None = None,
    ) -> Batch:
        """Run one independent turn for each prompt, without this chat's history.

            chat.map("Rate this review: " + df.review, schema=Rating).to_frame()

        After an Interrupt or the kernel's death, the same call goes on where it stopped. If
        anything has changed since, it raises: `resume=True` then keeps the old rows, and False
        asks again. `resume=turns` keeps the good rows of an earlier result. `save` names a file
        in which the rows stay. `rpm` is the most requests to send in a minute. An outage is waited
        out for ten minutes.
        """
        from nbtools.batch.batch import Batch
        from nbtools.batch.journal.journal import Journal
        from nbtools.batch.workers import Workers

        plan = self.plan(Options(choice, max_rounds, schema, variables))
        batch = Batch(prompts, plan.setup)
        with Journal(batch, plan, self.route.endpoint, resume, save) as journal:
            workers = Workers(batch, journal, plan, concurrency, frontend.ProgressBar(), rpm)
            self.last_map = batch
            run_blocking(workers)
        return batch

    def as_tool(self, name: str, description: str) -> Tool:
        """Make a tool through which another chat can put a question to this one.

            lead = Chat("gpt-5.5", tools=[analyst.as_tool("analyst", "Queries the sales data.")])

        Each call starts with no history, and adds nothing to `turns`. `call.turns` has its turn.
        """
        from nbtools.loop.delegation import chat_tool

        return chat_tool(name, description, lambda: self.plan(Options()), lambda: self.tools)

    def compact(self) -> Turn | None:
        """Have the model sum up the turns so far, and send that summary in their place from now on.

            print(chat.compact().text)

        The turns stay, and the one that is returned joins them. With nothing new to sum up, nothing
        is asked and None is returned.
        """
        if compaction.is_needless(self.turns):
            return None
        return run_blocking(self.compaction(self.plan(Options())))

    def reset(self) -> None:
        """Forget the turns, and what refusals have taught. The settings and the tools stay."""
        self.turns = []
        self.route.forget_lessons()

    def export(self, protocol: str | None = None) -> Json:
        """The system prompt, the tools and the history, as the fields of a protocol's request.

        client.messages.create(model=..., max_tokens=..., **chat.export("messages"))
        """
        chosen = protocols.named(protocol or self.protocol or "chat")
        endpoint = self.route.endpoint
        # Reasoning goes only to the server that made it, so any other origin leaves it out.
        origin = "elsewhere"
        if endpoint and endpoint.protocol is chosen:
            origin = endpoint.origin
        tools = tuple(tool.definition for tool in self.tools)
        return history.export(chosen, origin, self.system or "", tools, self.turns)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the turns to a file. No key, endpoint or function is saved.

        chat.save("chat.json")
        """
        from nbtools.record import files

        files.write(path, self.turns)

    @classmethod
    def load(cls, path: str | os.PathLike[str], model: str | None = None, **settings: Any) -> Chat:
        """Make a chat with the turns that `save` wrote.

            chat = Chat.load("chat.json", "gpt-5.5", tools=[get_weather])

        Nothing runs, and the file chooses no endpoint.
        """
        from nbtools.record import files

        chat = cls(model, **settings)
        chat.restore(files.read(path))
        return chat

    def restore(self, turns: list[Turn], others: Sequence[Turn] = ()) -> None:
        """Take saved turns as the history. No result name in them or in `others` is used again."""
        for turn in (*turns, *others):
            for name in turn.live.objects:
                self._conversation.counts.reserve(name)
            if turn.live.saved_version and not turn.live.conversation:
                turn.live.conversation = turns if turn in turns else others
            self.adopt(turn)
        self.turns = turns
        if turns and self.system is None:
            self.system = turns[-1].setup.system or None

    def adopt(self, turn: Turn) -> None:
        """Let a turn's calls be run again with this chat's tools, unless they have a chat."""
        origin = Origin(_Owner(self), turn)
        for call in turn.calls:
            call.live.origin = call.live.origin or origin

    # The two steps of `ask`, which the magics take with choices of their own

    def plan(
        self,
        options: Options,
        model: Model | None = None,
        tools: Sequence[Tool] | None = None,
        approve: Approve | None = None,
    ) -> Plan:
        """Check and freeze all that a turn needs. `approve` applies if the chat has none."""
        user = self._user(approve)
        if tools is None:
            tools = list(self.tools)
        if user.outer:
            user.outer.check_depth()
            model = model or user.outer.model(self.route.model)
        model = model or self.route.model()
        last = fitting.last_answered(self.turns)
        if last:
            model.recall_context(last.round)
        plan = make_plan(model, self.settings, tools, options, user, self._conversation.counts)
        return dataclasses.replace(plan, budget=self._budget(user))

    def _budget(self, user: User) -> Budget:
        budget = Budget(self.spending, self.cost_limit, self.token_limit)
        return budget.within(user.outer.terms.budget) if user.outer else budget

    def _user(self, approve: Approve | None = None) -> User:
        user = User(
            self.approve or approve or frontend.ask_approval,
            frontend.ask_key,
            frontend.Status(),
            frontend.display_detours(),
            frontend.user_namespace(),
            _Owner(self),
        )
        outer = nesting.outer_call()
        return outer.lend(user, self.approve) if outer else user

    def question(
        self,
        plan: Plan,
        text: str,
        watcher: Watcher | None = None,
    ) -> Question:
        """The task of a turn that follows the chat's turns."""
        return Question(self._conversation, plan, text, watcher)

    def compaction(self, plan: Plan, watcher: Watcher | None = None) -> Question:
        """The task of a turn that sums up the chat's turns."""
        kind = compaction.CompactionRun
        return Question(self._conversation, plan, compaction.QUESTION, watcher, kind)

    def __repr__(self) -> str:
        name = self.model or "with no model"
        if self.route.endpoint:
            name += f" at {self.route.endpoint.host}"
        return f"<Chat {name}: {count(len(self.turns), 'turn')}, {count(len(self.tools), 'tool')}>"


class _Owner:
    """A call's way back to its chat. It keeps neither the chat nor its servers alive."""

    def __init__(self, chat: Chat) -> None:
        self._chat = weakref.ref(chat)
        self._equipment = (chat.tools.without_servers(), chat.approve, chat.settings)

    def chat(self) -> Chat:
        """The chat, or one that is equipped as it was."""
        chat = self._chat()
        if chat is None:
            chat = Chat()
            chat._tools, chat.approve, chat.settings = self._equipment
        return chat


def rerun_call(
    call: Call, changes: Mapping[str, object], mentions: Mapping[str, object] | None = None
) -> Call:
    """What `Call.rerun` does. `mentions` are further objects that the arguments may name."""
    from nbtools.loop.rerun import Rerun
    from nbtools.view import calls

    origin = call.live.origin
    if origin is None:
        raise ConfigError(
            "This call has no chat to run it: its turn is still running, or is a copy. "
            "chat.restore([turn]) gives a copy to a chat."
        )
    chat = origin.owner.chat()
    limit = chat.max_result or describe.LIMIT
    user = chat._user()
    counts = chat._conversation.counts
    rerun = Rerun(call, origin, list(chat.tools), user, counts, limit, chat._budget(user))
    rerun.prepare(changes, mentions or {})
    new = run_blocking(rerun)
    if frontend.shell():
        frontend.shell().display_pub.publish(calls.compared(call, new, list(rerun.renewed)))
    return new


def _debug(call: Call) -> None:
    """What `Call.debug` does."""
    from nbtools.frontend.debugger import open_debugger

    open_debugger(post_mortem.failure_of(call))


def _code_of(turn: Turn) -> str:
    """What `Turn.code` returns."""
    from nbtools.repeat import cell

    in_cells = frontend.user_namespace()
    namespace = in_cells or vars(sys.modules["__main__"])
    # With no variable that holds the chat, it is that of the magics, or else a script's own.
    holder = None if in_cells else "chat"
    for name, value in list(namespace.items()):
        if type(value) is Chat and not name.startswith("_") and _has_asked(value, turn):
            holder = name
    return cell.write(turn, cell.Surroundings(namespace, holder, can_await=in_cells is not None))


def _has_asked(chat: Chat, turn: Turn) -> bool:
    return turn in chat.turns or turn in (chat.last_map or ())


Services.code = _code_of
Services.rerun = rerun_call
Services.debug = _debug
