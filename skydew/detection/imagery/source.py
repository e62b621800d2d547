"""Where an image's stored values come from."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skydew.detection.geography.georeference import Placement
from skydew.detection.imagery.window import Window
from skydew.errors import InvalidValueError

Mask = NDArray[np.bool_]


class Samples(NamedTuple):
    values: NDArray[Any]
    """[height, width, bands]"""
    valid: Mask | None = None
    """False at nodata; None where the source declares none."""


class Source(ABC):
    """Opening one reads only its header. Its windows may be read from several threads."""

    width: int
    height: int
    dtype: np.dtype[Any]
    colours: list[str]
    """What each band is, by GDAL's names: red, green, blue, gray, alpha, undefined and so on."""
    orientation = 1
    """EXIF's code for how the stored pixels are turned for display."""

    @property
    def decoded_bytes(self) -> int:
        return self.width * self.height * len(self.colours) * self.dtype.itemsize

    @property
    def working_bytes(self) -> int:
        """The most memory that reading all of it takes."""
        return self.decoded_bytes

    @abstractmethod
    def read(self, window: Window, bands: list[int]) -> Samples:
        """`bands` count from 0."""

    def placement(self) -> Placement | None:
        """Where the file says that it lies."""
        return None

    def close(self) -> None:  # noqa: B027  (most sources hold nothing to release)
        """Release files and decoded pixels."""


def select(values: NDArray[Any], bands: list[int]) -> NDArray[Any]:
    """The given bands, without a copy where that is all of them."""
    return values if bands == list(range(values.shape[2])) else values[..., bands]


class ArraySource(Source):
    """[height, width] or [height, width, bands]. The last of two or four 8-bit bands is alpha."""

    def __init__(self, array: NDArray[Any]) -> None:
        if array.ndim not in (2, 3) or not array.size or array.dtype.kind not in "uif":
            raise InvalidValueError(
                f"an array must hold numbers as [height, width, bands] (got {array.dtype} {array.shape})"
            )
        if array.ndim == 3 and array.shape[0] <= 16 < array.shape[2] and array.shape[1] > 16:
            raise InvalidValueError(f"the array {array.shape} has its bands first; use np.moveaxis(array, 0, -1)")
        self._array = array if array.ndim == 3 else array[..., None]
        self.height, self.width, count = self._array.shape
        self.dtype = array.dtype
        self.colours = ["undefined"] * count
        if count in (2, 4) and array.dtype == np.uint8:
            self.colours[-1] = "alpha"

    def read(self, window: Window, bands: list[int]) -> Samples:
        values, valid = self._array[window.slices], None
        if np.ma.is_masked(values):
            valid = np.asarray(~np.ma.getmaskarray(values).all(axis=2))
        values = np.asarray(values)
        if self.colours[-1] == "alpha" and len(self.colours) - 1 not in bands:
            valid = (values[..., -1] > 0) & (True if valid is None else valid)
        return Samples(select(values, bands), valid)
