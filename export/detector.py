"""Exporting a detector."""

from collections.abc import Callable, Iterator

import msgspec
import numpy as np
import simplejpeg
import torch

from skydew.bundle import Bundle, ImagePreprocessing, Precision
from skydew.detection.detector import REFERENCE_SIDE, Detector
from skydew.detection.pixels import Pixels, pad
from skydew.detection.reading import open_image
from skydew.detection.window import Window
from skydew.export import checks
from skydew.export.folding import FoldedDetector
from skydew.export.graphs import to_onnx
from skydew.export.quantising import quantise
from skydew.export.writing import assemble
from skydew.models.checkpoint import Checkpoint
from skydew.models.detector.labels import read_labels
from skydew.models.detector.labels.dataset import LabelledImage
from skydew.models.detector.network import DetectorNetwork
from skydew.models.detector.recipe import DetectorRecipe
from skydew.models.detector.scoring import evaluate
from skydew.models.detector.training import crop_sampler, torch_scanner

_CALIBRATION_CROPS = 64
_COMPARED_SIZES = ((32, 32), (320, 320), (96, 448), (640, 352))


def _around_an_object(image: LabelledImage, width: int, height: int) -> Pixels:
    """Real pixels of any size: a smaller image is mirrored outwards."""
    x, y = image.boxes[0, :2] if len(image.boxes) else (0, 0)
    x0, y0 = (
        int(max(0, min(x - width / 2, image.width - width))),
        int(max(0, min(y - height / 2, image.height - height))),
    )
    with open_image(image.path) as opened:
        pixels = opened.read(Window(x0, y0, min(x0 + width, image.width), min(y0 + height, image.height))).pixels
    return np.pad(pixels, ((0, height - len(pixels)), (0, width - pixels.shape[1]), (0, 0)), "symmetric")


def _both_outputs(
    detector: Detector, student: DetectorNetwork, images: list[LabelledImage]
) -> Iterator[tuple[checks.Array, checks.Array]]:
    for index, size in enumerate(_COMPARED_SIZES):
        pixels = pad(_around_an_object(images[index % len(images)], *size), 32)
        yield from zip(detector.scanner.network(pixels), torch_scanner(student).network(pixels), strict=True)


def graph_of(folded: FoldedDetector) -> bytes:
    sides = {axis: 32 * torch.export.Dim(name, min=2) for axis, name in ((1, "rows"), (2, "columns"))}
    example = torch.zeros((1, 256, 320, 3), dtype=torch.uint8)
    return to_onnx(folded, example, sides, "pixels", ["boxes", "scores"])


def build(checkpoint: Checkpoint, recipe: DetectorRecipe, int8: bool) -> tuple[Bundle, Callable[[], object]]:
    """The checked bundle, and its reference request."""
    classes = checkpoint.learned["classes"]
    labels = read_labels(recipe.data.validation)
    validation = labels.in_terms_of(classes)
    student = DetectorNetwork.from_checkpoint(checkpoint)
    folded = FoldedDetector(student)
    preprocessing = ImagePreprocessing(
        input_scale=student.architecture.input_scale, ground_resolution=recipe.data.ground_resolution
    )

    def bundle_of(graphs: dict[Precision, bytes]) -> Bundle:
        return assemble(
            graphs,
            recipe.data,
            task="detector",
            name=recipe.name,
            classes=classes,
            category_ids=[labels.category_ids[c] for c in classes]
            if labels.category_ids.keys() >= set(classes)
            else None,
            score_threshold=0.5,
            preprocessing=preprocessing.model_dump(exclude_none=True),
        )

    float_graph = graph_of(folded)
    print(f"Weights in the graph, all the student's: {checks.check_provenance(float_graph, folded):,}")
    bundle = bundle_of({"float32": float_graph})
    detector = Detector(bundle, "cpu")
    error = checks.check_agreement(_both_outputs(detector, student, validation))
    print(f"ONNX Runtime against torch, on {len(_COMPARED_SIZES)} sizes: within {error:.1e}")
    scores = evaluate(detector.scanner, validation, len(classes))

    if int8:
        sampler = crop_sampler(recipe, read_labels(recipe.data.train).images)
        crops = (sampler.sample(np.random.default_rng(seed)).pixels for seed in range(_CALIBRATION_CROPS))
        int8_graph = quantise(float_graph, crops)
        checks.check_provenance(int8_graph, folded)
        print(f"Convolutions fused into int8 kernels: all {checks.check_fusion(int8_graph)}")
        bundle = bundle_of({"int8": int8_graph, "float32": float_graph})
        detector = Detector(bundle, "cpu")
        float_ap, scores = scores.summary()["AP"], evaluate(detector.scanner, validation, len(classes))
        checks.check_int8_loss(float_ap, scores.summary()["AP"])
        print(
            f"AP on {len(validation)} validation images: {float_ap:.4f} in float, {scores.summary()['AP']:.4f} in int8"
        )

    bundle.manifest.accuracy = scores.summary()
    bundle.manifest.score_threshold = detector.score_threshold = scores.best_threshold()
    print(f"Default score threshold, at the best F1: {detector.score_threshold}")
    busiest = max(validation, key=lambda image: len(image.boxes))
    tile = simplejpeg.encode_jpeg(_around_an_object(busiest, REFERENCE_SIDE, REFERENCE_SIDE), 90)
    return bundle, lambda: msgspec.json.encode(detector.detect(tile))
