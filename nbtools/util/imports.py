"""Recognise the types of optional libraries without importing them."""

import sys


def is_instance(value: object, module: str, *names: str) -> bool:
    """If the user has not imported `module`, no value can be of its types."""
    found = sys.modules.get(module)
    return found is not None and isinstance(value, tuple(getattr(found, n, ()) for n in names))
