"""How well an audit corrects a count, with real labels standing in for the person.

    python -m skydew.models.studies.audits LABELS...

Each set's images are laid side by side as one survey. The detector's threshold is set so that it miscounts by a fifth.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from skydew.detection.audit import cells
from skydew.detection.audit.estimate import corrected
from skydew.detection.detector import Detector
from skydew.detection.objects.geometry import Floats
from skydew.models.detector.labels import read_labels
from skydew.models.detector.labels.source import LabelSource

_CELLS, _DRAWS = 30, 500
_MISCOUNTS = (0.8, 1.2)


def _survey(detector: Detector, labels: Path) -> tuple[BaseGeometry, Floats, Floats]:
    """The ground, and the true and detected boxes of the set's commonest class. Detections come best first."""
    images = read_labels(LabelSource(labels=labels)).in_terms_of(detector.classes)
    label = int(np.bincount(np.concatenate([image.classes for image in images])).argmax())
    across = int(np.ceil(np.sqrt(len(images))))
    pitch = np.max([(image.width, image.height) for image in images], axis=0)
    frames, true, found, scores = [], [], [], []
    for index, image in enumerate(images):
        shift = np.tile(pitch * (index % across, index // across), 2)
        with image.open() as opened:
            boxes = detector.student().scanner.scan(opened, 0.05)
        frames.append(shapely.box(*np.add((0, 0, image.width, image.height), shift)))
        true.append(image.boxes[image.classes == label] + shift)
        found.append(boxes.corners[boxes.classes == label] + shift)
        scores.append(boxes.scores[boxes.classes == label])
    return shapely.union_all(frames), np.concatenate(true), np.concatenate(found)[np.argsort(-np.concatenate(scores))]


def _centres(boxes: Floats) -> Floats:
    return np.asarray((boxes[:, :2] + boxes[:, 2:]) / 2)


def _audits(ground: BaseGeometry, true: Floats, found: Floats) -> Iterator[str]:
    side = cells.choose_side(ground, _centres(found), (found[:, 2:] - found[:, :2]).max(axis=1), _CELLS)
    grid = cells.grid_for(ground, side)
    keys, shares = grid.over(ground)
    truths, counts = (
        np.bincount(keys.searchsorted(grid.keys(_centres(boxes))), minlength=len(keys)).astype(float)
        for boxes in (true, found)
    )
    chances = cells.chances_of(cells.weights_of(keys, shares, grid.keys(_centres(found)), np.ones(len(found))), _CELLS)
    rng, estimates, even, even_corrected = np.random.default_rng(0), [], [], []
    for _ in range(_DRAWS):
        drawn = cells.draw(chances, rng)
        estimates.append(corrected(len(found), counts[drawn], truths[drawn], chances[drawn]))
        drawn = rng.choice(len(keys), _CELLS, replace=False)
        even.append(len(keys) * truths[drawn].mean())
        even_corrected.append(len(found) + len(keys) * (truths - counts)[drawn].mean())
    totals, lows, highs = np.transpose(estimates)
    yield from (f"{len(true):,}", f"{len(found):,}", f"{len(keys):,}")
    yield f"{np.mean((lows <= len(true)) & (len(true) <= highs)):.0%}"
    yield f"±{np.median(highs - lows) / 2 / len(true):.0%}"
    for each in (totals, even, even_corrected):
        yield f"{np.sqrt(np.mean(np.square(np.divide(each, len(true)) - 1))):.1%}"


def main(paths: list[str]) -> None:
    detector = Detector.load()
    print(
        "| Labels | True | Detected | Cells | Covered | Interval | Error | Drawn evenly | Evenly, with the detector |"
    )
    print("|---|---|---|---|---|---|---|---|---|")
    for path in map(Path, paths):
        ground, true, found = _survey(detector, path)
        for share in _MISCOUNTS:
            row = _audits(ground, true, found[: round(share * len(true))])
            print("|", " | ".join([path.parent.name, *row]), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
