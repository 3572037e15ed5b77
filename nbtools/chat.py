"""Chat: the public face. It holds the settings and the turns, and wires the parts together."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from nbtools import frontend, protocols
from nbtools.errors import ConfigError
from nbtools.loop.plan import Plan, check_settings, wire_choice
from nbtools.models.http_model import Sending
from nbtools.models.route import Route
from nbtools.protocols import history, jsontext
from nbtools.record import Json, Setup, Turn, Usage, new_id
from nbtools.running.runner import Approve
from nbtools.running.threads import Home, off_loop
from nbtools.toolbox.toolbox import Toolbox
from nbtools.tools import names
from nbtools.tools.tool import Function, Tool, answer_tool
from nbtools.util.text import count, fingerprint, valid_unicode

if TYPE_CHECKING:
    from nbtools.batch.batch import Batch


class Chat:
    """chat = Chat("gpt-5.5", tools=[get_weather])
    print(chat.ask("Is it warmer in Tokyo or in 北京?").text)

    A conversation with a model that may call `tools`. What is not set is not sent.
    `approve(call)` decides on tools that need confirmation: True allows, and False or a reason
    denies. `timeout` is how many seconds a server may stay silent.
    """

    def __init__(
        self,
        model: str | None = None,
        tools: Iterable[Function] = (),
        system: str | None = None,
        base_url: str | None = None,
        api_key: str | None = None,
        protocol: str | None = None,
        stream: bool = True,
        retries: int = 2,
        *,
        key_env: str | None = None,
        max_tokens: int | None = None,
        temperature: float | None = None,
        effort: str | None = None,
        timeout: float | None = 300,
        headers: Mapping[str, str] | None = None,
        extra_body: Mapping[str, Any] | None = None,
        approve: Approve | None = None,
    ) -> None:
        self.route = Route()
        self.route.change(model, base_url, protocol, api_key, key_env, headers)
        self.tools = tools
        self.system, self.stream, self.retries, self.timeout = system, stream, retries, timeout
        self.max_tokens, self.temperature, self.effort = max_tokens, temperature, effort
        self.extra_body, self.approve = extra_body, approve
        self.turns: list[Turn] = []
        self.last_map: Batch | None = None
        """The latest `map`, finished or not."""
        self._counts: dict[str, int] = {}
        self._busy = threading.Lock()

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
        """chat.configure("claude-opus-4-8")

        Change what is named and keep the conversation. `base_url="default"` drops a base URL.
        """
        self.route.change(model, base_url, protocol, api_key, key_env, headers)

    @property
    def model(self) -> str | None:
        return self.route.model

    @model.setter
    def model(self, model: str) -> None:
        self.route.change(model)

    @property
    def base_url(self) -> str | None:
        return self.route.base_url

    @base_url.setter
    def base_url(self, base_url: str | None) -> None:
        self.route.change(base_url=base_url or "default")

    @property
    def protocol(self) -> str | None:
        return self.route.endpoint.protocol.name if self.route.endpoint else self.route.protocol

    @protocol.setter
    def protocol(self, protocol: str) -> None:
        self.route.change(protocol=protocol)

    @property
    def tools(self) -> Toolbox:
        return self._tools

    @tools.setter
    def tools(self, tools: Iterable[Function]) -> None:
        self._tools = Toolbox([tools] if callable(tools) else tools or ())

    @property
    def usage(self) -> Usage:
        return sum((turn.usage for turn in self.turns), Usage())

    def ask(
        self,
        prompt: str,
        choice: str = "auto",
        max_rounds: int = 10,
        schema: Any = None,
        variables: Mapping[str, object] | None = None,
    ) -> Turn:
        """chat.ask("Which region sold most?", variables={"sales": df}).text

        Run one turn. `choice` is auto, none, required or a tool's name. With `schema`,
        `turn.value` is an instance of that class. The model sees a summary of each of
        `variables`, and tools can take them by name.
        """
        plan = self.plan(choice, max_rounds, schema, variables)
        plan.link()
        with self.taking_turn(plan, prompt, self.turns) as (turn, before):
            return plan.run(turn, before, Home())

    async def ask_async(
        self,
        prompt: str,
        choice: str = "auto",
        max_rounds: int = 10,
        schema: Any = None,
        variables: Mapping[str, object] | None = None,
    ) -> Turn:
        """turn = await chat.ask_async("What time is it?")

        As `ask`, with async tools on the caller's event loop. Cancelling interrupts the turn.
        """
        plan = self.plan(choice, max_rounds, schema, variables)
        plan.link()
        with self.taking_turn(plan, prompt, self.turns) as (turn, before):
            return await off_loop(lambda home: plan.run(turn, before, home))

    def map(
        self,
        prompts: Iterable[str],
        schema: Any = None,
        concurrency: int = 8,
        *,
        choice: str = "auto",
        max_rounds: int = 10,
        variables: Mapping[str, object] | None = None,
        resume: Batch | bool = True,
    ) -> Batch:
        """chat.map("Rate this review: " + df.review, schema=Rating).to_frame()

        One independent turn for each prompt, in order, without this chat's history. The same
        call after an Interrupt goes on where it stopped, unless `resume` is False;
        `resume=turns` keeps the good rows of an earlier result and asks the rest again.
        """
        from nbtools.batch import batch
        from nbtools.view.progress import Progress

        plan = self.plan(choice, max_rounds, schema, variables)
        plan.link()
        self.last_map = turns = batch.prepare(plan, prompts, concurrency, resume, self.last_map)
        with Progress(turns.progress) as progress:
            batch.Workers(turns, plan, concurrency).run(progress.tick)
        return turns

    def reset(self) -> None:
        """Forget the turns. The settings and the tools stay."""
        self.turns = []

    def export(self, protocol: str | None = None) -> Json:
        """client.messages.create(model=..., max_tokens=..., **chat.export("messages"))

        The system prompt, the tools and the history, as the fields of that protocol's request.
        """
        chosen = protocols.named(protocol or self.protocol or "chat")
        endpoint, system = self.route.endpoint, self.system or ""
        origin = endpoint.origin if endpoint and endpoint.protocol is chosen else "elsewhere"
        tools = tuple(tool.definition for tool in self.tools)
        target = history.Target(chosen, origin, frozenset(), system, tools)
        fields = {
            "system": None if chosen.opening(system) else system,
            "tools": [chosen.tool(tool) for tool in tools],
        }
        given = {name: value for name, value in fields.items() if value}
        return given | {chosen.history_key: history.export(target, self.turns)}

    def save(self, path: str | os.PathLike[str]) -> None:
        """chat.save("chat.json")

        Write the turns. No key, endpoint or function is saved.
        """
        from nbtools.record import saved

        saved.write(path, self.turns)

    @classmethod
    def load(cls, path: str | os.PathLike[str], model: str | None = None, **settings: Any) -> Chat:
        """chat = Chat.load("chat.json", "gpt-5.5", tools=[get_weather])

        A chat with the turns that `save` wrote. Nothing runs, and the file chooses no endpoint.
        """
        from nbtools.record import saved

        chat = cls(model, **settings)
        chat.restore(saved.read(path))
        return chat

    def restore(self, turns: list[Turn], others: Iterable[Turn] = ()) -> None:
        """Take saved turns as the history. No result name in them or in `others` is used again."""
        for turn in (*turns, *others):
            for name in turn.objects:
                names.reserve(self._counts, name)
        self.turns = turns
        if turns and self.system is None:
            self.system = turns[-1].setup.system or None

    def plan(
        self,
        choice: str = "auto",
        max_rounds: int = 10,
        schema: Any = None,
        variables: Mapping[str, object] | None = None,
        model: str | None = None,
        tools: Sequence[Tool] | None = None,
    ) -> Plan:
        """Check and freeze the settings for some turns. The magics use this."""
        check_settings(vars(self) | {"max_rounds": max_rounds, "variables": variables})
        offered = list(self.tools if tools is None else tools)
        answer = answer_tool(schema) if schema is not None else None
        if answer and any(tool.name == answer.name for tool in offered):
            answer = answer.flagged(name=f"{answer.name}_answer")
        offered += filter(None, [answer])
        extra = dict(self.extra_body or {})
        try:
            extra_digest = fingerprint(jsontext.write(extra).decode()) if extra else ""
        except ValueError as error:
            raise ConfigError(f"extra_body must be plain JSON: {error}") from None
        setup = Setup(
            valid_unicode(self.system or "").strip(), tuple(tool.definition for tool in offered),
            answer.definition.name if answer else "",
            self.max_tokens, self.temperature, self.effort, extra_digest,
        )  # fmt: skip
        plan = Plan(
            lambda: self.route.link(model),
            Sending(self.stream, self.retries, self.timeout, extra,
                    frontend.ask_key, frontend.Status()),
            setup, offered, wire_choice(choice, offered, answer is not None), max_rounds,
            self.approve or frontend.ask_approval, self._counts,
        )  # fmt: skip
        plan.attach(variables or {})
        return plan

    @contextlib.contextmanager
    def taking_turn(
        self, plan: Plan, prompt: str, before: list[Turn]
    ) -> Iterator[tuple[Turn, list[Turn]]]:
        """Make a turn that follows `before`, and add it to the chat once it has ended.

        If `before` is not the chat's history, the change takes hold only with a good reply.
        """
        before = list(before)
        turn = plan.turn(prompt, before, before[-1].chat if before else new_id())
        if not self._busy.acquire(blocking=False):
            raise ConfigError(
                "This chat is in the middle of a turn. Use another Chat, or chat.map."
            )
        try:
            yield turn, before
        finally:
            turn.close("interrupted")
            if before == self.turns or any(round.stop for round in turn.rounds):
                self.turns = [*before, turn]
            self._busy.release()

    def __repr__(self) -> str:
        where = f" at {self.route.endpoint.host}" if self.route.endpoint else ""
        held = f"{count(len(self.turns), 'turn')}, {count(len(self.tools), 'tool')}"
        return f"<Chat {self.model or 'with no model'}{where}: {held}>"
