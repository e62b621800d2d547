"""COCO: one JSON file."""

import json
import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from skydew.errors import InvalidValueError
from skydew.models.detector.labels.collector import Collector, Label, numbers, read_text, with_rotation

_Entry = TypeVar("_Entry")
_BETWEEN = re.compile(r"[\s,]*")


class _Category(msgspec.Struct):
    id: int | str
    name: str


class _Image(msgspec.Struct):
    id: int | str
    file_name: str
    width: float | None = None
    height: float | None = None


class _Annotation(msgspec.Struct):
    image_id: int | str
    category_id: int | str
    bbox: tuple[float, float, float, float]
    iscrowd: bool | float | None = False
    ignore: bool | float | None = False
    difficult: bool | float | None = False
    segmentation: Any = None
    attributes: Any = None


@dataclass(frozen=True)
class _Place:
    """An entry of one of the file's lists. Its line is worked out only if it is printed."""

    path: Path
    section: str
    index: int

    def __str__(self) -> str:
        text = read_text(self.path)
        opening = re.search(rf'"{self.section}"\s*:\s*\[\s*', text)
        at = opening.end() if opening else 0
        for _ in range(self.index if opening else 0):
            gap = _BETWEEN.match(text, json.JSONDecoder().raw_decode(text, at)[1])
            at = gap.end() if gap else at
        line = text.count("\n", 0, at) + 1
        return f"{self.path}:{line} ({self.section}[{self.index}])"


def _entries(document: Any, path: Path, section: str, kind: type[_Entry]) -> list[tuple[_Place, _Entry]]:
    if not isinstance(document, dict) or not isinstance(document.get(section), list):
        raise InvalidValueError(f"{path} is not a COCO label file: it has no list of {section}")
    entries = []
    for index, entry in enumerate(document[section]):
        place = _Place(path, section, index)
        try:
            entries.append((place, msgspec.convert(entry, kind, strict=False)))
        except msgspec.ValidationError as error:
            raise InvalidValueError(f"{place}: {error}") from error
    return entries


def _outline(segmentation: Any, where: _Place) -> list[float] | None:
    polygons = segmentation if isinstance(segmentation, list) else []
    usable = [p for p in polygons if isinstance(p, list) and len(p) >= 6 and len(p) % 2 == 0]
    return numbers((value for polygon in usable for value in polygon), where) or None


def read_coco(path: Path, collector: Collector) -> dict[str, int]:
    """Returns each class's id."""
    try:
        document = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InvalidValueError(f"{path}:{error.lineno}: not valid JSON: {error.msg}") from error
    names: dict[str, str] = {}
    for where, category in _entries(document, path, "categories", _Category):
        if names.setdefault(str(category.id), category.name.strip()) != category.name.strip():
            raise InvalidValueError(f"{where}: another category has the id {category.id}")
        collector.declare(category.name.strip())
    images: dict[str, tuple[_Place, _Image]] = {}
    for where, image in _entries(document, path, "images", _Image):
        if images.setdefault(str(image.id), (where, image))[0] is not where:
            raise InvalidValueError(f"{where}: another image has the id {image.id}")

    labels = defaultdict(list)
    for where, found in _entries(document, path, "annotations", _Annotation):
        if str(found.image_id) not in images:
            raise InvalidValueError(f"{where}: no image has the id {found.image_id}")
        if str(found.category_id) not in names:
            raise InvalidValueError(f"{where}: no category has the id {found.category_id}")
        x, y, width, height = numbers(found.bbox, where)
        box, outline = (x, y, x + width, y + height), _outline(found.segmentation, where)
        flags = bool(found.ignore or found.difficult), bool(found.iscrowd)
        label = Label(where, names[str(found.category_id)], box, outline, *flags)
        if isinstance(found.attributes, dict) and "rotation" in found.attributes and not outline:
            label = with_rotation(label, *numbers([found.attributes["rotation"]], where))
        labels[str(found.image_id)].append(label)
    for key, (where, image) in images.items():
        if collector.wants(image.file_name):
            file = collector.locate([image.file_name], where)
            collector.add(file, collector.size(file, (image.width or 0, image.height or 0), where), labels[key])
    return {unicodedata.normalize("NFC", name): int(key) for key, name in names.items() if key.isdecimal()}
