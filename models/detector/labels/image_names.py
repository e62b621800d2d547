"""Which images a name means, in a label file or in a list that may have been written on another machine."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from skydew.detection.imagery.reading import SUFFIXES


def name_parts(name: str) -> tuple[str, ...]:
    """Its folders and stem, without letter case."""
    path = Path(name.replace("\\", "/").casefold())
    return (*path.parent.parts, path.stem if path.suffix in SUFFIXES else path.name)


class ImageNames:
    def __init__(self, folder: Path, paths: Sequence[Path]) -> None:
        self._by_ending: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        self._by_whole: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        for path in paths:
            inner = path.relative_to(folder) if path.is_relative_to(folder) else path
            parts = tuple(part.casefold() for part in (*inner.parent.parts, inner.stem))
            self._by_whole[parts].append(path)
            for start in range(len(parts)):
                self._by_ending[parts[start:]].append(path)

    def meant_by(self, name: str) -> list[Path]:
        """Those whose paths end most like it, whatever their suffix or letter case."""
        parts = name_parts(name)
        for start in range(len(parts)):
            if found := self._by_whole.get(parts[start:]) or self._by_ending.get(parts[start:]):
                return found
        return []
