"""Carrying out a job's tasks."""

import copy
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import PurePath

from skydew.detection.detector import Detector
from skydew.detection.engine.plan import ImagePlan, PlannedTile
from skydew.detection.engine.scene import Scene, aoi_in_pixels, check_limits, photo_of, placed_at, unplaced_error
from skydew.detection.engine.tiles import TileResult, search_tile
from skydew.detection.geography.frame_camera import FrameCamera
from skydew.detection.geography.georeference import Placement
from skydew.detection.imagery.content import content_of
from skydew.detection.imagery.dates import date_in
from skydew.detection.imagery.fingerprint import fingerprint
from skydew.detection.imagery.image import Image, Rendering
from skydew.detection.imagery.secrets import printable
from skydew.detection.jobs.config import JobConfig
from skydew.detection.jobs.inputs import InputFile
from skydew.detection.jobs.tasks import (
    FeatureTask,
    FingerprintTask,
    Header,
    HeaderTask,
    Input,
    MatchTask,
    Task,
    TaskResult,
    TileTask,
    Traits,
)
from skydew.detection.mosaics.layout import Mosaic
from skydew.detection.mosaics.reading import MosaicImage
from skydew.detection.photos.matching import Keypoints, find_features, tie_points
from skydew.errors import SkydewError, naming

# A tile of a mosaic may touch three rows of three files.
_KEPT_OPEN = 9
# A photo is decoded whole, and its tiles come one after another.
_PHOTOS_KEPT_OPEN = 3


def _traits_of(image: Image, name: str, placement: Placement | None) -> Traits:
    if placement is None or isinstance(placement.grid, FrameCamera):
        return Traits(photo=image.source.photo)
    return Traits(content_of(image, name), image.source.date() or date_in(PurePath(name).name))


def _blamed(source: Input) -> str | None:
    """Name an image in its faults. Those of merged files start with the name of the one at fault."""
    return None if isinstance(source, Mosaic) and not source.is_asked_for else source.name


class Worker:
    """Runs tasks. Threads may share one. It keeps the last few files open."""

    def __init__(self, config: JobConfig, detector: Detector | None = None) -> None:
        self._config = config
        self._options = config.options
        self._detector = detector or Detector(config.bundle, config.device)
        self._scanner = self._detector.student(config.options.size).scanner
        self._open: dict[str, Image] = {}
        self._lock = threading.Lock()

    def run(self, tasks: Sequence[Task]) -> list[TaskResult]:
        """Run tasks. A fault in an image becomes its task's result, so that the other images go on."""
        results = []
        for task in tasks:
            try:
                results.append(self._carry_out(task))
            except SkydewError as fault:
                results.append(TaskResult(task.key, fault=str(fault), is_unplaced=fault.field in ("format", "aoi")))
        return results

    def _carry_out(self, task: Task) -> TaskResult:
        match task:
            case TileTask():
                return self._search_tile(task)
            case HeaderTask():
                return self._read_header(task)
            case FingerprintTask(key, file):
                with self.open(file.location, file.name) as scene, naming(file.name):
                    return TaskResult(key, fingerprint=fingerprint(scene.image, self._config.access))
            case FeatureTask():
                return self._find_features(task)
            case MatchTask(key, other_key, features, other_features):
                ties = tie_points(Keypoints.from_bytes(features), Keypoints.from_bytes(other_features))
                return TaskResult(key, ties=(other_key, ties))

    @contextmanager
    def open(self, file: str, name: str) -> Iterator[Scene]:
        """Open one of the job's files, if the job may read it and its output can hold it.

        A photo that its own tags do not place passes, if its objects or its neighbours might.
        """
        config = self._config
        with self._detector.open(file, name, config.options, access=config.access, limits=config.limits) as scene:
            photo = photo_of(scene.image, config.options)
            if not scene.placement and (not photo or photo.why_unusable()):
                with naming(name):
                    if config.needs_map:
                        raise unplaced_error(scene.image.source.placement(), photo)
                    aoi_in_pixels(config.aoi, None, scene.image.width, scene.image.height)
            yield scene

    def image(self, source: Input, value_range: tuple[float, float] | None) -> Image:
        """Give an open image with this stretch. The worker closes it."""
        if isinstance(source, Mosaic):
            value_range = value_range or self._options.value_range or self._detector.learnt.value_range
            return MosaicImage(source, self._kept_open, Rendering(None, value_range))
        image = self._kept_open(source.location)
        image.value_range = value_range
        return image

    def _kept_open(self, file: str) -> Image:
        with self._lock:
            if file not in self._open:
                stack = ExitStack()
                scene = stack.enter_context(self.open(file, printable(file)))
                self._open[file] = copy.copy(scene.image)
                # A thread may still be reading one that is dropped from here, so it closes when the last lets go.
                weakref.finalize(self._open[file], stack.close)
            image = self._open.pop(file)
            self._open[file] = image
            is_photo = image.source.photo is not None
            while len(self._open) > (_PHOTOS_KEPT_OPEN if is_photo else _KEPT_OPEN):
                least_recent = next(iter(self._open))
                del self._open[least_recent]
        return image

    def _search(self, image: Image, planned: PlannedTile) -> TileResult:
        return search_tile(self._scanner, image, planned, outlines_nodata=True)

    def _search_tile(self, task: TileTask) -> TaskResult:
        image = self.image(task.source, task.value_range)
        with naming(_blamed(task.source)):
            tile = self._search(image, task.planned)
        return TaskResult(task.key, tiles=[tile], warnings=list(image.warnings))

    def _find_features(self, task: FeatureTask) -> TaskResult:
        assert task.header.photo is not None
        with self.open(task.source.location, task.source.name) as scene, naming(task.source.name):
            scene.image.value_range = task.header.value_range
            return TaskResult(task.key, features=find_features(scene.image, task.header.photo).to_bytes())

    def _read_header(self, task: HeaderTask) -> TaskResult:
        name = task.source.name
        if isinstance(task.source, Mosaic):
            mosaic = task.source
            with naming(_blamed(mosaic)):
                return self._describe(task, Scene(name, self.image(mosaic, None), mosaic.placement, mosaic.ground))
        with self.open(task.source.location, name) as scene, naming(name):
            return self._describe(task, scene)

    def _describe(self, task: HeaderTask, scene: Scene) -> TaskResult:
        _, image, placement, ground = scene
        plain = placement.to_plain() if placement else None
        header = Header(image.width, image.height, image.source.dtype.name, plain, None, image.warnings, ground)
        if isinstance(task.source, InputFile):
            header.camera = image.source.camera
            header.traits, header.has_traits = _traits_of(image, task.source.name, placement), True
            header.fingerprint = fingerprint(image, self._config.access)
        if task.recorded and task.recorded.is_of_same_image(header):
            return TaskResult(task.key, traits=None if task.recorded.has_traits else header.traits)
        if header.photo:
            return self._survey_photo(task, scene, header)
        if task.is_part:
            return TaskResult(task.key, header)
        plan = self._survey(self._config, task, image, header)
        # A small image is not opened a second time for its only tile.
        tiles = [self._search(image, planned) for planned in plan.tiles(whole_image=True)]
        return TaskResult(task.key, header, tiles)

    def _survey(self, config: JobConfig, task: HeaderTask, image: Image, header: Header) -> ImagePlan:
        """Note an image's stretch in its header, and what its objects tell. Give the plan that follows."""
        plan = config.plan(self._detector, task.source, header)
        plan.choose_stretch(image)
        header.estimate = self._detector.estimate(image, header.ground, self._options, area=plan.area)
        if header.estimate:
            plan = config.plan(self._detector, task.source, header)
            if config.limits:
                check_limits(image, plan.scales, self._options, config.limits)
        header.value_range = image.value_range
        return plan

    def _survey_photo(self, task: HeaderTask, scene: Scene, header: Header) -> TaskResult:
        """Survey all of a photo, and search none of it, since its flight may yet correct its place and its scales."""
        config = self._config
        plan = self._survey(config._replace(aoi=None), task, scene.image, header)
        if not config.merges and (placement := placed_at(scene, plan.scales.resolution, config.needs_place)):
            header.placement = placement.to_plain()
        return TaskResult(task.key, header)
