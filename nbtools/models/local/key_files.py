"""A local server's key in a file, from which a `curl` command can read it.

The key is random, so the user cannot put it in a variable, and it is never shown. The file is
written only when a command is asked for. It is for its owner only, and goes when the kernel ends.
"""

import atexit
from urllib.parse import urlsplit

from nbtools.errors import ConfigError
from nbtools.models.local import servers
from nbtools.util import cache


def write(url: str) -> str:
    """Write the key of the server that a request went to, and return the file's path."""
    for server in servers.running():
        if url.startswith(f"{server.url}/"):
            path = cache.folder() / "curl" / f"local-{urlsplit(url).port}.key"
            cache.write_private(path, server.key.encode())
            atexit.register(path.unlink, missing_ok=True)
            return str(path)
    raise ConfigError(
        "The local server that got this request has stopped, so no command can reach it. "
        "Ask the question again."
    )
