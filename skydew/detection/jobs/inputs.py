"""The files of a job, named one at a time."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from skydew.detection.imagery.reading import files_behind, walk_images


def printable(name: str) -> str:
    """A file's name need not be UTF-8, but JSON must be."""
    return os.fsencode(name).decode(errors="backslashreplace")


def files_in(paths: Sequence[str], on_empty: Callable[[str], object] = str) -> Iterator[str]:
    for path in paths:
        found = False
        for found_file in map(str, walk_images(Path(path))) if Path(path).is_dir() else [path]:
            found = True
            yield found_file
        if not found:
            on_empty(path)


def _state(file: str) -> str:
    with suppress(OSError):
        state = Path(file).stat()
        return f"{printable(file)} {state.st_size} {state.st_mtime_ns}"
    return printable(file)


def stamp(file: str) -> str:
    """Its name and state, and that of all that is read with it, so that work is not reused after a change."""
    behind, waiting = set[str](), [file]
    while waiting:
        waiting += (new := set(files_behind(waiting.pop())) - behind)
        behind |= new
    if not behind:
        return _state(file)
    return f"{_state(file)} {hashlib.sha256(str(sorted(map(_state, behind))).encode()).hexdigest()}"
