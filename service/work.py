"""From a request's body to work of a known size. Sizing decodes nothing, so refusing is cheap."""

from collections.abc import Callable
from contextlib import ExitStack
from itertools import islice
from typing import NamedTuple
from urllib.parse import parse_qsl

import msgspec
import simplejpeg

from skydew.detection.detector import REFERENCE_SIDE, Detector, Scene
from skydew.detection.geography.picture import overview
from skydew.detection.imagery.image import Mapper
from skydew.detection.options import DetectOptions
from skydew.errors import InvalidValueError, LimitError, MalformedInputError
from skydew.ranking.ranker import REFERENCE_CANDIDATES
from skydew.ranking.request import parse
from skydew.service.multipart import Upload, files_in
from skydew.service.policy import ONE_STEP
from skydew.service.rank_pool import PooledRanker
from skydew.service.rank_process import TooMany
from skydew.service.settings import Settings
from skydew.service.uploads import SMALL_BODY, past_limit
from skydew.stages import Stages

# A tile with more bytes than eight float bands is larger than the reference, whatever its pixels.
_REFERENCE_DECODED_BYTES = REFERENCE_SIDE**2 * 32
# The network pads a sliver to about this, and takes as long.
_LEAST_SIDE = 32
_PREVIEW_SIDE = 2048


class Work(NamedTuple):
    size: float
    """In reference requests."""
    run: Callable[[Mapper, Stages], bytes]
    media_type: str = "application/json"
    close: Callable[[], None] = lambda: None


def parameters(query: bytes) -> dict[str, str]:
    given: dict[str, str] = {}
    for name, value in parse_qsl(query.decode(errors="replace"), keep_blank_values=True):
        if name in given and name != "classes":
            raise InvalidValueError(f"{name:.60}: is given twice; give it once, with commas for a list")
        given[name] = f"{given[name]},{value}" if name in given else value
    return given


def _uploads(body: bytes, content_type: str, settings: Settings) -> list[Upload]:
    if not content_type.lower().startswith("multipart/"):
        return [Upload(None, body)]
    uploads = list(islice(files_in(body, content_type), settings.max_files + 1))
    if len(uploads) > settings.max_files:
        raise past_limit(settings, "max_files", f"the request has at least {len(uploads)} files", "split it")
    if not uploads:
        raise MalformedInputError("the multipart body holds no file")
    return uploads


def _size(scenes: list[Scene], scales: list[float], settings: Settings) -> float:
    pixels = scaled = decoded = 0.0
    for scene in scenes:
        image, at = scene.image, f"with {scene.name}, " if scene.name else ""
        pixels += image.width * image.height
        scaled += sum(max(image.width * s, _LEAST_SIDE) * max(image.height * s, _LEAST_SIDE) for s in scales)
        decoded += image.source.decoded_bytes
        mend = "send less at a time, or use `skydew detect`"
        if scaled > settings.max_megapixels * 1e6:
            raise past_limit(settings, "max_megapixels", f"{at}the request has {scaled / 1e6:,.2f} megapixels", mend)
        if decoded > settings.max_decoded_bytes:
            raise past_limit(settings, "max_decoded_bytes", f"{at}the request decodes to {decoded:,.0f} bytes", mend)
    return max(max(pixels, scaled) / REFERENCE_SIDE**2, decoded / _REFERENCE_DECODED_BYTES)


def _open(
    detector: Detector, options: DetectOptions, uploads: list[Upload], settings: Settings
) -> tuple[list[Scene], float, Callable[[], None]]:
    """The scenes, their size, and what closes them."""
    with ExitStack() as stack:
        scenes = [stack.enter_context(detector.open(each.content, each.name, options)) for each in uploads]
        return scenes, _size(scenes, options.scale, settings), stack.pop_all().close


def preview(detector: Detector, options: DetectOptions, body: bytes, content_type: str, settings: Settings) -> Work:
    scenes, size, close = _open(detector, options, _uploads(body, content_type, settings), settings)

    def run(_mapper: Mapper, _stages: Stages) -> bytes:
        return bytes(simplejpeg.encode_jpeg(overview(scenes[0].image, _PREVIEW_SIDE)))

    return Work(size, run, "image/jpeg", close)


def detection(detector: Detector, options: DetectOptions, body: bytes, content_type: str, settings: Settings) -> Work:
    scenes, size, close = _open(detector, options, _uploads(body, content_type, settings), settings)

    def run(mapper: Mapper, stages: Stages) -> bytes:
        findings = [detector.find(scene, options, mapper, stages) for scene in scenes]
        return msgspec.json.encode(detector.answer(findings, options))

    return Work(size, run, "application/geo+json" if options.format == "geojson" else "application/json", close)


class _Counted(msgspec.Struct):
    candidates: list[msgspec.Raw]


def _count(body: bytes, settings: Settings) -> int:
    """Each candidate has one `outbound`. Near the limit, where it must be exact, the JSON is walked."""
    count = body.count(b'"outbound"')
    if count > settings.max_candidates or len(body) > SMALL_BODY:
        count = len(parse(body, _Counted).candidates)
    if count > settings.max_candidates:
        raise _too_many(count, settings)
    return count


def _too_many(count: int, settings: Settings) -> LimitError:
    return past_limit(settings, "max_candidates", f"the request has {count:,} candidates", "send fewer")


def ranking(ranker: PooledRanker, body: bytes, settings: Settings) -> Work:
    size = max(_count(body, settings) / REFERENCE_CANDIDATES, len(body) / SMALL_BODY)

    def run(_mapper: Mapper, stages: Stages) -> bytes:
        # There is one process for each worker. Larger work runs beside the workers, and must not take theirs.
        answer = ranker.answer(body, settings.max_candidates, pooled=size <= ONE_STEP)
        if isinstance(answer, TooMany):
            raise _too_many(answer.candidates, settings)
        stages.include(answer.seconds)
        return answer.json

    return Work(size, run)
