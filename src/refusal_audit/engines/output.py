"""What an engine's processes print: passed on, and read for progress and for the cause of a failure."""

import re
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress

# vLLM starts a line with its process, level, time and place: (Worker pid=7) ERROR 01-02 10:00:00 [a.py:1]
_LINE = re.compile(r"(?:\x1b\[[\d;]*m|\(\S+ pid=\d+\) ?)*(?:([A-Z]+) \d\d-\d\d [\d:.]+ \[[^\]]*\] ?)?(.*)")
_EXCEPTION = re.compile(r"[\w.]*(Error|Exception)\w*: \S")
_POINTS_ELSEWHERE = re.compile(r"See (root cause|stack trace)")


class EngineOutput(threading.Thread):
    def __init__(self, lines: Iterable[str]) -> None:
        super().__init__(daemon=True)
        self._lines, self._seen = lines, set[int]()
        self._first_exception: str | None = None
        self.last_line = ""
        self.start()

    def run(self) -> None:
        for line in self._lines:
            with suppress(OSError, ValueError):  # with a full disk, the pipe must still be read
                print(line, end="", file=sys.stderr, flush=True)
            level, text = next(_LINE.finditer(line)).groups()
            if text.strip():
                self._seen.add(hash(text))
                self.last_line = text.strip()[:300]
            if level in (None, "ERROR") and _EXCEPTION.match(text) and not _POINTS_ELSEWHERE.search(text):
                self._first_exception = self._first_exception or text

    @property
    def distinct_lines(self) -> int:
        """A hung vLLM says every minute that it is waiting, which is no progress."""
        return len(self._seen)

    def root_cause(self, error: str | None) -> str | None:
        """The host's own error, unless that says only that another process has failed."""
        if error and not _POINTS_ELSEWHERE.search(error):
            return error
        return self._first_exception or error
