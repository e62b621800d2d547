"""How large each class's objects are in the training images."""

from collections.abc import Sequence

import numpy as np

from skydew.bundle import ObjectSizes
from skydew.detection.objects.geometry import Floats
from skydew.models.detector.labels.dataset import LabelledImage
from skydew.models.detector.recipe import Data
from skydew.models.detector.sources import Sources

_USUAL = (5, 95)


def _usual(lengths: Floats, weights: Floats) -> tuple[float, float] | None:
    known = np.isfinite(lengths)
    if not known.any():
        return None
    low, high = np.percentile(lengths[known], _USUAL, weights=weights[known], method="inverted_cdf")
    return float(f"{low:.3g}"), float(f"{high:.3g}")


def ground_resolution(images: Sequence[LabelledImage]) -> float | None:
    """The middle one of the images that are georeferenced and hold objects."""
    known = [each for image in images if len(image.boxes) and (each := image.metres_per_pixel())]
    return float(f"{np.median(known):.3g}") if known else None


def object_sizes(sources: Sources, data: Data) -> dict[str, ObjectSizes]:
    """An object counts as often as training draws it."""
    rows = []
    for index, source in enumerate(sources.training):
        stated = data.ground_resolution if index == 0 else None
        weight = source.share / max(1, sum((~image.ignored).sum() for image in source.images))
        for image in source.images:
            if len(lengths := image.lengths()[~image.ignored]):
                metres = lengths * (stated or image.metres_per_pixel() or np.nan)
                weights = np.full(len(lengths), weight)
                rows.append(np.column_stack([image.classes[~image.ignored], lengths * source.scale, metres, weights]))
    table, sizes = np.concatenate(rows), {}
    stated_metres = {name.casefold(): metres for name, metres in data.object_metres.items()}
    for index, name in enumerate(sources.classes):
        _, pixels, metres, weights = table[table[:, 0] == index].T
        if usual := _usual(pixels, weights):
            sizes[name] = ObjectSizes(
                pixels=usual, metres=stated_metres.get(name.casefold()) or _usual(metres, weights)
            )
    return sizes
