"""Detections as RFC 7946 GeoJSON."""

from typing import Any

import numpy as np

from skydew.answers import ModelId
from skydew.detection.geography.georeference import Placement
from skydew.detection.results import ImageResult

Ring = list[list[float]]

_DECIMALS = 8


def _side(ring: Ring, sign: int) -> Ring:
    """The part of a ring west (-1) or east (1) of longitude 180."""
    part = []
    for (x0, y0), (x1, y1) in zip(ring, ring[1:] + ring[:1], strict=True):
        if sign * (x0 - 180) >= 0:
            part.append([x0, y0])
        if (x0 - 180) * (x1 - 180) < 0:
            part.append([180.0, round(y0 + (y1 - y0) * (180 - x0) / (x1 - x0), _DECIMALS)])
    return part


def _geometry(ring: Ring) -> dict[str, Any]:
    """A polygon, cut in two where it crosses the antimeridian."""
    if max(x for x, _ in ring) <= 180:
        return {"type": "Polygon", "coordinates": [[*ring, ring[0]]]}
    west, east = _side(ring, -1), [[round(x - 360, _DECIMALS), y] for x, y in _side(ring, 1)]
    return {"type": "MultiPolygon", "coordinates": [[[*part, part[0]]] for part in (west, east)]}


def features(result: ImageResult, placement: Placement) -> list[dict[str, Any]]:
    if not result.detections:
        return []
    corners = np.array([found.box for found in result.detections])[:, [0, 1, 0, 3, 2, 3, 2, 1]]
    rings = placement.to_wgs84(corners.reshape(-1, 2)).reshape(-1, 4, 2)
    # Make each ring continuous, with its west end in [-180, 180).
    longitudes = np.unwrap(rings[..., 0], period=360).round(_DECIMALS)
    rings[..., 0] = longitudes - 360 * np.floor((longitudes.min(axis=1, keepdims=True) + 180) / 360)
    first, second = rings[:, 2] - rings[:, 0], rings[:, 3] - rings[:, 1]
    clockwise = first[:, 0] * second[:, 1] < first[:, 1] * second[:, 0]
    rings[clockwise] = rings[clockwise][:, [0, 3, 2, 1]]
    return [
        {
            "type": "Feature",
            "geometry": _geometry(ring),
            "properties": {"label": found.label, "score": found.score, "image": result.name},
        }
        for found, ring in zip(result.detections, rings.round(_DECIMALS).tolist(), strict=True)
    ]


def collection(model: ModelId, placed: list[tuple[ImageResult, Placement]]) -> dict[str, Any]:
    warnings = [
        {"code": notice.code, "message": f"{result.name}: {notice.message}" if result.name else notice.message}
        for result, _ in placed
        for notice in result.warnings
    ]
    return {
        "type": "FeatureCollection",
        "model": model.to_dict(),
        "warnings": warnings,
        "features": [feature for pair in placed for feature in features(*pair)],
    }
