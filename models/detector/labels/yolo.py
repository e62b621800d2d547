"""YOLO: one text file for each image, in fractions of its size."""

from collections.abc import Iterator
from pathlib import Path

import yaml

from skydew.errors import InvalidValueError
from skydew.models.detector.labels.collector import Collector, Label, enclosing, numbers, read_text, rows

NAME_FILES = ("classes.txt", "data.yaml", "dataset.yaml", "data.yml", "obj.names", "classes.names")
# Boxes may pass the edge, but not by so much that they must be in pixels.
_MAX_FRACTION = 2.0


def find_names(folder: Path) -> Path | None:
    nearby = (parent / name for parent in (folder, *folder.absolute().parents[:2]) for name in NAME_FILES)
    return next((path for path in nearby if path.is_file()), None)


def _read_names(path: Path) -> dict[int, str]:
    if path.suffix.lower() not in (".yaml", ".yml"):
        return {i: line.strip() for i, line in enumerate(read_text(path).splitlines()) if line.strip()}
    try:
        names = yaml.load(read_text(path), yaml.BaseLoader)["names"]
        return {int(i): str(name) for i, name in (enumerate(names) if isinstance(names, list) else names.items())}
    except (yaml.YAMLError, LookupError, TypeError, ValueError, AttributeError) as error:
        raise InvalidValueError(f"{path}: expected `names`, as a list or by class id ({error})") from error


def _labels(path: Path, size: tuple[int, int], names: dict[int, str] | None) -> Iterator[Label]:
    for where, fields in rows(path):
        if len(fields) < 5 or len(fields) % 2 == 0:
            raise InvalidValueError(f"{where}: expected class x y width height, or a class and a polygon")
        index, *fractions = numbers(fields, where)
        if index < 0 or not index.is_integer() or (names is not None and index not in names):
            raise InvalidValueError(f"{where}: {fields[0]} is not the id of a class")
        if max(map(abs, fractions)) > _MAX_FRACTION:
            raise InvalidValueError(f"{where}: coordinates must be fractions of the image's size, not pixels")
        name = names[int(index)] if names else str(int(index))
        values = [fraction * size[axis % 2] for axis, fraction in enumerate(fractions)]
        if len(values) > 4:
            yield Label(where, name, enclosing(values), values)
        else:
            x, y, width, height = values
            yield Label(where, name, (x - width / 2, y - height / 2, x + width / 2, y + height / 2))


def read_yolo(files: dict[str, Path], collector: Collector, names_file: Path | None) -> None:
    """An image without a label file has no objects."""
    names = _read_names(names_file) if names_file else None
    for name in (names or {}).values():
        collector.declare(name)
    labelled = {collector.locate([name], path): path for name, path in files.items()}
    for image in collector.paths:
        if collector.wants(image.name):
            size = collector.size(image)
            collector.add(image, size, _labels(labelled[image], size, names) if image in labelled else [])
