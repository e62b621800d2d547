"""Labelled images, whatever format they came in."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from skydew.errors import InvalidValueError


@dataclass(frozen=True)
class LabelledImage:
    path: Path
    width: int
    height: int
    boxes: NDArray[np.float32]
    """[N, 4]: x0, y0, x1, y1 in pixels, inside the image."""
    classes: NDArray[np.int64]
    """[N]: indices into the set's class names."""
    ignored: NDArray[np.bool_]
    """[N]: crowds and difficult objects, which are neither learnt nor scored."""
    crowd: NDArray[np.bool_]
    outlines: list[NDArray[np.float32]] | None = None
    """Points [K, 2] around each object, where all have them: these keep a turned box tight."""


@dataclass(frozen=True)
class LabelledSet:
    classes: list[str]
    """In alphabetical order, so that every format gives the same one."""
    images: list[LabelledImage]
    category_ids: dict[str, int] = field(default_factory=dict)
    """COCO's own id for each class."""

    def in_terms_of(self, classes: list[str]) -> list[LabelledImage]:
        """The images, with classes counted as a model counts them."""
        known = {name.casefold(): index for index, name in enumerate(classes)}
        indices = np.array([known.get(name.casefold(), -1) for name in self.classes], np.int64)
        for image in self.images:
            if len(strangers := image.classes[indices[image.classes] < 0]):
                raise InvalidValueError(
                    f"{image.path} has a {self.classes[strangers[0]]!r}, "
                    f"but the model's classes are {', '.join(classes)}"
                )
        return [replace(image, classes=indices[image.classes]) for image in self.images]
