"""Many files on every core, with a progress bar."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tqdm import tqdm

from skydew.allocator import reuse_blocks_up_to
from skydew.cores import usable_cores
from skydew.detection.detector import Detector, Finding, Scene
from skydew.detection.imagery.reading import find_images
from skydew.detection.imagery.window import Window
from skydew.detection.options import DetectOptions
from skydew.detection.results import ImageResult
from skydew.errors import InvalidValueError, SkydewError
from skydew.parallel import ordered_map


def _printable(name: str) -> str:
    """A file's name need not be UTF-8, but JSON must be."""
    return os.fsencode(name).decode(errors="backslashreplace")


class Batch:
    """Faults go to standard error, and are counted."""

    def __init__(self, detector: Detector, options: DetectOptions, paths: Sequence[str]) -> None:
        self._detector, self._options, self._stopped = detector, options, False
        self.faults = 0
        self._files: list[str] = []
        for path in paths:
            found = list(map(str, find_images(Path(path)))) if Path(path).is_dir() else [path]
            if not found:
                self._report(InvalidValueError(f"{path}: the folder holds no images"))
            self._files += found
        self.names = list(map(_printable, self._files))

    def _report(self, fault: SkydewError) -> None:
        self.faults += 1
        tqdm.write(f"error: {fault}", file=sys.stderr)

    def run(
        self, then: Callable[[Scene, ImageResult], None] | None = None, show_warnings: bool = False
    ) -> list[Finding]:
        """`then` gets each result with its image, opened again."""
        reuse_blocks_up_to(16 << 20)
        cores, findings = usable_cores(), []
        with ThreadPoolExecutor(cores) as tile_pool, ThreadPoolExecutor(cores) as file_pool:

            def over_tiles(work: Callable[[Window], Any], tiles: Sequence[Window]) -> Iterator[Any]:
                done = ordered_map(tile_pool, work, tiles, 2 * cores) if tiles[1:] else map(work, tiles)
                for result in tqdm(done, total=len(tiles), unit="tile", delay=1, leave=False, disable=None):
                    if self._stopped:
                        raise InterruptedError
                    yield result

            def detect(file: str) -> Finding | SkydewError:
                try:
                    with self._detector.open(file, _printable(file), self._options) as scene:
                        finding = self._detector.find(scene, self._options, over_tiles)
                    if then:
                        with self._detector.open(file, _printable(file), self._options) as scene:
                            then(scene, finding[0])
                except SkydewError as fault:
                    return fault
                return finding

            try:
                outcomes = file_pool.map(detect, self._files)
                for outcome in tqdm(outcomes, total=len(self._files), unit="image", delay=1, disable=None):
                    if isinstance(outcome, SkydewError):
                        self._report(outcome)
                        continue
                    findings.append(outcome)
                    for notice in outcome[0].warnings if show_warnings else ():
                        tqdm.write(f"warning: {outcome[0].name}: {notice.message}", file=sys.stderr)
            finally:
                # Ctrl-C must not wait for a whole scene, or for the files after it.
                self._stopped = True
                file_pool.shutdown(cancel_futures=True)
        return findings
