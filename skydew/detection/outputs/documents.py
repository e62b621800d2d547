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


def _array(batches: Iterable[list[Any]]) -> Pieces:
    yield b"["
    for index, batch in enumerate(filter(None, batches)):
        yield b"," * bool(index) + encode(batch)[1:-1]
    yield b"]"


def as_json(results: Iterable[StreamedResult], model: ModelId) -> Pieces:
    yield b'{"model":%s,"results":[' % encode(model)
    for index, (header, _, batches) in enumerate(results):
        yield b"," * bool(index) + encode(header).removesuffix(b"[]}")
        yield from _array(batches)
        yield b"}"
    yield b"]}"


def as_geojson(results: Iterable[StreamedResult], model: ModelId) -> Pieces:
    def features() -> Iterator[list[Any]]:
        for header, placement, batches in results:
            warnings.write(encode(geojson.warnings_of(header)) + b"\n")
            yield from (
                geojson.features(replace(header, detections=found), placement) for found in batches if placement
            )

    with tempfile.TemporaryFile() as warnings:
        yield b'{"type":"FeatureCollection","model":%s,"features":' % encode(model)
        yield from _array(features())
        yield b',"warnings":'
        warnings.seek(0)
        yield from _array(map(decode, warnings))
        yield b"}"


def as_coco(results: Iterable[StreamedResult], ids: CocoIds) -> Pieces:
    return _array(ids.entries(replace(header, detections=found)) for header, _, batches in results for found in batches)
