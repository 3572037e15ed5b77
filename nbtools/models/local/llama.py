"""The child program that serves one GGUF file with llama.cpp."""

import os
import threading
from pathlib import Path

from nbtools.models.local.parent import Parent

# llama.cpp's flag for "the user chose the temperature"; without it a GGUF's own value wins.
_TEMPERATURE_IS_SET = 1 << 6
# A small model that starts to repeat itself would otherwise go on until its context is full.
_REPLY_TOKENS = 1024


def main() -> None:
    parent = Parent()
    job = parent.job
    here = Path(__file__).parent
    # llama.cpp looks for backend libraries in the working directory.
    os.chdir(here)
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = job["path"]
    params.model_alias = {job["name"]}
    params.hostnames = ["127.0.0.1"]
    params.port = 0
    params.api_keys = [job["key"]]
    params.ui = False
    params.endpoint_slots = False
    params.n_ctx = job["context"]
    params.n_predict = _REPLY_TOKENS
    params.cache_ram_mib = 512
    params.enable_reasoning = 0
    params.sampling.temp = 0.0
    params.sampling.user_sampling_config |= _TEMPERATURE_IS_SET
    if job["template"]:
        params.chat_template = (here / "templates" / job["template"]).read_text(encoding="utf-8")
    try:
        server = xllamacpp.Server(params)
    except RuntimeError:
        # The reason is in llama.cpp's log, and a traceback would push it out of the last lines.
        raise SystemExit(1) from None
    parent.send("done", server.listening_address)
    threading.Event().wait()


if __name__ == "__main__":
    main()
