"""What a bundle knows of a class's size."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from skydew.bundle import Manifest, ObjectSizes
from skydew.detection.objects.search import Range

# Training zooms its crops by about this much. It widens the labels' lengths where no working range was measured.
_TRAINING_ZOOM = 1.3
# It stays inside that zoom, and the work stays under one and a half times.
_MOST_ENLARGEMENT = 1.2


def middle(span: Range) -> float:
    """Give the geometric mean, since sizes and scales differ by factors."""
    return math.sqrt(span[0] * span[1])


class ClassSize(NamedTuple):
    """A class whose size in pixels is known."""

    label: int
    name: str
    learnt: Range
    """The usual lengths of its labels, in pixels."""
    working: Range
    """The lengths at which the model finds it, in pixels at a scale of 1."""
    metres: Range | None
    """Its usual lengths on the ground."""
    resolution: float | None
    """The metres a pixel at which it was learnt, where that is known to be one value."""
    enlargement: float = 1.0
    """How much larger than it was learnt the model finds it best."""


def _enlargement(learnt: Range, working: Range) -> float:
    """Give the least factor that brings the learnt lengths into the working range, or else centres them on it."""
    wanted = min(working[0] / learnt[0], middle(working) / middle(learnt))
    return min(max(wanted, 1.0), _MOST_ENLARGEMENT)


def _class_size(label: int, name: str, sizes: ObjectSizes) -> ClassSize:
    if sizes.working:
        enlargement = _enlargement(sizes.pixels, sizes.working)
        return ClassSize(label, name, sizes.pixels, sizes.working, sizes.metres, sizes.resolution, enlargement)
    # Without a measured working range, only the labels' typical length is trusted.
    working = sizes.pixels[0] / _TRAINING_ZOOM, sizes.pixels[1] * _TRAINING_ZOOM
    typical = middle(sizes.metres) / middle(sizes.pixels) if sizes.metres else None
    return ClassSize(label, name, sizes.pixels, working, sizes.metres, sizes.resolution or typical)


def class_sizes(manifest: Manifest) -> Iterator[ClassSize]:
    """Give the size of each of a bundle's classes that has one."""
    known = manifest.object_sizes or {}
    for label, name in enumerate(manifest.classes or ()):
        if name in known:
            yield _class_size(label, name, known[name])
