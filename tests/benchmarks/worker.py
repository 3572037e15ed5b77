"""Call functions in another process, so that no library shares a heap or a GIL with another."""

import importlib
import json
import subprocess
import sys


class Worker:
    def __enter__(self):
        pipe = subprocess.PIPE
        self._process = subprocess.Popen([sys.executable, __file__], stdin=pipe, stdout=pipe)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()

    def call(self, function, *arguments):
        self._process.stdin.write(json.dumps([function, arguments]).encode() + b"\n")
        self._process.stdin.flush()
        if not (line := self._process.stdout.readline()):
            raise RuntimeError(f"{function}{arguments} failed; its traceback is above.")
        return json.loads(line)


if __name__ == "__main__":
    replies, sys.stdout = sys.stdout, sys.stderr
    for line in sys.stdin:
        function, arguments = json.loads(line)
        module, _, name = function.partition(".")
        result = getattr(importlib.import_module(module), name)(*arguments)
        print(json.dumps(result), file=replies, flush=True)
