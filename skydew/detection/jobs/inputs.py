"""The files of a job, named one at a time."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from skydew.detection.imagery import access
from skydew.detection.imagery.reading import files_behind, public_name, walk_images


def printable(name: str) -> str:
    """A name that can be shown: in UTF-8, which a file's need not be, and without a URL's token."""
    return os.fsencode(public_name(name)).decode(errors="backslashreplace")


def files_in(paths: Sequence[str], on_empty: Callable[[str], object] = str) -> Iterator[str]:
    """Each file or URL, and the images below each folder."""
    for path in paths:
        found = False
        is_folder = not access.current().upload(path) and os.path.isdir(path)  # noqa: PTH112  (a URL may be too long)
        for found_file in map(str, walk_images(Path(path))) if is_folder else [path]:
            found = True
            yield found_file
        if not found:
            on_empty(path)


def _state(file: str) -> str:
    with suppress(OSError):
        state = (access.current().upload(file) or Path(file)).stat()
        return f"{printable(file)} {state.st_size} {state.st_mtime_ns}"
    return printable(file)


def stamp(file: str) -> str:
    """Its name and state, and that of all that is read with it, so that work is not reused after a change."""
    behind = set[str]()
    waiting = [file]
    while waiting:
        new = set(files_behind(waiting.pop())) - behind
        waiting += new
        behind |= new
    if not behind:
        return _state(file)
    return f"{_state(file)} {hashlib.sha256(str(sorted(map(_state, behind))).encode()).hexdigest()}"
