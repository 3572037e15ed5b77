"""The exceptions that users see.

Error
 ├─ ConfigError
 ├─ RequestError
 │   ├─ AuthError
 │   ├─ QuotaError
 │   ├─ NotFoundError
 │   └─ ContextError
 ├─ BudgetError
 ├─ ModelError
 ├─ LocalModelError
 ├─ RecordError
 └─ ReplayError

ToolError, which is for tools to raise
"""

from typing import Any

from nbtools import keys


class Error(Exception):
    """Base of every error that nbtools raises on purpose. `turn` is the turn so far, if any."""

    turn: Any = None

    def __init__(self, message: str = "") -> None:
        super().__init__(keys.hide(message))

    def _render_traceback_(self) -> list[str]:
        # IPython shows this in place of a traceback: the message already names the fix.
        return [f"{type(self).__name__}: {self}"]


def shown_briefly(interrupt: KeyboardInterrupt, words: str = "") -> KeyboardInterrupt:
    """Have IPython show an Interrupt as one line. It still stops Run All."""
    line = f"KeyboardInterrupt: {words}" if words else "KeyboardInterrupt"
    vars(interrupt)["_render_traceback_"] = lambda: [line]
    return interrupt


class ConfigError(Error, ValueError):
    """A setting or an argument cannot work; the message names the fix."""


class LocalModelError(Error):
    """A local model could not be fetched, converted or started."""


class RequestError(Error):
    """A request failed. `message` is the server's own, and `status` its HTTP status, if any."""

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        code: str = "",
        transient: bool = False,
        wait: float | None = None,
    ) -> None:
        super().__init__(message)
        self.message = keys.hide(message)
        self.status = status
        self.code = code
        self.transient = transient
        self.wait = wait


class AuthError(RequestError):
    """The key is missing or was refused."""


class QuotaError(RequestError):
    """The account has no credit or quota left."""


class NotFoundError(RequestError):
    """The server knows no such model or path."""


class ContextError(RequestError):
    """The chat no longer fits the model's context.

    `context_tokens` is the size of the context, and `request_tokens` that of the request. Each is
    None unless the server stated it.
    """

    context_tokens: int | None = None
    request_tokens: int | None = None


class BudgetError(Error):
    """A request was not sent: a limit on spending is reached, or its price is unknown under one."""


class ModelError(Error):
    """The model ignored a forced choice twice, or never gave a valid call or structured output."""


class RecordError(Error):
    """A saved turn or notebook cannot be read."""


class ReplayError(Error):
    """A request differs from the saved one, so the saved reply would be stale."""


class ToolError(Exception):
    """Raised in a tool, it fails the call and gives the model exactly this text.

    raise ToolError("No such city. Try one of: Oslo, Lima.")
    """
