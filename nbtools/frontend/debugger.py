"""Open a debugger on an error's frames: IPython's own if that is running, or else pdb."""

from nbtools import keys
from nbtools.errors import ConfigError
from nbtools.frontend.ipython import can_ask, kernel, shell


def open_debugger(error: BaseException) -> None:
    if kernel() and not can_ask():
        raise ConfigError("The debugger needs someone to type, and this front end takes no input.")
    if shell():
        debugger = shell().InteractiveTB.debugger_cls()
    else:
        import pdb

        debugger = pdb.Pdb()
    print(keys.hide(str(error)))
    debugger.reset()
    debugger.interaction(None, error.__traceback__)
