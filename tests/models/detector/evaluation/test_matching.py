"""The sparse matching, against pycocotools' own."""

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from skydew.detection.objects.boxes import Boxes
from skydew.models.detector.evaluation import scoring
from skydew.models.detector.labels.dataset import LabelledImage


def crowded(rng):
    """Boxes on a coarse grid, so that many overlap, and overlaps and scores tie."""

    def boxes(count):
        corners = 8 * rng.integers(0, 4, (count, 2))
        return np.hstack([corners, corners + 8 * rng.integers(3, 7, (count, 2))]).astype(np.float32)

    objects, guesses = rng.integers(0, 25), rng.integers(0, 60)
    ignored = rng.random(objects) < 0.3
    crowd = ignored & (rng.random(objects) < 0.3)
    incomplete = (1,) if rng.random() < 0.3 else ()
    image = LabelledImage(None, 99, 99, boxes(objects), rng.integers(0, 2, objects), ignored, crowd, None, incomplete)
    return image, Boxes(boxes(guesses), rng.random(guesses).round(1), rng.integers(0, 3, guesses))


@pytest.mark.parametrize("seed", range(3))
def test_it_gives_pycocotools_results(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    images, found = map(list, zip(*(crowded(rng) for _ in range(12)), strict=True))
    own = scoring.score(images, found, 3)
    monkeypatch.setattr(scoring, "Evaluation", COCOeval)
    theirs = scoring.score(images, found, 3)
    assert 0.05 < own.summary()["AP50"] < 0.95
    np.testing.assert_array_equal(own.precision, theirs.precision)
    assert (own.detections, sorted(own.objects)) == (theirs.detections, sorted(theirs.objects))


def whole_set(entries_by_image):
    entries = [entry | {"image_id": image} for image, own in enumerate(entries_by_image) for entry in own]
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image} for image in range(len(entries_by_image))],
        "categories": [{"id": label} for label in range(3)],
        "annotations": [entry | {"id": key} for key, entry in enumerate(entries, 1)],
    }
    coco.createIndex()
    return coco


def test_matching_image_by_image_gives_the_precision_of_the_whole_set():
    rng = np.random.default_rng(0)
    images, found = map(list, zip(*(crowded(rng) for _ in range(12)), strict=True))
    found[-1] = Boxes(*(column[:0] for column in found[-1][:3]))
    images[0] = images[0].take(np.arange(0))
    truths, guesses = list(map(scoring._truths, images)), list(map(scoring._guesses, found))
    theirs = COCOeval(whole_set(truths), whole_set(guesses), "bbox")
    theirs.evaluate()
    theirs.accumulate()
    np.testing.assert_array_equal(scoring.score(images, found, 3).precision, theirs.eval["precision"][..., -1])
