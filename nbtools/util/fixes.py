"""Words for the fixes that many errors name. Each gives something that works in a cell."""

import sys

# nbtools is installed from a clone, and is on no index. So a fix names an extra's own packages.
EXTRAS = {
    "local": ["filelock>=3.16", "gguf>=0.19", "huggingface-hub>=2.9", "xllamacpp>=2026.10.11549"],
    "mcp": ["mcp>=2.4,<3"],
    "socks": ["socksio>=1.0"],
    "sql": ["duckdb>=2.0.1", "pandas>=2.2.2"],
}


def install(*requirements: str) -> str:
    """How to install packages for this Python, which a shell's own `pip` may not belong to."""
    quoted = " ".join(f'"{requirement}"' for requirement in requirements)
    return (
        f'Run `%pip install {quoted}` in a cell, or `"{sys.executable}" -m pip install {quoted}`.'
    )


def set_key(variable: str) -> str:
    """Code that sets a key's variable. `%env` would print the key into the notebook."""
    return f'`import os, getpass; os.environ["{variable}"] = getpass.getpass()`'
