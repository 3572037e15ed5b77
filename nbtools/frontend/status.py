"""Show how slow work is getting on."""


class Status:
    """Prints about slow work. The next line, even an empty one, replaces a transient one."""

    def __init__(self) -> None:
        self._width = 0
        """The length of the transient line that is on screen."""

    def __call__(self, text: str, transient: bool) -> None:
        if not text and not self._width:
            return
        covering = f"\r{text.ljust(self._width)}\r"
        if transient:
            print(covering, end="", flush=True)
            self._width = len(text)
        else:
            print(covering if self._width else text, flush=True)
            self._width = 0
