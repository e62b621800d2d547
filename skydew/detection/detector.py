"""The detector: a loaded bundle, which checks options, opens images and plans their search."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain
from typing import Any, Literal, Self, overload

import numpy as np
from msgspec.structs import replace
from shapely.geometry.base import BaseGeometry

from skydew.bundle import Bundle, Device, Size, StrPath
from skydew.cores import usable_cores
from skydew.detection.engine.assembly import assemble
from skydew.detection.engine.in_memory import search_image
from skydew.detection.engine.plan import ImagePlan
from skydew.detection.engine.scene import Scene, aoi_in_pixels, check_limits, locate, placed_at
from skydew.detection.engine.student import Student
from skydew.detection.engine.survey import survey
from skydew.detection.geography.geo_interface import crs_of, layer_of, placement_of
from skydew.detection.geography.georeference import Placement
from skydew.detection.imagery.access import UNRESTRICTED, Access
from skydew.detection.imagery.image import Image, Mapper, Rendering
from skydew.detection.imagery.reading import ImageInput, open_image
from skydew.detection.imagery.secrets import printable
from skydew.detection.imagery.source import has_bands_first
from skydew.detection.limits import ImageLimits
from skydew.detection.notebook import PlacedResult
from skydew.detection.objects.search import SQUARE
from skydew.detection.objects.views import MIRRORED_VIEWS
from skydew.detection.options import DetectOptions, option_error
from skydew.detection.outputs import geojson
from skydew.detection.results import DetectResponse, ImageResult
from skydew.detection.scales.estimate import Estimate
from skydew.detection.scales.planning import Ground, Planner, ScalePlan
from skydew.errors import InvalidValueError, naming
from skydew.stages import Stages

REFERENCE_SIDE = 512


Finding = tuple[ImageResult, Placement | None]
"""An image's result, and where the image lies."""


class Detector:
    """Finds objects in images. `load` and `detect` are public; one instance may serve many threads."""

    def __init__(self, bundle: Bundle, device: Device = "auto") -> None:
        """Load a verified bundle."""
        self.manifest = bundle.manifest
        self.classes = bundle.manifest.classes or []
        self.planner = Planner(bundle.manifest)
        self.students = {size: Student(bundle, size, device) for size in self.manifest.students}
        trained = self.students["standard"].scanner.preprocessing
        self.learnt = Rendering(trained.bands, trained.value_range)
        self.score_threshold = self.students["standard"].score_threshold

    @classmethod
    def load(cls, bundle: StrPath | None = None, *, device: Device = "auto") -> Self:
        """Load a bundle's folder, or the default detector."""
        return cls(Bundle.of_task("detector", bundle), device)

    @overload
    def detect(self, image: ImageInput, *, format: Literal["geojson"], **options: Any) -> dict[str, Any]: ...
    @overload
    def detect(self, image: ImageInput, **options: Any) -> PlacedResult: ...
    def detect(
        self, image: ImageInput, *, transform: Any = None, aoi: Any = None, **options: Any
    ) -> PlacedResult | dict[str, Any]:
        """Detect objects in an image, with the options of `skydew detect`.

        `image` is a path, a URL, bytes, a PIL image, an open rasterio dataset, a rioxarray array, or a NumPy array of
        [height, width, bands]. `transform` and `crs` place it as in rasterio. `aoi` is anything that has a
        `__geo_interface__`; only objects that are centred in it are found.
        """
        given_place = None
        if transform is not None:
            given_place = placement_of(transform, options.pop("crs", None))
            # As rasterio's `read` gives it.
            if isinstance(image, np.ndarray) and has_bands_first(image):
                image = np.moveaxis(image, 0, -1)
        elif not isinstance(options.get("crs"), str | None):
            options["crs"] = crs_of(options["crs"]).to_string()
        parsed = self.options(options)
        name = printable(os.fspath(image)) if isinstance(image, str | os.PathLike) else None
        with self.open(image, name, parsed, given_place) as scene, ThreadPoolExecutor(usable_cores()) as pool:
            polygons = None if aoi is None else layer_of(aoi, "aoi", scene.placement and scene.placement.crs)
            area = aoi_in_pixels(polygons, scene.placement, scene.image.width, scene.image.height)
            if area is not None and not area.area:
                raise InvalidValueError("aoi lies outside the image; check its coordinate system", field="aoi")

            def mapper(work: Callable[[Any], Any], tiles: Sequence[Any]) -> Iterable[Any]:
                return pool.map(work, tiles) if tiles[1:] else map(work, tiles)

            with naming(name):
                scales = self.choose_scales(scene.image, scene.ground, parsed, mapper, area)
            finding = self.find(scene, scales, parsed, mapper, aoi=area)
        answer = self.answer([finding], parsed)
        if isinstance(answer, dict):
            return answer
        return PlacedResult.of(*finding, image, Rendering(parsed.bands or self.learnt.bands, scene.image.value_range))

    def options(self, given: dict[str, Any]) -> DetectOptions:
        """Parse options, and refuse those that this bundle cannot honour."""
        options = DetectOptions.parse(given)
        if options.size != "auto" and options.size not in self.students:
            raise option_error("size", f"this bundle has no {options.size} student; leave size out")
        if options.oriented and not all(student.has_rectangles for student in self.students.values()):
            raise option_error("oriented", "this bundle has no rectangles; train it on labels that have outlines")
        if options.views > len(MIRRORED_VIEWS) and self.student().scanner.preprocessing.ultralytics:
            raise option_error("views", f"an imported model has at most {len(MIRRORED_VIEWS)}")
        if options.classes:
            known = {name.casefold(): name for name in self.classes}
            if unknown := [name for name in options.classes if name.casefold() not in known]:
                raise option_error("classes", f"{unknown[0]!r:.60} is not one of {', '.join(self.classes)}")
            options.classes = [known[name.casefold()] for name in options.classes]
        return options

    def student(self, size: Size | Literal["auto"] = "auto") -> Student:
        """Give the student of a size. With no deadline to meet, `auto` is the largest."""
        return self.students["standard" if size == "auto" else size]

    @contextmanager
    def open(
        self,
        image: ImageInput,
        name: str | None,
        options: DetectOptions,
        stated: Placement | None = None,
        access: Access = UNRESTRICTED,
        limits: ImageLimits | None = None,
    ) -> Iterator[Scene]:
        """Check all that the header can tell, before any pixel is decoded. `stated` replaces its georeferencing."""
        with naming(name):
            opened = open_image(image, options.bands, options.value_range, self.learnt, access)
        with opened:
            with naming(name):
                placement, ground = locate(opened, name, options, stated or opened.source.placement())
                opened.warnings.extend(self.student(options.size).threshold_warnings(self.threshold(options)))
                if limits:
                    check_limits(opened, self.planner.plan(ground, options), options, limits)
            yield Scene(name, opened, placement, ground)

    def estimate(
        self,
        image: Image,
        ground: Ground | None,
        options: DetectOptions,
        mapper: Mapper = map,
        area: BaseGeometry | None = None,
    ) -> Estimate | None:
        """Survey an image, or an area of it, if its scales depend on the sizes of its objects."""
        pixels = image.width * image.height if area is None else area.area
        if not pixels or not self.planner.needs_survey(ground, options):
            return None
        student = self.student(options.size)
        ballot = self.planner.ballot(ground, options, student.score_threshold, pixels)
        second = next((other for other in self.students.values() if other is not student), None)
        return survey(student, image, ballot, ground.squeeze if ground else SQUARE, area, mapper, second)

    def choose_scales(
        self,
        image: Image,
        ground: Ground | None,
        options: DetectOptions,
        mapper: Mapper = map,
        area: BaseGeometry | None = None,
    ) -> ScalePlan:
        """Choose an open image's scales, after a survey if they need one."""
        return self.planner.plan(ground, options, self.estimate(image, ground, options, mapper, area))

    def plan(
        self,
        width: int,
        height: int,
        scales: ScalePlan,
        options: DetectOptions,
        aoi: BaseGeometry | None = None,
        extent: BaseGeometry | None = None,
    ) -> ImagePlan:
        """Turn the options into the plan for an image of this size, at these scales."""
        return ImagePlan(
            width,
            height,
            scales,
            self.student(options.size).scanner,
            self.threshold(options),
            oriented=options.oriented,
            views=options.views,
            labels=[self.classes.index(name) for name in options.classes] if options.classes else None,
            most_objects=options.max_detections,
            aoi=aoi,
            extent=extent,
        )

    def find(
        self,
        scene: Scene,
        scales: ScalePlan,
        options: DetectOptions,
        mapper: Mapper = map,
        stages: Stages | None = None,
        aoi: BaseGeometry | None = None,
    ) -> Finding:
        """Plan, search and assemble an open image in memory, and close it."""
        image = scene.image
        plan = self.plan(image.width, image.height, scales, options, aoi)
        with naming(scene.name), image:
            placement = placed_at(scene, scales.resolution, needs_place=options.format == "geojson")
            tiles = search_image(plan, image, mapper, stages)
        result, batches = assemble(scene.name, plan, tiles, image.warnings, self.classes)
        return replace(result, detections=list(chain(*batches))), placement

    def threshold(self, options: DetectOptions) -> float:
        """Give the threshold in force: that of the options, or else the student's own."""
        if options.score_threshold is None:
            return self.student(options.size).score_threshold
        return options.score_threshold

    def answer(self, findings: list[Finding], options: DetectOptions) -> DetectResponse | dict[str, Any]:
        """Put the findings of one request into the format that it asked for."""
        model = self.student(options.size).model
        threshold = self.threshold(options)
        if options.format == "geojson":
            placed = [(result, placement) for result, placement in findings if placement]
            return geojson.collection(model, placed) | {"score_threshold": threshold}
        return DetectResponse(model, [result for result, _ in findings], threshold)
