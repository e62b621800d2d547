"""COCO average precision, by pycocotools, of detections made through the serving path."""

import contextlib
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pycocotools.coco import COCO

from skydew.detection.engine.in_memory import scan
from skydew.detection.imagery.image import Image
from skydew.detection.objects.boxes import Boxes
from skydew.detection.objects.scanning import Scanner
from skydew.detection.objects.search import Search
from skydew.errors import InvalidValueError, naming
from skydew.models.detector.evaluation.matching import Evaluation, OrientedEvaluation
from skydew.models.detector.labels.dataset import LabelledImage

LOWEST_SCORE = 0.02
# COCO's own 100 for each image and class would cap recall in a car park.
_MAX_DETECTIONS = 2000
_AT_50, _AT_75 = 0, 5
_SIZES = {"AP small": 1, "AP medium": 2, "AP large": 3}


class Outcome(NamedTuple):
    """A detection, or a labelled object, matched at an IoU of 0.5."""

    image: int
    label: int
    box: list[float]
    score: float
    """Of the detection; 0 for an object that nothing matched."""
    correct: bool


@dataclass(frozen=True)
class Scores:
    """A detector's matches with the labels, and the precision curves made of them."""

    precision: NDArray[np.float64]
    """[IoU, recall, class, size]; -1 where there are no such objects."""
    detections: list[Outcome]
    objects: list[Outcome]
    oriented: bool = False

    def _at_50(self, label: int) -> tuple[float, float]:
        """Compute AP50 over all points of the curve, as later VOC does, and over eleven, as DOTA's tools do."""
        own = sorted((found for found in self.detections if found.label == label), key=lambda found: -found.score)
        right = np.cumsum([found.correct for found in own])
        recall = right / sum(each.label == label for each in self.objects)
        precision = np.maximum.accumulate((right / np.arange(1, len(own) + 1))[::-1])[::-1]
        eleven = [precision[recall >= level / 10 - 1e-9].max(initial=0) for level in range(11)]
        return float(np.diff(recall, prepend=0) @ precision), float(np.mean(eleven))

    def counts(self, label: int | None, threshold: float, images: int) -> dict[str, float]:
        """Compare the number found with the number labelled: in all, and on average for an image."""
        labelled, found = (
            np.bincount(
                [each.image for each in outcomes if label in (None, each.label) and each.score >= least],
                minlength=images,
            )
            for outcomes, least in ((self.objects, 0.0), (self.detections, threshold))
        )
        counts = {
            "labelled": int(labelled.sum()),
            "found": int(found.sum()),
            "error per image": float(np.abs(found - labelled).mean()),
        }
        return counts | ({"error of total": float(found.sum() / labelled.sum() - 1)} if labelled.any() else {})

    def summary(self, label: int | None = None) -> dict[str, float]:
        """Return the APs of one class, or their means over classes. Sizes without objects are left out."""
        table = self.precision if label is None else self.precision[:, :, label : label + 1]
        parts = {"AP": table[..., 0], "AP50": table[_AT_50, ..., 0], "AP75": table[_AT_75, ..., 0]}
        parts |= {name: table[..., size] for name, size in _SIZES.items()}
        summary = {name: float(part[part >= 0].mean()) for name, part in parts.items() if (part >= 0).any()}
        if self.oriented and summary:
            labels = {each.label for each in self.objects} if label is None else {label}
            summary["AP50"], summary["AP50 11-point"] = np.mean(list(map(self._at_50, labels)), axis=0).tolist()
        return summary

    def at(self, threshold: float) -> dict[str, float]:
        kept = [found.correct for found in self.detections if found.score >= threshold]
        return {
            "precision": sum(kept) / max(1, len(kept)),
            "recall": sum(kept) / len(self.objects),
            "F1": 2 * sum(kept) / (len(kept) + len(self.objects)),
        }

    def best_threshold(self) -> float:
        """Return the threshold with the highest F1. Among equals, the middle one is taken."""
        thresholds = np.arange(5, 96) / 100
        f1 = np.array([self.at(threshold)["F1"] for threshold in thresholds])
        best = thresholds[f1 == f1.max()]
        return float(best[len(best) // 2])


def _entry(label: int, box: list[float], **more: Any) -> dict[str, Any]:
    x0, y0, x1, y1 = box
    sized = {"bbox": [x0, y0, x1 - x0, y1 - y0], "area": (x1 - x0) * (y1 - y0), "iscrowd": 0}
    return {"image_id": 0, "category_id": label, "corners": box} | sized | more


def _truths(image: LabelledImage) -> Iterator[dict[str, Any]]:
    columns = (image.classes, image.boxes, image.ignored, image.crowd, image.rectangles)
    for label, box, ignored, crowd, rectangle in zip(*(column.tolist() for column in columns), strict=True):
        # pycocotools overwrites `ignore`, but does pass over an area outside every range.
        yield _entry(label, box, iscrowd=int(crowd), rectangle=rectangle) | ({"area": -1} if ignored else {})
    # As a crowd, the whole image excuses any detection that matches no label.
    for label in image.incomplete:
        yield _entry(label, [0, 0, image.width, image.height], iscrowd=1)


def _guesses(found: Boxes) -> Iterator[dict[str, Any]]:
    rectangles = repeat(None) if found.rectangles is None else found.rectangles.tolist()
    for box, confidence, label, rectangle in zip(*(column.tolist() for column in found[:3]), rectangles, strict=False):
        yield _entry(label, box, score=confidence, rectangle=rectangle)


def _index(entries: Iterable[dict[str, Any]], classes: int) -> Any:
    """Make a COCO set of one image."""
    coco: Any = COCO()
    coco.dataset = {
        "images": [{"id": 0}],
        "categories": [{"id": index} for index in range(classes)],
        # From 1, because pycocotools takes a match with id 0 for no match.
        "annotations": [entry | {"id": index} for index, entry in enumerate(entries, 1)],
    }
    coco.createIndex()
    return coco


def _matched(image: LabelledImage, found: Boxes, classes: int) -> Any:
    """Match one image's detections. The result's `evalImgs` has a cell, or None, for each class and range of sizes."""
    kind = Evaluation if found.rectangles is None else OrientedEvaluation
    evaluation: Any = kind(_index(_truths(image), classes), _index(_guesses(found), classes), "bbox")
    evaluation.params.maxDets = [_MAX_DETECTIONS]
    evaluation.evaluate()
    return evaluation


def _outcomes(evaluation: Any, image: int) -> tuple[list[Outcome], list[Outcome]]:
    """List one image's detections and its objects, without those that are ignored."""
    truths, guesses = evaluation.cocoGt.anns, evaluation.cocoDt.anns
    detections, objects = [], []
    for cell in evaluation.evalImgs:
        if not cell or cell["aRng"] != evaluation.params.areaRng[0]:
            continue
        where = image, int(cell["category_id"])
        for key, match, ignored in zip(cell["dtIds"], cell["dtMatches"][_AT_50], cell["dtIgnore"][_AT_50], strict=True):
            if not ignored:
                detections.append(Outcome(*where, guesses[key]["corners"], guesses[key]["score"], bool(match)))
        for key, match, ignored in zip(cell["gtIds"], cell["gtMatches"][_AT_50], cell["gtIgnore"], strict=True):
            if not ignored:
                confidence = guesses[int(match)]["score"] if match else 0.0
                objects.append(Outcome(*where, truths[key]["corners"], confidence, bool(match)))
    return detections, objects


def _compact(cell: dict[str, Any]) -> dict[str, Any]:
    """Keep only what `COCOeval.accumulate` reads of a cell."""
    flags = {key: cell[key].astype(np.bool_) for key in ("dtMatches", "dtIgnore", "gtIgnore")}
    return flags | {"dtScores": np.array(cell["dtScores"])}


def score(images: list[LabelledImage], found: list[Boxes], classes: int) -> Scores:
    """Match image by image, since pycocotools' records of a whole set's faint detections would take gigabytes."""
    if not any((~image.ignored).any() for image in images):
        raise InvalidValueError("the labels hold no objects to score against")
    detections, objects, cells = [], [], []
    with contextlib.redirect_stdout(io.StringIO()):
        for index, (image, boxes) in enumerate(zip(images, found, strict=True)):
            evaluation = _matched(image, boxes, classes)
            own_detections, own_objects = _outcomes(evaluation, index)
            detections += own_detections
            objects += own_objects
            cells.append([cell and _compact(cell) for cell in evaluation.evalImgs])
        # The last evaluation now takes all the images' cells, ordered by class, then size, then image.
        evaluation.evalImgs = list(chain.from_iterable(zip(*cells, strict=True)))
        evaluation.params.imgIds = evaluation._paramsEval.imgIds = list(range(len(images)))
        evaluation.accumulate()
    for outcomes in (detections, objects):
        outcomes.sort(key=attrgetter("label"))
    return Scores(evaluation.eval["precision"][..., 0], detections, objects, found[0].rectangles is not None)


def evaluate(
    scanner: Scanner,
    images: list[LabelledImage],
    classes: int,
    searches_of: Callable[[LabelledImage, Image], Sequence[Search]] = lambda *_: [Search(1.0)],
    oriented: bool = False,
    views: int = 1,
) -> Scores:
    """Search each image and score what is found. By default, images are searched as they are."""
    found = []
    for labelled in images:
        with labelled.open() as image, naming(str(labelled.path)):
            found.append(scan(scanner, image, LOWEST_SCORE, searches_of(labelled, image), oriented, views=views))
    return score(images, found, classes)
