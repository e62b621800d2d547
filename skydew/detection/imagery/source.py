"""Where an image's stored values come from."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skydew.answers import Notice
from skydew.detection.geography.georeference import Placement
from skydew.detection.imagery.bands import alpha_ignored, holds_measurements
from skydew.detection.imagery.photo_tags import PhotoTags
from skydew.detection.imagery.window import Window
from skydew.errors import InvalidValueError

Mask = NDArray[np.bool_]

_WARNING = threading.Lock()


class Samples(NamedTuple):
    """A window's stored values, with its mask."""

    values: NDArray[Any]
    """[height, width, bands]"""
    valid: Mask | None = None
    """False at nodata; None where the source declares none."""


class Source(ABC):
    """The stored values of an image. Opening one reads only its header, and threads may share it."""

    width: int
    height: int
    dtype: np.dtype[Any]
    colours: list[str]
    """What each band is, by GDAL's names: red, green, blue, gray, alpha, undefined and so on."""
    orientation = 1
    """EXIF's code for how the stored pixels are turned for display."""
    alpha_may_be_data = False
    """Whether a fourth band may have been marked as alpha only for being the fourth."""
    camera = ""
    """The make and the model, if it names them."""
    photo: PhotoTags | None = None
    """Where and how it was taken, if a drone or a geotagging camera says so."""
    placed_by_folder: Placement | None = None
    dated_by_item: str | None = None
    band_labels: Sequence[str] = ()
    """The first band's description and unit."""
    origins: Sequence[Path | str] = ()
    """The URLs and the local VRTs that its pixels are read from."""
    _alpha_is_data: bool | None = None

    @cached_property
    def warnings(self) -> list[Notice]:
        return []

    def warn(self, notice: Notice) -> None:
        """Add a warning once for each code, whichever thread meets it."""
        with _WARNING:
            if all(each.code != notice.code for each in self.warnings):
                self.warnings.append(notice)

    def shown(self, values: NDArray[Any], at: int, band: int, read_alpha: Callable[[Window], NDArray[Any]]) -> Mask:
        """Mark where the alpha `band`, which `values` hold at `at`, lets them show."""
        shown = np.asarray(values[..., at] > 0)
        if not self.alpha_may_be_data or shown.all():
            return shown
        if self._alpha_is_data is None:
            self._alpha_is_data = holds_measurements(read_alpha, self.width, self.height)
        if not self._alpha_is_data:
            return shown
        self.warn(alpha_ignored(band))
        return np.ones_like(shown)

    @property
    def decoded_bytes(self) -> int:
        return self.width * self.height * len(self.colours) * self.dtype.itemsize

    @property
    def working_bytes(self) -> int:
        """Give the most memory that reading all of it takes."""
        return self.decoded_bytes

    @abstractmethod
    def read(self, window: Window, bands: list[int]) -> Samples:
        """Read a window of these bands, which count from 0."""

    def placement(self) -> Placement | None:
        """Give the placement that the file states."""
        return self.placed_by_folder

    def date(self) -> str | None:
        """Give the date that the file states, as YYYY-MM-DD."""
        return self.dated_by_item

    def close(self) -> None:  # noqa: B027  (most sources hold nothing to release)
        """Release files and decoded pixels."""


def select(values: NDArray[Any], bands: list[int]) -> NDArray[Any]:
    """Take these bands, without a copy where that is all of them."""
    return values if bands == list(range(values.shape[2])) else values[..., bands]


def has_bands_first(array: NDArray[Any]) -> bool:
    return array.ndim == 3 and array.shape[0] <= 16 < min(array.shape[1:])


class ArraySource(Source):
    """An array of [height, width] or [height, width, bands]. The last of two or four 8-bit bands is alpha."""

    def __init__(self, array: NDArray[Any], alpha_may_be_data: bool = True) -> None:
        self.alpha_may_be_data = alpha_may_be_data
        if array.ndim not in (2, 3) or not array.size or array.dtype.kind not in "uif":
            raise InvalidValueError(
                f"an array must hold numbers as [height, width, bands] (got {array.dtype} {array.shape})"
            )
        if has_bands_first(array):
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
            shown = self.shown(values, -1, len(self.colours) - 1, lambda part: self._array[part.slices][..., -1])
            valid = shown if valid is None else shown & valid
        return Samples(select(values, bands), valid)
