"""Reading labels: COCO, Pascal VOC, DOTA, YOLO, DeepForest's CSV and the layers of a GIS."""

from dataclasses import replace
from pathlib import Path

from skydew.detection.geography.vectors import file_of
from skydew.detection.imagery.image import Rendering
from skydew.errors import InvalidValueError
from skydew.models.detector.labels.coco import read_coco
from skydew.models.detector.labels.collector import Collector, rows
from skydew.models.detector.labels.dataset import LabelledImage, LabelledSet
from skydew.models.detector.labels.deepforest import read_deepforest
from skydew.models.detector.labels.dota import HEADERS, read_dota
from skydew.models.detector.labels.layers import is_layer, labelled_parts, read_layer
from skydew.models.detector.labels.voc import read_voc
from skydew.models.detector.labels.yolo import NAME_FILES, find_names, read_yolo
from skydew.models.detector.recipe import LabelFormat, LabelSource

_SUFFIX: dict[LabelFormat, str] = {"coco": ".json", "voc": ".xml", "dota": ".txt", "yolo": ".txt"}


def _label_files(source: LabelSource) -> list[Path]:
    found = sorted(source.labels.rglob("*")) if source.labels.is_dir() else [source.labels]
    return [
        path
        for path in found
        if path.suffix.lower() in _SUFFIX.values()
        and path not in (source.split, source.names)
        and path.name.lower() not in NAME_FILES
        and not path.name.lower().startswith((".", "readme"))
        and not path.name.lower().endswith(".aux.xml")
    ]


def _tell_format(source: LabelSource, files: list[Path]) -> LabelFormat:
    suffixes = {path.suffix.lower() for path in files}
    if len(suffixes) > 1:
        raise InvalidValueError(f"{source.labels} holds {' and '.join(sorted(suffixes))} files; set `format`")
    if suffixes != {".txt"}:
        return "coco" if suffixes == {".json"} else "voc"
    fields = next((fields for path in files for _, fields in rows(path)), [""])
    # A YOLO polygon is as long as a DOTA row, but has no class name in it.
    named = len(fields) > 8 and not fields[8].lstrip("-.")[:1].isdigit()
    return "dota" if named or fields[0].lower().startswith(HEADERS) else "yolo"


def _image_folder(labels: Path) -> Path:
    folder = labels if labels.is_dir() else labels.parent
    above = folder.absolute().parent
    guesses = [parent / name for parent in (folder, above) for name in ("images", "JPEGImages")]
    if above.name == "labels":
        guesses.insert(0, above.parent / "images" / folder.name)
    return next((guess for guess in guesses if guess.is_dir()), folder)


def _single_file_format(labels: Path) -> LabelFormat | None:
    return "vector" if is_layer(labels) else "deepforest" if labels.suffix.lower() in (".csv", ".tsv") else None


def _read_files(source: LabelSource, collector: Collector) -> LabelledSet:
    files = [f for f in _label_files(source) if not source.format or f.suffix.lower() == _SUFFIX[source.format]]
    if not files:
        kinds = source.format or "COCO, VOC, DOTA or YOLO"
        raise InvalidValueError(f"{source.labels} holds no {kinds} labels; for a GIS layer or a CSV, name the file")
    kind = source.format or _tell_format(source, files)
    if kind == "coco":
        if len(files) > 1:
            raise InvalidValueError(f"{source.labels} holds several JSON files; name one of them")
        category_ids = read_coco(files[0], collector)
        return replace(collector.finish(), category_ids=category_ids)
    folder = source.labels if source.labels.is_dir() else source.labels.parent
    names = {str(path.relative_to(folder).with_suffix("")): path for path in files}
    wanted = {name: path for name, path in names.items() if collector.wants(name)}
    if kind == "yolo":
        read_yolo(wanted, collector, source.names or find_names(folder))
    else:
        (read_voc if kind == "voc" else read_dota)(wanted, collector)
    return collector.finish()


def read_labels(source: LabelSource, rendering: Rendering | None = None) -> LabelledSet:
    """Read and check every label and every image's header. A fault names its file and line."""
    if not (file := file_of(source.labels)).exists():
        raise InvalidValueError(f"{source.labels} does not exist; paths are relative to the working directory")
    collector = Collector(source.images or _image_folder(file), source.split, rendering)
    kind = source.format or _single_file_format(file)
    if kind == "vector":
        found = read_layer(source, collector)
    elif kind == "deepforest":
        found = read_deepforest(file, collector)
    else:
        found = _read_files(source, collector)
    if source.area:
        found = replace(found, images=labelled_parts(found.images, source.area))
    return found.renamed(source.rename) if source.rename else found


def read_backgrounds(folder: Path, rendering: Rendering) -> list[LabelledImage]:
    collector = Collector(folder, None, rendering)
    for path in collector.paths:
        collector.add(path, collector.size(path), [])
    return collector.finish().images
