"""Hand-written loops over Chat Completions: no validation, retries or record, so a floor."""

import json
from concurrent.futures import ThreadPoolExecutor

_TYPES = {int: "integer", str: "string"}


def _definition(fn):
    hints = {name: kind for name, kind in fn.__annotations__.items() if name != "return"}
    schema = {"type": "object", "properties": {n: {"type": _TYPES[k]} for n, k in hints.items()}}
    function = {"name": fn.__name__, "description": fn.__doc__, "parameters": schema}
    return {"type": "function", "function": function}


class Loop:
    def __init__(self, url, model, protocol, asynchronous):
        self.messages, self.text, self.calls = [], [], {}
        self.body = {"model": model, "messages": self.messages, "stream": True}
        self.client = self.connect(url, asynchronous)

    def register(self, tools):
        self.tools = {fn.__name__: fn for fn in tools}
        if tools:
            self.body["tools"] = [_definition(fn) for fn in tools]

    def ask(self, prompt):
        self.messages.append({"role": "user", "content": prompt})
        with ThreadPoolExecutor(16) as pool:
            while True:
                self.read()
                if not (calls := self._take_calls()):
                    return "".join(self.text)
                self._answer(calls, (pool.map if len(calls) > 1 else map)(self._run, calls))

    async def ask_async(self, prompt):
        self.messages.append({"role": "user", "content": prompt})
        while True:
            await self.read_async()
            if not (calls := self._take_calls()):
                return "".join(self.text)
            self._answer(calls, [await self._run(call) for call in calls])

    def _piece(self, index, id, name, arguments):
        self.calls.setdefault(index, (id, name, []))[2].append(arguments or "")

    def _take_calls(self):
        pieces, self.calls = self.calls.values(), {}
        return [
            {"id": id, "type": "function", "function": {"name": name, "arguments": "".join(parts)}}
            for id, name, parts in pieces
        ]

    def _run(self, call):
        return self.tools[call["function"]["name"]](**json.loads(call["function"]["arguments"]))

    def _answer(self, calls, results):
        self.messages.append({"role": "assistant", "content": None, "tool_calls": calls})
        for call, result in zip(calls, results, strict=True):
            self.messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


class Httpx(Loop):
    def connect(self, url, asynchronous):
        import httpx

        return (httpx.AsyncClient if asynchronous else httpx.Client)(base_url=url)

    def read(self):
        with self.client.stream("POST", "chat/completions", json=self.body) as response:
            for line in response.iter_lines():
                self._line(line)

    async def read_async(self):
        async with self.client.stream("POST", "chat/completions", json=self.body) as response:
            async for line in response.aiter_lines():
                self._line(line)

    def _line(self, line):
        if line.startswith("data: {"):
            delta = json.loads(line[6:])["choices"][0]["delta"]
            self.text.append(delta.get("content") or "")
            for call in delta.get("tool_calls", ()):
                fn = call["function"]
                self._piece(call["index"], call.get("id"), fn.get("name"), fn["arguments"])


class Sdk(Loop):
    def connect(self, url, asynchronous):
        import openai

        return (openai.AsyncOpenAI if asynchronous else openai.OpenAI)(base_url=url, api_key="none")

    def read(self):
        for chunk in self.client.chat.completions.create(**self.body):
            self._chunk(chunk)

    async def read_async(self):
        async for chunk in await self.client.chat.completions.create(**self.body):
            self._chunk(chunk)

    def _chunk(self, chunk):
        delta = chunk.choices[0].delta
        self.text.append(delta.content or "")
        for call in delta.tool_calls or ():
            self._piece(call.index, call.id, call.function.name, call.function.arguments)
