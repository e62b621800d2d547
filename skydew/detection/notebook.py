"""What `Detector.detect` returns: a result that also becomes a GeoDataFrame, and draws itself in a notebook."""

import io
import os
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

import numpy as np
import shapely
from rasterio.io import DatasetReader

from skydew.detection.geography.georeference import Placement
from skydew.detection.imagery.image import Image, Rendering
from skydew.detection.imagery.pixels import PIXEL_MEAN
from skydew.detection.imagery.reading import ImageInput, open_image
from skydew.detection.imagery.source import ArraySource
from skydew.detection.objects.geometry import box_corners
from skydew.detection.outputs import geojson
from skydew.detection.outputs.layers import object_rows
from skydew.detection.results import ImageResult
from skydew.errors import InvalidValueError, SkydewError

_SHOWN_SIDE = 1024
_HELD_BYTES = 64 << 20


class _Held:
    """A holder of bytes, which cannot be referred to weakly themselves."""

    def __init__(self, content: ImageInput) -> None:
        self.content = content


class _Latest:
    """Keeps only the latest small image alive, so that it can be drawn though the caller did not keep it."""

    image: object = None


def _remembered(image: Any) -> Callable[[], Any]:
    """Give a way back to an image that does not keep it in memory, as a list of results would then keep them all."""
    if isinstance(image, str | os.PathLike):
        return lambda: image
    # A dataset is usually closed by the time that its result is shown.
    if isinstance(image, DatasetReader) and os.path.isfile(name := image.name):  # noqa: PTH113
        return lambda: name
    is_bytes = isinstance(image, bytes | bytearray | memoryview)
    target = _Held(image) if is_bytes else image
    size = len(image) if is_bytes else getattr(image, "nbytes", 0)
    _Latest.image = target if size <= _HELD_BYTES else None
    reference = weakref.ref(target)
    return (lambda: getattr(reference(), "content", None)) if is_bytes else reference


class PlacedResult(ImageResult, dict=True):
    """An image's result, which also knows where the image lies."""

    @classmethod
    def of(cls, result: ImageResult, placement: Placement | None, image: ImageInput, rendering: Rendering) -> Self:
        placed = cls(*(getattr(result, name) for name in result.__struct_fields__))
        vars(placed).update(placement=placement, image=_remembered(image), rendering=rendering)
        return placed

    @property
    def __geo_interface__(self) -> dict[str, Any]:
        """Give a GeoJSON FeatureCollection, in longitude and latitude."""
        if not (placement := vars(self).get("placement")):
            raise AttributeError("the image has no georeferencing, so its result has no __geo_interface__")
        return {"type": "FeatureCollection", "features": geojson.features(self, placement)}

    def to_geodataframe(self) -> Any:
        """Give a row for each object, in the image's coordinate system, or in pixels if it has none."""
        try:
            from geopandas import GeoDataFrame
        except ModuleNotFoundError as error:
            raise InvalidValueError("to_geodataframe needs geopandas; run: pip install geopandas") from error
        placement, found = vars(self).get("placement"), self.detections
        crs = placement.crs.to_wkt() if placement else None
        if placement and found:
            shapes, columns = object_rows(self.name, placement, found, placement.crs)
            return GeoDataFrame(columns, geometry=shapes, crs=crs)
        outlines = [
            each.rectangle.corners if each.rectangle else box_corners(np.array([each.box]))[0] for each in found
        ]
        columns = {
            "label": np.array([each.label for each in found], object),
            "score": np.array([each.score for each in found]),
            "image": np.full(len(found), self.name, object),
        }
        return GeoDataFrame(columns, geometry=list(map(shapely.Polygon, outlines)), crs=crs)

    def _open_again(self) -> Image:
        """Give the image, or plain grey if it is gone."""
        source = vars(self).get("image", lambda: None)()
        if source is not None:
            with suppress(SkydewError):
                return open_image(source, learnt=vars(self)["rendering"])
        return Image(ArraySource(np.broadcast_to(np.uint8(PIXEL_MEAN), (self.height, self.width))))

    def _repr_png_(self) -> bytes:
        """Give what Jupyter shows."""
        # It brings the library of fonts, which the service is spared.
        from skydew.detection.outputs.picture import drawn

        with self._open_again() as image:
            picture = drawn(image, self, _SHOWN_SIDE)
        picture.save(buffer := io.BytesIO(), "PNG")
        return buffer.getvalue()
