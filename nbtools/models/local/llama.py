"""The child program that serves one GGUF file with llama.cpp."""

import os
import threading
from pathlib import Path
from typing import Any

from nbtools.models.local.parent import Parent

# llama.cpp's flag for "the user chose the temperature"; without it a GGUF's own value wins.
_TEMPERATURE_IS_SET = 1 << 6
# A small model that starts to repeat itself would otherwise go on until its context is full.
_REPLY_TOKENS = 1024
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
    parent.send("done", server.listening_address)
    # The server runs on threads of its own.
    threading.Event().wait()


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
