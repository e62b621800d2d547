"""Labelled images, whatever format they came in."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from skydew.detection.imagery.image import Image
from skydew.detection.imagery.reading import open_image
from skydew.detection.objects.geometry import Floats, box_corners, smallest_rectangle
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
    incomplete: tuple[int, ...] = ()
    """Classes of which it may hold unlabelled objects."""

    @property
    def key(self) -> object:
        """Equal for equal pixels."""
        return self.path

    def open(self) -> Image:
        return open_image(self.path)

    @cached_property
    def rectangles(self) -> Floats:
        """[N, 5]: the smallest around each outline, or else around each box."""
        shapes = self.outlines or box_corners(self.boxes)
        return np.array([smallest_rectangle(points) for points in shapes]).reshape(-1, 5)

    def lengths(self) -> Floats:
        return self.rectangles[:, 2]

    def metres_per_pixel(self) -> float | None:
        with self.open() as image, suppress(InvalidValueError):
            if (placement := image.source.placement()) and placement.crs:
                return placement.metres_per_pixel(image.width, image.height)
        return None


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
