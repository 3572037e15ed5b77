"""The exceptions that users see."""


class Error(Exception):
    """Base of every error that nbtools raises on purpose."""


class ConfigError(Error, ValueError):
    """A setting or an argument cannot work; the message names the fix."""


class LocalModelError(Error):
    """A local model could not be fetched, converted or started."""
