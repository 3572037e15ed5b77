"""Run a model on this computer, in a llama.cpp server that ends when this process does.

Downloading, converting and serving all happen in child processes (`fetch` and `llama`). So an
Interrupt can always end them at once, and their libraries never load into the kernel.
"""

from nbtools.models.local.servers import LocalServer, serve, stop

__all__ = ["LocalServer", "serve", "stop"]
