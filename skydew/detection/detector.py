"""The detector: what the route, the CLI and Python all call."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Self, overload

import numpy as np
from pydantic import ValidationError

from skydew.answers import Notice
from skydew.bundle import Bundle, ImagePreprocessing, StrPath
from skydew.cores import usable_cores
from skydew.detection import geojson
from skydew.detection.boxes import Floats
from skydew.detection.georeference import Placement, place
from skydew.detection.image import Image, Mapper
from skydew.detection.options import DetectOptions
from skydew.detection.pixels import Pixels
from skydew.detection.reading import ImageInput, open_image
from skydew.detection.results import Detection, DetectResponse, ImageResult
from skydew.detection.scanning import Scanner
from skydew.errors import BundleError, InvalidValueError, naming
from skydew.runtime import Device, Graph
from skydew.stages import Stages
from skydew.validation import explain

REFERENCE_SIDE = 512
_FAR_APART = 3.0


@dataclass(frozen=True)
class Scene:
    """An open image whose header and options have been checked."""

    name: str | None
    image: Image
    placement: Placement | None


Finding = tuple[ImageResult, Placement | None]


def _infer(graph: Graph, pixels: Pixels) -> tuple[Floats, Floats]:
    """Not a method: a cycle through the scanner would keep a replaced model in memory."""
    boxes, scores = graph.run(pixels=pixels[None])
    return boxes[0], scores[0]


class Detector:
    """Finds objects in images. `load` and `detect` are public; one instance may serve many threads."""

    def __init__(self, bundle: Bundle, device: Device = "auto", threads: int = 1) -> None:
        self.manifest, self.model = bundle.manifest, bundle.model
        if not self.manifest.classes or self.manifest.score_threshold is None:
            raise BundleError("a detector's manifest needs classes and score_threshold")
        self.classes, self.score_threshold = self.manifest.classes, self.manifest.score_threshold
        try:
            self._preprocessing = ImagePreprocessing.model_validate(self.manifest.preprocessing)
        except ValidationError as error:
            raise BundleError(f"the manifest's preprocessing: {explain(error)}") from error
        self.graph = Graph(bundle, device, threads)
        self.scanner = Scanner(partial(_infer, self.graph), self._preprocessing)
        if _infer(self.graph, np.zeros((128, 128, 3), np.uint8))[1].shape[1] != len(self.classes):
            raise BundleError("the manifest and the graph differ in their number of classes")

    @classmethod
    def load(cls, bundle: StrPath | None = None, *, device: Device = "auto") -> Self:
        """Load a bundle's folder, or the default detector."""
        return cls(Bundle.of_task("detector", bundle), device)

    @overload
    def detect(self, image: ImageInput, *, format: Literal["geojson"], **options: Any) -> dict[str, Any]: ...
    @overload
    def detect(self, image: ImageInput, **options: Any) -> ImageResult: ...
    def detect(self, image: ImageInput, **options: Any) -> ImageResult | dict[str, Any]:
        """Detect in a path, bytes or a [height, width, bands] array, with the options of `/detect`."""
        parsed = self.options(options)
        name = os.fspath(image) if isinstance(image, str | os.PathLike) else None
        with self.open(image, name, parsed) as scene, ThreadPoolExecutor(usable_cores()) as pool:
            finding = self.find(scene, parsed, lambda work, tiles: (pool.map if tiles[1:] else map)(work, tiles))
        answer = self.answer([finding], parsed)
        return answer if isinstance(answer, dict) else answer.results[0]

    def options(self, given: dict[str, Any]) -> DetectOptions:
        options = DetectOptions.parse(given)
        if options.classes:
            known = {name.casefold(): name for name in self.classes}
            if unknown := [name for name in options.classes if name.casefold() not in known]:
                raise InvalidValueError(f"classes: {unknown[0]!r:.60} is not one of {', '.join(self.classes)}")
            options.classes = [known[name.casefold()] for name in options.classes]
        return options

    @contextmanager
    def open(self, image: ImageInput, name: str | None, options: DetectOptions) -> Iterator[Scene]:
        """Check all that the header can tell, before any pixel is decoded."""
        with naming(name):
            opened = open_image(image, options.bands, options.value_range)
        with opened:
            with naming(name):
                placement = self._place(opened, name, options)
            yield Scene(name, opened, placement)

    def _place(self, image: Image, name: str | None, options: DetectOptions) -> Placement | None:
        placement = place(image.source.placement(), options, name, image.width, image.height)
        if placement is None:
            if options.format == "geojson":
                raise InvalidValueError("GeoJSON needs georeferencing; send a GeoTIFF, or add tile, or bounds with crs")
            return None
        try:
            own = placement.metres_per_pixel(image.width, image.height)
        except InvalidValueError:
            if options.format == "geojson" or options.crs:
                raise
            return None  # A local grid, say: boxes in pixels are still good.
        trained = self._preprocessing.ground_resolution
        if trained and not 1 / _FAR_APART <= own / options.scale / trained <= _FAR_APART:
            message = f"the image has {own:.3g} m pixels and the model was trained near {trained:g} m"
            advice = f"try scale={own / trained:.2g}" if own / trained <= 10 else "it is too coarse for these objects"
            image.warnings.append(Notice("resolution_mismatch", f"{message}; {advice}"))
        return placement

    def find(self, scene: Scene, options: DetectOptions, mapper: Mapper = map, stages: Stages | None = None) -> Finding:
        image = scene.image
        threshold = self.score_threshold if options.score_threshold is None else options.score_threshold
        with naming(scene.name), image:
            found = self.scanner.scan(image, threshold, options.scale, mapper, stages)
        if options.classes:
            found = found.take(np.isin(found.classes, [self.classes.index(name) for name in options.classes]))
        warnings = list(image.warnings)
        if not image.has_data:
            warnings.append(Notice("all_nodata", "every pixel of the image is nodata or transparent"))
        if options.max_detections and len(found.scores) >= options.max_detections:
            message = f"kept the best {options.max_detections} of {len(found.scores)} detections"
            warnings.append(Notice("max_detections_reached", message))
            found = found.take(slice(options.max_detections))
        # Rounded up, so that no score is shown below the threshold that it passed.
        scores = np.ceil(found.scores.astype(np.float64) * 1e4) / 1e4
        labels = [self.classes[index] for index in found.classes.tolist()]
        detections = list(map(Detection, labels, scores.tolist(), found.corners.round(2).tolist()))
        return ImageResult(scene.name, image.width, image.height, warnings, detections), scene.placement

    def answer(self, findings: list[Finding], options: DetectOptions) -> DetectResponse | dict[str, Any]:
        if options.format == "geojson":
            return geojson.collection(self.model, [(result, at) for result, at in findings if at])
        return DetectResponse(self.model, [result for result, _ in findings])
