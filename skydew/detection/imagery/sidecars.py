"""The files beside an image from which GDAL reads its grid, coordinate system and mask."""

import os

_JPEG_SUFFIXES = (".jpg", ".jpeg")


def sidecars(file: str) -> list[str]:
    """Looked for by name, as GDAL does, since the folder may hold a million tiles."""
    stem, suffix = os.path.splitext(file)  # noqa: PTH122  (pathlib would take longer than the looking)
    suffix = suffix.lower() or "."
    endings = {".jgw", ".jpw", ".wld", ".tab", f"{suffix}w"}
    if suffix not in _JPEG_SUFFIXES:
        endings |= {f"{suffix[:2]}{suffix[-1]}w", ".aux", ".rpb", "_rpc.txt"}
    names = [stem + ending for lower in sorted(endings) for ending in (lower, lower.upper())]
    return [name for name in (*names, f"{file}.aux.xml", f"{file}.msk") if os.access(name, os.F_OK)]
