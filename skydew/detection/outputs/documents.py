"""The JSON that the route gives, written a piece at a time."""

import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.json import decode, encode
from msgspec.structs import replace

from skydew.answers import ModelId
from skydew.detection.geography import geojson
from skydew.detection.outputs.coco import CocoIds
from skydew.detection.results import StreamedResult

Pieces = Iterator[bytes]

_WARNINGS_IN_MEMORY = 16 << 20


def _array(batches: Iterable[list[Any]]) -> Pieces:
    yield b"["
    for index, batch in enumerate(filter(None, batches)):
        yield (b"," if index else b"") + encode(batch)[1:-1]
    yield b"]"


def _left_open(members: dict[str, Any], last: str) -> bytes:
    """The start of an object, up to the value of its last member."""
    return encode(members | {last: None}).removesuffix(b"null}")


def as_json(results: Iterable[StreamedResult], model: ModelId, threshold: float) -> Pieces:
    yield _left_open({"model": model, "score_threshold": threshold}, "results") + b"["
    for index, result in enumerate(results):
        header = result.header.to_dict()
        del header["detections"]
        yield (b"," if index else b"") + _left_open(header, "detections")
        yield from _array(result.batches)
        yield b"}"
    yield b"]}"


def as_geojson(results: Iterable[StreamedResult], members: dict[str, Any]) -> Pieces:
    """`members` go into the collection, before its features."""

    def features() -> Iterator[list[Any]]:
        for header, placement, batches, _ in results:
            warnings.write(encode(geojson.warnings_of(header)) + b"\n")
            yield from (
                geojson.features(replace(header, detections=found), placement) for found in batches if placement
            )

    with tempfile.SpooledTemporaryFile(_WARNINGS_IN_MEMORY) as warnings:
        yield _left_open({"type": "FeatureCollection"} | members, "features")
        yield from _array(features())
        yield b',"warnings":'
        warnings.seek(0)
        yield from _array(map(decode, warnings))
        yield b"}"


def as_coco(results: Iterable[StreamedResult], ids: CocoIds) -> Pieces:
    return _array(ids.entries(replace(each.header, detections=found)) for each in results for found in each.batches)
