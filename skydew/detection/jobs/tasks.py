"""A job's tasks, which can be pickled, and what carries them out."""

import copy
import threading
import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

import msgspec
import shapely
from shapely.geometry.base import BaseGeometry

from skydew.answers import Notice
from skydew.bundle import Bundle, Device
from skydew.detection.detector import Detector
from skydew.detection.geography.georeference import Placement, Plain
from skydew.detection.geography.vectors import Layer
from skydew.detection.imagery.image import Image, Rendering
from skydew.detection.imagery.window import Window
from skydew.detection.jobs.inputs import printable
from skydew.detection.jobs.mosaic import Mosaic, MosaicSource
from skydew.detection.objects.boxes import Boxes
from skydew.detection.objects.tiling import Tiling
from skydew.detection.options import DetectOptions
from skydew.errors import InvalidValueError, SkydewError, naming
from skydew.stages import Stages

MOSAIC_NAME = "mosaic"
_KEPT_OPEN = 9
_STRETCH_SIDE, _STRETCH_WINDOWS = 1024, 400


class Brief(NamedTuple):
    """What all of a job's tasks share."""

    bundle: Bundle
    device: Device
    options: DetectOptions
    aoi: Layer | None = None

    def area(self, source: "str | Mosaic", placement: Placement | None, width: int, height: int) -> BaseGeometry | None:
        """What is to be searched of an image, in its pixels; None for all of it."""
        if self.aoi and not placement:
            advice = "use a GeoTIFF, or add --tile, or --bounds with --crs, or --crs alone for a world file"
            raise InvalidValueError(f"--aoi needs georeferencing; {advice}")
        area = self.aoi.area_over(placement, width, height) if self.aoi and placement else None
        if isinstance(source, Mosaic):
            return source.area if area is None else shapely.intersection(area, source.area)
        return area


class Header(msgspec.Struct):
    width: int
    height: int
    dtype: str
    placement: Plain | None
    value_range: tuple[float, float] | None
    warnings: list[Notice]


class Look(NamedTuple):
    """Read an image's header. Unless it is to be `part` of a mosaic, choose its stretch, and scan it if it is small."""

    key: str
    source: str | Mosaic
    part: bool = False


class TileTask(NamedTuple):
    key: str
    source: str | Mosaic
    window: Window
    scale: float
    threshold: float
    value_range: tuple[float, float] | None


class Done(NamedTuple):
    key: str
    header: Header | None = None
    tiles: Sequence[tuple[float, Window, Boxes | None]] = ()
    """By scale and window; None where all was nodata."""
    fault: str | None = None
    warnings: Sequence[Notice] = ()
    """Some arise only as pixels are read."""


Task = Look | TileTask


class Worker:
    """Threads may share one. It keeps the last few files open."""

    def __init__(self, brief: Brief, detector: Detector | None = None) -> None:
        self._brief, self._detector = brief, detector or Detector(brief.bundle, brief.device)
        self._scanner = self._detector.student(brief.options.size).scanner
        self._open: dict[str, Image] = {}
        self._lock = threading.Lock()

    def _kept_image(self, file: str) -> Image:
        with self._lock:
            if file not in self._open:
                stack = ExitStack()
                scene = stack.enter_context(self._detector.open(file, printable(file), self._brief.options))
                self._open[file] = copy.copy(scene.image)
                # A thread may still be reading one that is dropped from here, so it closes when the last lets go.
                weakref.finalize(self._open[file], stack.close)
            self._open[file] = kept = self._open.pop(file)
            if len(self._open) > _KEPT_OPEN:
                del self._open[next(iter(self._open))]
        return kept

    def image(self, source: str | Mosaic, value_range: tuple[float, float] | None) -> Image:
        if isinstance(source, Mosaic):
            rendering = Rendering(
                None, value_range or self._brief.options.value_range or self._detector.learnt.value_range
            )
            return Image(MosaicSource(source, self._kept_image), learnt=rendering)
        image = self._kept_image(source)
        image.value_range = value_range
        return image

    def _scan(self, image: Image, window: Window, scale: float, threshold: float) -> tuple[float, Window, Boxes | None]:
        own = copy.copy(image)
        found = self._scanner.scan_tile(own, threshold, scale, self._brief.options.oriented, Stages(), window)
        return scale, window, found if own.has_data else None

    def _look_at(self, task: Look, image: Image, placement: Placement | None) -> Done:
        options, tiles = self._brief.options, []
        if not task.part:
            area = self._brief.area(task.source, placement, image.width, image.height)
            if area is None:
                image.measure_range()
            elif windows := list(Tiling.of(image.width, image.height, 1, _STRETCH_SIDE).tiles(area)):
                image.measure_range(windows=windows[:: 1 + len(windows) // _STRETCH_WINDOWS])
            for tiling in self._scanner.tilings(image.width, image.height, options.scale):
                for tile in tiling.tiles(area) if tiling.is_single else ():
                    tiles.append(self._scan(image, tile, tiling.scale, self._detector.threshold(options)))
        plain = placement.to_plain() if placement else None
        return Done(
            task.key,
            Header(image.width, image.height, image.source.dtype.name, plain, image.value_range, image.warnings),
            tiles,
        )

    def _run(self, task: Task) -> Done:
        name = MOSAIC_NAME if isinstance(task.source, Mosaic) else printable(task.source)
        if isinstance(task, TileTask):
            image = self.image(task.source, task.value_range)
            with naming(name):
                tile = self._scan(image, task.window, task.scale, task.threshold)
            return Done(task.key, tiles=[tile], warnings=list(image.warnings))
        if isinstance(task.source, Mosaic):
            with naming(name):
                return self._look_at(task, self.image(task.source, None), task.source.placement)
        with self._detector.open(task.source, name, self._brief.options) as scene, naming(name):
            return self._look_at(task, scene.image, scene.placement)

    def run(self, tasks: Sequence[Task]) -> list[Done]:
        done = []
        for task in tasks:
            try:
                done.append(self._run(task))
            except SkydewError as fault:
                done.append(Done(task.key, fault=str(fault)))
        return done
