"""The child program that serves one GGUF file with llama.cpp."""

import json
import os
import threading
from pathlib import Path
from typing import Any

from nbtools.models.local.parent import Parent

# llama.cpp's flag for "the user chose the temperature"; without it a GGUF's own value wins.
_TEMPERATURE_IS_SET = 1 << 6
# A small model that starts to repeat itself would otherwise go on until its context is full.
_REPLY_TOKENS = 1024
# The kinds of trigger that are plain text, a token or a word, where the others are patterns.
_TEXT_TRIGGERS = (0, 1)
_HERE = Path(__file__).parent


def main() -> None:
    """Start the server, send its address to the parent, and stay until the parent has gone."""
    parent = Parent()
    # llama.cpp loads backend libraries from the working directory, so leave the user's first.
    os.chdir(_HERE)
    import xllamacpp

    params = xllamacpp.CommonParams()
    _configure(params, parent.job)
    try:
        server = xllamacpp.Server(params)
    except RuntimeError:
        # The reason is in llama.cpp's log, and a traceback would push it out of the last lines.
        raise SystemExit(1) from None
    call_opening = parent.job["call_opening"] or _find_call_opening(server)
    ready = {"address": server.listening_address, "call_opening": call_opening}
    parent.send("done", json.dumps(ready))
    # The server runs on threads of its own.
    threading.Event().wait()


def _find_call_opening(server: Any) -> str:
    """How a call starts in the model's own template, or "" if it has no such marker.

    llama.cpp works this out, as the trigger for its grammar of calls, but tells it only in a reply.
    """
    tool = {"name": "f", "parameters": {"type": "object", "properties": {}}}
    request = {
        "messages": [{"role": "user", "content": "Hi"}],
        "tools": [{"type": "function", "function": tool}],
        "max_tokens": 1,
        "verbose": True,
    }
    try:
        settings = server.handle_chat_completions(request)["__verbose"]["generation_settings"]
    except (RuntimeError, KeyError):
        # A template that refuses tools can still chat.
        return ""
    triggers = settings["grammar_triggers"]
    return next((each["value"] for each in triggers if each["type"] in _TEXT_TRIGGERS), "")


def _configure(params: Any, job: dict[str, Any]) -> None:
    """Fill in llama.cpp's settings for the job."""
    params.model.path = job["path"]
    params.model_alias = {job["name"]}
    params.n_ctx = job["context"]
    params.cache_ram_mib = 512
    if job["template"]:
        template = _HERE / "templates" / job["template"]
        params.chat_template = template.read_text(encoding="utf-8")

    # Only the holder of the key, on this computer, can use it. The system picks a free port.
    params.hostnames = ["127.0.0.1"]
    params.port = 0
    params.api_keys = [job["key"]]
    params.ui = False
    params.endpoint_slots = False

    # By default, replies are short and repeatable.
    params.n_predict = _REPLY_TOKENS
    params.enable_reasoning = 0
    params.sampling.temp = 0.0
    params.sampling.user_sampling_config |= _TEMPERATURE_IS_SET


if __name__ == "__main__":
    main()
