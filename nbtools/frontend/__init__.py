"""Reach the user, wherever nbtools runs: a kernel, terminal IPython or a script.

`Chat` hands these to the loop as plain functions, so nothing below it knows of IPython.
"""

from nbtools.frontend.displays import display_detours
from nbtools.frontend.ipython import can_ask, kernel, request, shell, user_namespace
from nbtools.frontend.progress import ProgressBar
from nbtools.frontend.prompts import ask_approval, ask_key
from nbtools.frontend.status import Status

__all__ = [
    "ProgressBar",
    "Status",
    "ask_approval",
    "ask_key",
    "can_ask",
    "display_detours",
    "kernel",
    "request",
    "shell",
    "user_namespace",
]
