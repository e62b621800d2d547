"""The figures of the default detector's model card, from a running service.

Images are searched at a scale of 1. Only the classes that the served detector knows are scored.
"""

import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any
from urllib.request import urlopen

import numpy as np
import typer

from skydew.detection.imagery.reading import find_images
from skydew.detection.objects.boxes import Boxes
from skydew.models.detector.data.sources import in_terms_of
from skydew.models.detector.evaluation.scoring import LOWEST_SCORE, Scores, score
from skydew.models.detector.labels import read_labels
from skydew.models.detector.labels.dataset import LabelledImage
from skydew.models.detector.labels.source import LabelSource
from skydew.models.detector.recipe import DetectorRecipe
from skydew.models.training import RECIPES, read_recipe

# Training saw the first two. The countryside holds a few real cars and bridges, and the others no objects.
_BACKGROUNDS = ("backgrounds", "countryside/images", "labels/OSBS_029.tif")


def _detect(url: str, image: Path, query: str) -> Any:
    with urlopen(f"{url}/detect?scale=1&{query}", image.read_bytes()) as answer:
        return json.load(answer)


def boxes_of(detections: list[dict[str, Any]], classes: list[str]) -> Boxes:
    corners = np.array([each["box"] for each in detections]).reshape(-1, 4)
    labels = np.array([classes.index(each["label"]) for each in detections], np.int64)
    return Boxes(corners, np.array([each["score"] for each in detections]), labels)


def _images(source: LabelSource, classes: list[str]) -> list[LabelledImage]:
    labels = read_labels(source)
    unknown = [name for name in (*labels.classes, *source.incomplete) if name not in classes]
    return in_terms_of(labels, source, classes, unlabelled=(), without=unknown)


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def _print_classes(title: str, all_scores: Iterable[Scores], classes: list[str], threshold: float) -> None:
    labelled, found, right = Counter[int](), Counter[int](), Counter[int]()
    for scores in all_scores:
        labelled.update(each.label for each in scores.objects)
        found.update(each.label for each in scores.detections if each.score >= threshold)
        right.update(each.label for each in scores.detections if each.score >= threshold and each.correct)
    print(f"\n{title}, at {threshold}: class, objects, precision, recall, error of count")
    for label in sorted(labelled):
        precision, recall = right[label] / max(1, found[label]), right[label] / labelled[label]
        error = found[label] / labelled[label] - 1
        print_row(classes[label], f"{labelled[label]:,}", f"{precision:.2f}", f"{recall:.2f}", f"{error:+.0%}")


def main(data: Path, url: str, size: Annotated[str, typer.Option(help="standard or light.")] = "standard") -> None:
    """DATA holds the sets that the default detector's recipes name. URL is the service's."""
    recipe = read_recipe(RECIPES / "detector-isaid-base.toml", [f"data.root={data}"])
    assert isinstance(recipe, DetectorRecipe)
    with urlopen(f"{url}/models") as answer:
        classes = json.load(answer)["detector"]["classes"]

    by_set: dict[str, Scores] = {}
    for source in recipe.data.validation_sources:
        images = _images(recipe.data.located(source), classes)
        answers = (_detect(url, image.path, f"size={size}&score_threshold={LOWEST_SCORE}") for image in images)
        found = [boxes_of(answer["results"][0]["detections"], classes) for answer in answers]
        scores = by_set[source.labels.parts[0]] = score(images, found, len(classes))
        print_row(source.labels, f"AP50 {scores.summary()['AP50']:.3f}", f"AP {scores.summary()['AP']:.3f}")

    isaid = by_set.pop("isaid")
    print_row("The mean of all but iSAID", f"{np.mean([each.summary()['AP50'] for each in by_set.values()]):.3f}")
    print("\niSAID's AP50 by class")
    for label, name in enumerate(classes):
        if own := isaid.summary(label):
            print_row(name, f"{own['AP50']:.3f}")

    threshold = _detect(url, images[0].path, f"size={size}")["score_threshold"]
    _print_classes("All but iSAID", by_set.values(), classes, threshold)
    _print_classes("iSAID", [isaid], classes, threshold)

    print("\nFound in imagery with no labels")
    for name in _BACKGROUNDS:
        files = find_images(data / name) or [data / name]
        results = (_detect(url, file, f"size={size}")["results"][0] for file in files)
        counts = Counter(each["label"] for result in results for each in result["detections"])
        print_row(name, f"{len(files)} images", dict(counts))


if __name__ == "__main__":
    typer.run(main)
