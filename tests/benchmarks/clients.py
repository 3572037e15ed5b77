"""Each library behind the same three calls, streaming, with its display off.

Imports are made where they are needed, so that a cold start pays for just one library.
"""

import warnings

import loops

# chatlas doubts that any host but OpenAI's speaks Responses.
warnings.filterwarnings("ignore", r"ChatOpenAI\(\) uses")


class Nbtools:
    def __init__(self, url, model, protocol, asynchronous):
        from nbtools import Chat

        self.chat = Chat(model, base_url=url, protocol=protocol, api_key="none")

    def register(self, tools):
        self.chat.tools = tools

    def ask(self, prompt):
        return self.chat.ask(prompt, max_rounds=1000).text

    async def ask_async(self, prompt):
        return (await self.chat.ask_async(prompt, max_rounds=1000)).text


class Chatlas:
    def __init__(self, url, model, protocol, asynchronous):
        import chatlas

        if protocol == "messages":
            where = {"base_url": url.removesuffix("/v1")}
            self.chat = chatlas.ChatAnthropic(model=model, api_key="none", kwargs=where)
        else:
            make = chatlas.ChatOpenAICompletions if protocol == "chat" else chatlas.ChatOpenAI
            self.chat = make(model=model, api_key="none", base_url=url)

    def register(self, tools):
        for fn in tools:
            self.chat.register_tool(fn)

    def ask(self, prompt):
        self.chat.chat(prompt, echo="none")
        return self.chat.get_last_turn().text

    async def ask_async(self, prompt):
        await self.chat.chat_async(prompt, echo="none")
        return self.chat.get_last_turn().text


class PydanticAi:
    def __init__(self, url, model, protocol, asynchronous):
        if protocol == "messages":
            from pydantic_ai.models.anthropic import AnthropicModel
            from pydantic_ai.providers.anthropic import AnthropicProvider

            provider = AnthropicProvider(base_url=url.removesuffix("/v1"), api_key="none")
            self.model = AnthropicModel(model, provider=provider)
        else:
            from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
            from pydantic_ai.providers.openai import OpenAIProvider

            make = OpenAIChatModel if protocol == "chat" else OpenAIResponsesModel
            self.model = make(model, provider=OpenAIProvider(base_url=url, api_key="none"))

    def register(self, tools):
        from pydantic_ai import Agent, UsageLimits

        self.agent = Agent(self.model, tools=tools)
        self.limits = UsageLimits(request_limit=None)

    def ask(self, prompt):
        with self.agent.run_stream_sync(prompt, usage_limits=self.limits) as result:
            return result.get_output()

    async def ask_async(self, prompt):
        async with self.agent.run_stream(prompt, usage_limits=self.limits) as result:
            return await result.get_output()


CLIENTS = {
    "Bare httpx": loops.Httpx,
    "openai SDK": loops.Sdk,
    "chatlas": Chatlas,
    "pydantic-ai": PydanticAi,
    "nbtools": Nbtools,
}
LOOPS = ("Bare httpx", "openai SDK")
PEERS = ("chatlas", "pydantic-ai")
