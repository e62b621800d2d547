"""Exporting a detector."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
import numpy as np
import simplejpeg
import torch

from skydew.bundle import ImagePreprocessing, Size
from skydew.detection.detector import REFERENCE_SIDE, Detector
from skydew.detection.imagery.pixels import Pixels, pad
from skydew.detection.imagery.window import Window
from skydew.detection.objects.geometry import as_gaussians
from skydew.detection.objects.scanning import Scanner
from skydew.export import checks
from skydew.export.folding import FoldedDetector
from skydew.export.graphs import to_onnx
from skydew.export.quantising import quantise
from skydew.export.writing import Built, assemble
from skydew.models.checkpoint import Checkpoint
from skydew.models.detector.data.batches import Batches
from skydew.models.detector.data.object_sizes import ground_resolution, kept_sizes, object_sizes
from skydew.models.detector.data.sources import Sources
from skydew.models.detector.data.trained_on import record_of
from skydew.models.detector.evaluation.scoring import evaluate
from skydew.models.detector.evaluation.threshold import Purpose, choose_threshold
from skydew.models.detector.evaluation.working_range import working_ranges
from skydew.models.detector.labels.dataset import LabelledImage
from skydew.models.detector.network.detector import DetectorNetwork, architecture_of, for_classes
from skydew.models.detector.recipe import Data, DetectorRecipe
from skydew.models.detector.training import torch_scanner

_CALIBRATION_CROPS = 64
_COMPARED_SIZES = ((32, 32), (320, 320), (96, 448), (640, 352))


class Choices(NamedTuple):
    """What the person who exports decides."""

    int8: bool = True
    purpose: Purpose = "auto"
    score_threshold: float | None = None


def _around_an_object(image: LabelledImage, width: int, height: int) -> Pixels:
    """Read real pixels of any size. A smaller image is mirrored outwards."""
    x, y = image.boxes[0, :2] if len(image.boxes) else (0, 0)
    x0, y0 = (
        int(max(0, min(x - width / 2, image.width - width))),
        int(max(0, min(y - height / 2, image.height - height))),
    )
    with image.open() as opened:
        pixels = opened.read(Window(x0, y0, min(x0 + width, image.width), min(y0 + height, image.height))).pixels
    return np.pad(pixels, ((0, height - len(pixels)), (0, width - pixels.shape[1]), (0, 0)), "symmetric")


def _comparable(outputs: list[checks.Array]) -> list[checks.Array]:
    """Turn rectangles into shapes that can be compared, since an angle wraps around and a square's is arbitrary."""
    boxes, scores, *rectangles = outputs
    shapes = [as_gaussians(each) for each in rectangles]
    return [boxes, scores, *(each[:, :4] for each in rectangles), *(g[:, 2:] / (g[:, 2:3] + g[:, 3:4]) for g in shapes)]


def _both_outputs(
    scanner: Scanner, student: DetectorNetwork, images: list[LabelledImage]
) -> Iterator[tuple[checks.Array, checks.Array]]:
    for index, size in enumerate(_COMPARED_SIZES):
        pixels = pad(_around_an_object(images[index % len(images)], *size), 32)
        got, wanted = (_comparable(list(each.network(pixels))) for each in (scanner, torch_scanner(student)))
        yield from zip(got, wanted, strict=True)


def graph_of(folded: FoldedDetector) -> bytes:
    sides = {axis: 32 * torch.export.Dim(name, min=2) for axis, name in ((1, "rows"), (2, "columns"))}
    example = torch.zeros((1, 256, 320, 3), dtype=torch.uint8)
    outputs = ["boxes", "scores", "rectangles"] if folded.student.architecture.rectangles else ["boxes", "scores"]
    return to_onnx(folded, example, sides, "pixels", outputs)


def _build_student(
    student: DetectorNetwork, recipe: DetectorRecipe, sources: Sources, resolution: float | None, choices: Choices
) -> Built:
    classes, validation, folded = sources.classes, sources.validation, FoldedDetector(student)
    preprocessing = ImagePreprocessing(
        input_scale=student.architecture.input_scale,
        ground_resolution=resolution,
        bands=recipe.data.bands,
        value_range=recipe.data.value_range,
    )
    float_graph = graph_of(folded)
    print(f"Weights in the graph, all the student's: {checks.check_provenance(float_graph, folded):,}")
    described = {"score_threshold": 0.5, "preprocessing": preprocessing.model_dump(exclude_none=True)}
    built = Built({"float32": float_graph}, described)

    def loaded() -> Detector:
        return Detector(assemble({"standard": built}, task="detector", name=recipe.name, classes=classes), "cpu")

    scanner = loaded().student().scanner
    error = checks.check_agreement(_both_outputs(scanner, student, validation))
    print(f"ONNX Runtime against torch, on {len(_COMPARED_SIZES)} sizes: within {error:.1e}")
    scores = evaluate(scanner, validation, len(classes))
    checks.check_finds_something(scores.at(scores.best_threshold())["F1"])

    if choices.int8:
        crops = Batches(recipe.model_copy(update={"network": student.architecture}), sources, range(0))
        int8_graph = quantise(float_graph, crops.pixels(0, _CALIBRATION_CROPS).numpy())
        checks.check_provenance(int8_graph, folded)
        print(f"Convolutions fused into int8 kernels: all {checks.check_fusion(int8_graph)}")
        built.graphs = {"int8": int8_graph, "float32": float_graph}
        float_ap, scores = scores.summary()["AP"], evaluate(loaded().student().scanner, validation, len(classes))
        checks.check_int8_loss(float_ap, int8_ap := scores.summary()["AP"], len(scores.objects))
        checks.check_finds_something(scores.at(scores.best_threshold())["F1"])
        print(f"AP on {len(validation)} validation images: {float_ap:.4f} in float, {int8_ap:.4f} in int8")

    set_sizes = [len(images) for images in sources.validation_sets]
    threshold = choose_threshold(scores, choices.purpose, choices.score_threshold, set_sizes)
    built.described |= {"accuracy": scores.summary(), "score_threshold": threshold.value}
    print(threshold.explanation)
    busiest, detector = max(validation, key=lambda image: len(image.boxes)), loaded()
    tile = simplejpeg.encode_jpeg(_around_an_object(busiest, REFERENCE_SIDE, REFERENCE_SIDE), 90)
    built.reference_request = lambda: msgspec.json.encode(detector.detect(tile, scale=1))
    return built


def without_classes(checkpoint: Checkpoint, data: Data) -> Checkpoint:
    """Take the classes of `data.without` out of a student's checkpoint. The others' scores stay as they are."""
    classes = data.remaining(checkpoint.learned["classes"])
    if classes == checkpoint.learned["classes"]:
        return checkpoint
    network = for_classes(checkpoint, classes, architecture_of(checkpoint))
    return replace(
        checkpoint,
        recipe=checkpoint.recipe | {"data": checkpoint.recipe["data"] | {"without": data.without}},
        learned=checkpoint.learned | {"classes": classes},
        weights=network.state_dict(prefix="student."),
    )


def build(
    checkpoints: dict[Size, Checkpoint], recipe: DetectorRecipe, choices: Choices
) -> tuple[dict[Size, Built], dict[str, Any]]:
    """Return the checked students, and the manifest's other fields."""
    sources = Sources.read(recipe, checkpoints["standard"].learned["classes"])
    resolution = recipe.data.ground_resolution or ground_resolution(sources.training[0].images)
    students = {
        size: _build_student(DetectorNetwork.from_checkpoint(checkpoint), recipe, sources, resolution, choices)
        for size, checkpoint in checkpoints.items()
    }
    bundle = assemble(students, task="detector", name=recipe.name, classes=sources.classes)
    standard = Detector(bundle, "cpu").student()
    working = working_ranges(standard.scanner, sources.validation, standard.score_threshold)
    for label, (least, most) in sorted(working.items()):
        print(f"{sources.classes[label]} is found at {least:g} to {most:g} px")
    sizes = kept_sizes(recipe, sources.unlabelled, standard.scanner.preprocessing.input_scale)
    sizes |= object_sizes(sources, recipe.data, working)
    return students, {
        "classes": sources.classes,
        "category_ids": sources.category_ids,
        "object_sizes": sizes,
        "trained_on": record_of(sources.training_images),
    }
