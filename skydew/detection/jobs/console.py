"""What a job says on standard error."""

import sys
from collections import Counter
from typing import Any

from tqdm import tqdm

from skydew.detection.results import ImageResult


def progress(total: int, finished: int, unit: str) -> "tqdm[Any]":
    """A log file gets a line now and then, not ten a second."""
    pause = 0.2 if sys.stderr.isatty() else 5
    return tqdm(total=total, initial=finished, unit=unit, delay=max(1, pause / 2), mininterval=pause, smoothing=0.1)


class Console:
    """Of warnings with one code, it prints the first, and counts the rest."""

    def __init__(self, shows_warnings: bool) -> None:
        self._shows_warnings, self._warnings, self.faults = shows_warnings, Counter[str](), 0

    def say(self, line: str) -> None:
        tqdm.write(line, file=sys.stderr)

    def fault(self, message: str) -> None:
        self.faults += 1
        self.say(f"error: {message}")

    def warn(self, result: ImageResult) -> None:
        for notice in result.warnings if self._shows_warnings else ():
            if not self._warnings[notice.code]:
                self.say(f"warning: {result.name}: {notice.message}")
            self._warnings[notice.code] += 1

    def sum_up(self) -> None:
        for code, count in self._warnings.items():
            if count > 1:
                self.say(f"warning: {count - 1:,} more images have {code}")
