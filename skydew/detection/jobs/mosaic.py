"""Many georeferenced files as one image, on the grid of the finest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import cv2
import numpy as np
import shapely
from rasterio.transform import Affine
from shapely.geometry.base import BaseGeometry

from skydew.detection.geography.georeference import Placement, Plain, Points
from skydew.detection.imagery.image import Image
from skydew.detection.imagery.source import Samples, Source
from skydew.detection.imagery.window import Window
from skydew.detection.jobs.inputs import printable
from skydew.detection.objects.geometry import box_corners
from skydew.errors import InvalidValueError, naming

_LONGEST_SIDE = 4_000_000
# In pixels: grids that differ by less are the same, and their values are copied as they are.
_ALIGNED = 0.02
# Files whose pixels differ in area by less than about this share are equally fine.
_AS_FINE = 0.1


class Piece(NamedTuple):
    file: str
    placement: Plain
    outline: Points
    """[4, 2], in the mosaic's pixels."""


def _corners(window: Window) -> Points:
    return np.asarray(box_corners(np.array([window], float))[0])


@dataclass(frozen=True)
class Mosaic:
    """Where pieces overlap, the first that has data wins. The finest come first."""

    pieces: Sequence[Piece]
    width: int
    height: int
    placement: Placement
    dtype: str

    @classmethod
    def of(cls, files: Sequence[tuple[str, Window, Plain]], dtype: str) -> Self:
        def resolution(file: tuple[str, Window, Plain]) -> float:
            return float(f"{Placement.from_plain(file[2]).metres_per_pixel(file[1].x1, file[1].y1):.2g}")

        gridded = [file for file in files if isinstance(Placement.from_plain(file[2]).grid, Affine)]
        if not gridded:
            raise InvalidValueError("a mosaic needs at least one file with a grid; warp them with gdalwarp")
        base = Placement.from_plain(min(gridded, key=resolution)[2])
        outlines = np.array(
            [
                base.to_pixels(Placement.from_plain(plain).to_map(_corners(whole), base.crs), base.crs)
                for _, whole, plain in files
            ]
        )
        start = np.floor(outlines.min(axis=(0, 1)) + _ALIGNED)
        width, height = np.ceil(outlines.max(axis=(0, 1)) - start - _ALIGNED).astype(int).tolist()
        if max(width, height) > _LONGEST_SIDE:
            raise InvalidValueError(f"the files span {width:,} × {height:,} pixels; make a mosaic of each place apart")
        pixels = np.array([whole.width * whole.height for _, whole, _ in files])
        pixel_areas = shapely.area(shapely.polygons(outlines)) / pixels
        order = np.argsort(np.round(np.log(pixel_areas) / _AS_FINE), kind="stable")
        pieces = [Piece(files[index][0], files[index][2], outlines[index] - start) for index in order]
        return cls(pieces, width, height, replace(base, grid=base.grid @ Affine.translation(*start)), dtype)

    @cached_property
    def _tree(self) -> shapely.STRtree:
        return shapely.STRtree([shapely.Polygon(piece.outline) for piece in self.pieces])

    @property
    def area(self) -> BaseGeometry:
        return shapely.union_all(self._tree.geometries, grid_size=0.25)

    def within(self, window: Window) -> Self:
        """With only the files that a window needs, so that it is small to send."""
        inner = shapely.box(*np.add(window, (0.5, 0.5, -0.5, -0.5)))
        return replace(self, pieces=[self.pieces[index] for index in np.sort(self._tree.query(inner, "intersects"))])


def _seen_in(window: Window, image: Image, corners: Points) -> tuple[Window, Samples] | None:
    """The part of a window that an image shows. `corners` are the window's, in the image's pixels."""
    shift, limit = corners[0].round().astype(int) - window[:2], (image.width, image.height) * 2
    if np.abs(corners - _corners(window) - shift).max() < _ALIGNED:
        own = Window(*(window + np.tile(shift, 2)).clip(0, limit).tolist())
        part = Window(*(own - np.tile(shift + window[:2], 2)).tolist())
        return (part, image.samples(own)) if own.width and own.height else None
    own = Window(
        *np.concatenate([corners.min(axis=0) - 2, corners.max(axis=0) + 3]).clip(0, limit).astype(int).tolist()
    )
    if not own.width or not own.height:
        return None
    (values, valid), whole = image.samples(own), Window(0, 0, window.width, window.height)
    # OpenCV counts from pixel centres.
    start, end = (np.asarray(points - 0.5, np.float32) for points in (corners - own[:2], _corners(whole)))
    matrix = cv2.getPerspectiveTransform(start, end)
    mask = np.ones(values.shape[:2], np.uint8) if valid is None else valid.astype(np.uint8)
    warped = cv2.warpPerspective(values.astype(np.float32), matrix, whole[2:], borderMode=cv2.BORDER_REPLICATE)
    shown = cv2.warpPerspective(mask, matrix, whole[2:], flags=cv2.INTER_NEAREST) > 0
    return whole, Samples((warped if values.dtype.kind == "f" else warped.round()).astype(values.dtype), shown)


class MosaicSource(Source):
    def __init__(self, mosaic: Mosaic, image_of: Callable[[str], Image]) -> None:
        self._mosaic, self._image_of = mosaic, image_of
        self.width, self.height, self.dtype = mosaic.width, mosaic.height, np.dtype(mosaic.dtype)
        self.colours = ["red", "green", "blue"]

    def read(self, window: Window, bands: list[int]) -> Samples:
        values = np.zeros((window.height, window.width, 3), self.dtype)
        filled, crs = np.zeros(values.shape[:2], np.bool_), self._mosaic.placement.crs
        on_map = self._mosaic.placement.to_map(_corners(window), crs)
        for piece in self._mosaic.within(window).pieces:
            corners = Placement.from_plain(piece.placement).to_pixels(on_map, crs)
            image = self._image_of(piece.file)
            with naming(printable(piece.file)):
                seen = _seen_in(window, image, corners)
            if seen:
                part, (own, valid) = seen
                new = ~filled[part.slices] if valid is None else valid & ~filled[part.slices]
                np.copyto(values[part.slices], own, where=new[..., None])
                filled[part.slices] |= new
                if filled.all():
                    break
        return Samples(values, filled)
