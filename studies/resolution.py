"""How well a detector tells the resolution of a plain image from its objects, and what that costs."""

import io
import json
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import Annotated, Any

import cv2
import numpy as np
import simplejpeg
import typer
from PIL import Image

from skydew.detection.detector import Detector
from skydew.detection.imagery.reading import find_images, open_image
from skydew.detection.options import DetectOptions
from skydew.detection.results import ImageResult
from skydew.models.detector.evaluation.scoring import LOWEST_SCORE, score
from skydew.models.detector.labels import read_labels
from skydew.models.detector.labels.source import LabelSource
from studies.card import boxes_of, print_row

app = typer.Typer()
BundleOption = Annotated[Path | None, typer.Option(help="By default, the shipped detector.")]

_CENTIMETRES = (3, 10, 30)
_CAR_METRES, _SHORTEST_CAR, _FEWEST_CARS = 4.5, 12, 5
_SETS = ("nwpu-vhr10", "airports", "hrsc", "boats", "tanks")
_SAMPLED_PIXELS = 14e6


def _seconds(detector: Detector, image: bytes | Path, **options: Any) -> float:
    start = time.process_time()
    detector.detect(image, **options)
    return time.process_time() - start


def _added_time(detector: Detector, image: bytes, found: ImageResult, runs: int) -> str:
    """Compare the fastest search with no options to the fastest that needs no estimate. Their runs alternate."""
    told = {"resolution": found.resolution} if found.resolution else {"scale": 1}
    seconds = [(_seconds(detector, image), _seconds(detector, image, **told)) for _ in range(runs)]
    default, if_told = np.min(seconds, axis=0)
    return f"{default / if_told - 1:.0%}"


def _vehicles(result: ImageResult) -> int:
    return sum(each.label == "vehicle" for each in result.detections)


@app.command()
def jpegs(image: Path, bundle: BundleOption = None) -> None:
    """Count the vehicles of a GeoTIFF, and of plain JPEGs of it at other resolutions, with no options."""
    detector = Detector.load(bundle)
    placed = detector.detect(image)
    assert placed.resolution
    print(f"The GeoTIFF has {_vehicles(placed)} vehicles, at {placed.resolution} m a pixel.")
    print_row("Centimetres a pixel", "Estimate", "Vehicles", "At `scale=1`", "Time that estimating adds")
    with Image.open(image) as opened:
        original = opened.convert("RGB")
    for centimetres in _CENTIMETRES:
        width, height = (round(side * placed.resolution * 100 / centimetres) for side in original.size)
        original.resize((width, height), Image.Resampling.LANCZOS).save(jpeg := io.BytesIO(), "JPEG", quality=90)
        found = detector.detect(jpeg.getvalue())
        added = _added_time(detector, jpeg.getvalue(), found, runs=4)
        at_one = _vehicles(detector.detect(jpeg.getvalue(), scale=1))
        print_row(centimetres, found.resolution, _vehicles(found), at_one, added)


def _implied_resolutions(labels: Path) -> dict[str, float]:
    """Give the resolution of each of iSAID's tiles that has enough cars, by their median length."""
    coco = json.loads(labels.read_text())
    vehicle = next(each["id"] for each in coco["categories"] if each["name"] == "vehicle")
    cars = defaultdict(list)
    for each in coco["annotations"]:
        if each["category_id"] == vehicle and not each["large_vehicle"]:
            outline = np.array(each["segmentation"][0], np.float32).reshape(-1, 2)
            cars[each["image_id"]].append(max(cv2.minAreaRect(outline)[1]))
    return {
        image["file_name"]: _CAR_METRES / float(np.median(cars[image["id"]]))
        for image in coco["images"]
        if sum(length >= _SHORTEST_CAR for length in cars[image["id"]]) >= _FEWEST_CARS
    }


@app.command()
def isaid(labels: Path, bundle: BundleOption = None) -> None:
    """Estimate each of iSAID's tiles alone, and compare that with the resolution that its labelled cars imply."""
    detector = Detector.load(bundle)
    outcomes = Counter[str]()
    for name, implied in _implied_resolutions(labels).items():
        with open_image(labels.parent / "images" / name) as image:
            estimated = detector.choose_scales(image, None, DetectOptions()).resolution
        if estimated is None:
            outcomes["unknown"] += 1
        else:
            outcomes["within a quarter" if abs(estimated / implied - 1) <= 0.25 else "further off"] += 1
    for outcome, count in outcomes.most_common():
        print(f"{outcome}: {count} of {outcomes.total()}, {count / outcomes.total():.1%}")


@app.command()
def accuracy(data: Path, bundle: BundleOption = None, split: str = "val") -> None:
    """Score a fixed sample of each set of plain images, with no options and at a scale of 1.

    The time is that of a search for all classes, as a multiple of one at a scale of 1.
    """
    detector = Detector.load(bundle)
    classes = detector.classes
    print_row("Set", "Images", "Resolution told", "AP50", "At `scale=1`", "F1", "At `scale=1`", "Time")
    for name in _SETS:
        every = read_labels(LabelSource(labels=data / name / f"{split}.json")).in_terms_of(classes)
        shuffled = [every[index] for index in np.random.default_rng(0).permutation(len(every))]
        images = shuffled[: np.searchsorted(np.cumsum([e.width * e.height for e in shuffled]), _SAMPLED_PIXELS)]
        # These sets leave most of their cars unlabelled.
        wanted = sorted({classes[label] for image in every for label in image.classes} - {"vehicle"})
        default, at_one = (
            [detector.detect(each.path, classes=wanted, score_threshold=LOWEST_SCORE, scale=scale) for each in images]
            for scale in (None, 1)
        )
        seconds = np.sum(
            [[_seconds(detector, each.path, scale=scale) for scale in (None, 1)] for each in images], axis=0
        )
        images = [each.take(np.flatnonzero(each.classes != classes.index("vehicle"))) for each in images]
        both = [
            score(images, [boxes_of(each.to_dict()["detections"], classes) for each in found], len(classes))
            for found in (default, at_one)
        ]
        print_row(
            name,
            len(images),
            sum(each.resolution is not None for each in default),
            *(f"{each.summary()['AP50']:.3f}" for each in both),
            *(f"{each.at(detector.score_threshold)['F1']:.3f}" for each in both),
            f"{seconds[0] / seconds[1]:.1f}",
        )


@app.command()
def stripped(paths: list[Path], bundle: BundleOption = None) -> None:
    """Search images, and those in folders, each alone and without its metadata."""
    detector = Detector.load(bundle)
    print_row("Image", "Estimate", "Found", "At `scale=1`", "Time that estimating adds")
    for file in (file for path in paths for file in find_images(path) or [path]):
        with Image.open(file) as opened:
            jpeg = simplejpeg.encode_jpeg(np.asarray(opened.convert("RGB")), 95)
        found, at_one = detector.detect(jpeg), detector.detect(jpeg, scale=1)
        added = _added_time(detector, jpeg, found, runs=2)
        labels = dict(Counter(each.label for each in found.detections))
        print_row(file.name, found.resolution, labels, len(at_one.detections), added)


if __name__ == "__main__":
    app()
