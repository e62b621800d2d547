"""Checking a layer in JSON against what GDAL read of it, since GDAL passes over what it cannot read in silence."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from skydew.errors import InvalidValueError

JSON_DRIVERS = ("GeoJSON", "GeoJSONSeq", "JSONFG", "ESRIJSON", "TopoJSON")

_HOLDERS_OF_POINTS = ("geometry", "geometries", "coordinates", "rings")
# RFC 8142 puts a record separator before each document. DOS ended files with the other control character.
_BETWEEN_DOCUMENTS = re.compile(r"[\s\x1e\x1a]*")


class _StatedFeature(NamedTuple):
    """All that is kept of a feature, as there may be millions."""

    points: int


def _stated_points(part: object) -> int:
    """Count the points in a part of a document, whether or not they make a shape."""
    if isinstance(part, _StatedFeature):
        return part.points
    if isinstance(part, dict):
        return sum(_stated_points(value) for name, value in part.items() if name.lower() in _HOLDERS_OF_POINTS)
    if not isinstance(part, list) or not part:
        return 0
    return sum(map(_stated_points, part)) if any(isinstance(each, list | dict) for each in part) else 1


def _summarised(members: dict[str, Any]) -> object:
    is_feature = "geometry" in members and "features" not in members
    return _StatedFeature(_stated_points(members)) if is_feature else members


def _documents(content: bytes) -> Iterator[Any]:
    """Yield a file's only document, or each of a sequence. Like GDAL, this takes NaN, and tabs in text."""
    text = content.decode("utf-8-sig", "replace")
    decoder = json.JSONDecoder(object_hook=_summarised, strict=False)
    end = 0
    while (gap := _BETWEEN_DOCUMENTS.match(text, end)) and gap.end() < len(text):
        try:
            document, end = decoder.raw_decode(text, gap.end())
        except json.JSONDecodeError as error:
            line = text.count("\n", 0, gap.end()) + 1
            raise InvalidValueError(f"the JSON that starts on line {line} is broken or cut short ({error})") from error
        yield document


def _features_in(document: Any) -> list[Any]:
    members = document.items() if isinstance(document, dict) else ()
    return next((each for name, each in members if name.lower() == "features" and isinstance(each, list)), [document])


def _check_arcs(topology: dict[str, Any]) -> None:
    """Refuse TopoJSON with a coordinate that is no number, which GDAL takes for 0."""
    for number, arc in enumerate(topology.get("arcs", ())):
        if not all(isinstance(point, list) and all(isinstance(x, int | float) for x in point[:2]) for point in arc):
            raise InvalidValueError(f"arc {number} has a coordinate that is not a finite number")


def _check_features(features: list[Any], shapes: NDArray[Any], ids: NDArray[np.int64]) -> None:
    if (lost := len(features) - len(shapes)) > 0:
        raise InvalidValueError(f'{lost} of its features cannot be read; check that each has "type": "Feature"')
    read = shapely.get_num_coordinates(shapely.from_wkb(shapes, on_invalid="fix"))
    for feature, count, number in zip(features, read, ids, strict=False):
        if (lost := _stated_points(feature) - count) > 0:
            raise InvalidValueError(
                f"feature {number}: {lost} of its points are in no shape that can be read; check its geometry's type, "
                "and that each coordinate is a finite number"
            )


def checked_members(content: bytes, shapes: NDArray[Any], ids: NDArray[np.int64]) -> dict[str, Any]:
    """Refuse a layer of which GDAL has left out a part. Give the members that it has beside its features."""
    documents = list(_documents(content))
    members = documents[0] if len(documents) == 1 and isinstance(documents[0], dict) else {}
    if members.get("type") == "Topology":
        _check_arcs(members)
        return {}
    _check_features([each for document in documents for each in _features_in(document)], shapes, ids)
    return {name: value for name, value in members.items() if name != "features"} if "features" in members else {}
