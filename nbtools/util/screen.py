"""What a terminal would show of a program's output.

A progress bar redraws its line hundreds of times. Kept as written, those redraws would crowd out
what the program really printed. So the last few lines stay open to being overwritten, and only
what scrolls past them is kept for good.
"""

import re

from nbtools.util.text import Clipped

_OPEN_LINES = 24
_CONTROL = re.compile(r"(\r|\x08|\x1b\[[0-9;?]{0,40}[A-Za-z])")


class Screen:
    """Takes output in pieces. `str` gives at most `limit` characters of the result."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._scrolled = Clipped(limit)
        self._lines = [""]
        self._row = 0
        self._column = 0

    def write(self, text: str) -> None:
        # Splitting puts plain text at the even places, and a control at the odd ones.
        for index, piece in enumerate(_CONTROL.split(text.replace("\r\n", "\n"))):
            if index % 2:
                self._control(piece)
            elif piece:
                self._put(piece)

    def __str__(self) -> str:
        whole = self._scrolled.copy()
        whole.write("\n".join(self._lines))
        return str(whole)

    def _put(self, text: str) -> None:
        # All but the last lines of a long text will scroll away, so they stay in one piece.
        first, *rest = text.rsplit("\n", _OPEN_LINES)
        self._overwrite(first)
        for line in rest:
            self._row += 1
            self._column = 0
            if self._row == len(self._lines):
                self._lines.append("")
            self._overwrite(line)
        self._scroll()

    def _overwrite(self, text: str) -> None:
        line = self._lines[self._row]
        end = self._column + len(text)
        self._lines[self._row] = line[: self._column].ljust(self._column) + text + line[end:]
        self._column = end

    def _scroll(self) -> None:
        while self._row >= _OPEN_LINES or (self._row and len(self._lines[0]) > self._limit):
            self._scrolled.write(self._lines.pop(0))
            self._scrolled.write("\n")
            self._row -= 1
        if self._column > self._limit:
            # A line that never ends would otherwise be copied at every write.
            self._scrolled.write("\n".join(self._lines[: self._row + 1]))
            self._lines[: self._row + 1] = [""]
            self._row = self._column = 0

    def _control(self, code: str) -> None:
        """Move the cursor or erase. Colours and all other codes show nothing."""
        if code == "\r":
            self._column = 0
        elif code == "\x08":
            self._column = max(self._column - 1, 0)
        elif code == "\x1b[2K":
            self._lines[self._row] = ""
        elif code in ("\x1b[K", "\x1b[0K"):
            self._lines[self._row] = self._lines[self._row][: self._column]
        elif code.endswith("A"):
            steps = code[2:-1]
            self._row = max(self._row - (int(steps) if steps.isdigit() else 1), 0)
