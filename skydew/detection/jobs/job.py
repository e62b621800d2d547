"""A job: plan the tiles of many files, run those that are not yet done, and join them into results."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from skydew.allocator import reuse_blocks_up_to
from skydew.detection.detector import Detector, final_warnings
from skydew.detection.geography.georeference import Placement, zoom_of
from skydew.detection.imagery.image import Image
from skydew.detection.imagery.window import Window
from skydew.detection.jobs.console import Console, progress
from skydew.detection.jobs.inputs import files_in, printable, stamp
from skydew.detection.jobs.mosaic import Mosaic
from skydew.detection.jobs.pool import Pool, on_threads
from skydew.detection.jobs.record import Record
from skydew.detection.jobs.tasks import MOSAIC_NAME, Brief, Header, Look, Task, TileTask, Worker
from skydew.detection.objects.boxes import Boxes
from skydew.detection.objects.scanning import join_tiles
from skydew.detection.objects.tiling import Tiling
from skydew.detection.results import ImageResult, StreamedResult, detections
from skydew.errors import InvalidValueError

# A larger scene is joined a block at a time, each with enough tiles around it for the largest object.
_BLOCK_SIDE, _TILES_AROUND = 24_000, 2


def _blocks(length: int) -> list[tuple[int, int]]:
    return [(start, min(length, start + _BLOCK_SIDE)) for start in range(0, length, _BLOCK_SIDE)]


class _Scene(NamedTuple):
    key: str
    source: str | Mosaic
    header: Header
    placement: Placement | None
    area: BaseGeometry | None
    tilings: list[Tiling]

    @property
    def name(self) -> str:
        return MOSAIC_NAME if isinstance(self.source, Mosaic) else printable(self.source)


class Job:
    """Its memory holds no list of files, tiles or objects: it keeps them on disk."""

    def __init__(self, brief: Brief, detector: Detector, paths: Sequence[str], mosaic: bool, console: Console) -> None:
        self.detector, self.options, self._worker = detector, brief.options, Worker(brief, detector)
        self._brief, self._paths, self._is_mosaic, self.console = brief, paths, mosaic, console
        self._scanner = detector.student(brief.options.size).scanner
        self._mosaic: Look | None = None
        self._failed: set[str] = set()
        self._is_unfinished = False

    def names(self) -> Iterator[str]:
        """Of its results."""
        return iter([MOSAIC_NAME]) if self._is_mosaic else map(printable, files_in(self._paths))

    def _settings(self) -> dict[str, object]:
        student, aoi = self.detector.student(self.options.size), self._brief.aoi
        area = None
        if aoi:
            shapes = shapely.to_wkb(shapely.geometrycollections(aoi.shapes))
            area = hashlib.sha256(shapes + aoi.crs.to_wkt().encode()).hexdigest()
        model = hashlib.sha256(self.detector.manifest.model_dump_json().encode()).hexdigest(), student.graph.precision
        return self.options.model_dump() | {
            "model": model,
            "size": student.model.size,
            "aoi": area,
            "mosaic": self._is_mosaic,
        }

    @contextmanager
    def kept_in(self, folder: Path | None, restart: bool = False) -> Iterator[None]:
        """The folder stays only if it holds work to go on from. Without one, nothing is resumed."""
        kept = folder or Path(tempfile.mkdtemp())
        if restart:
            shutil.rmtree(kept, ignore_errors=True)
        kept.mkdir(exist_ok=True)
        self._record = Record(kept, self._settings(), self.options.oriented)
        self.scratch, is_done = kept / "scratch", False
        try:
            shutil.rmtree(self.scratch, ignore_errors=True)
            self.scratch.mkdir()
            yield
            is_done = not self._is_unfinished
        finally:
            is_resumable = folder and not is_done and not self._record.is_empty
            self._record.close()
            if is_resumable:
                self.console.say(f"Finished work is kept in {kept}; the same command goes on from it.")
            else:
                shutil.rmtree(kept)

    def _scene(self, key: str, source: str | Mosaic) -> _Scene | None:
        if key in self._failed or not (header := self._record.header(key)):
            return None
        placement = Placement.from_plain(header.placement) if header.placement else None
        area = self._brief.area(source, placement, header.width, header.height)
        return _Scene(
            key, source, header, placement, area, self._scanner.tilings(header.width, header.height, self.options.scale)
        )

    def _looks(self) -> Iterator[Look]:
        return (Look(key, file, self._is_mosaic) for key, file in self._record.files())

    def _scenes(self) -> Iterator[_Scene]:
        looks = filter(None, [self._mosaic]) if self._is_mosaic else self._looks()
        return filter(None, (self._scene(key, source) for key, source, _ in looks))

    def _run(self, pool: Pool, tasks: Iterator[Task], total: int, finished: int, unit: str) -> None:
        if finished and total > finished:
            self.console.say(f"Going on: {finished:,} of {total:,} {unit}s are done.")
        with progress(total, finished, unit) as bar:
            for done in pool(task for task in tasks if task.key not in self._failed):
                self._record.add(done)
                bar.update(len(done))
                for key, _, _, fault, _ in done:
                    if fault and key not in self._failed:
                        self._failed.add(key)
                        self.console.fault(fault)

    def _plan_mosaic(self) -> Look | None:
        parts = [(file, key, header) for key, file, _ in self._looks() if (header := self._record.header(key))]
        if len(dtypes := {header.dtype for _, _, header in parts}) > 1:
            raise InvalidValueError(f"the files of a mosaic must be of one type, not {' and '.join(sorted(dtypes))}")
        if unplaced := [file for file, _, header in parts if not header.placement]:
            advice = "use GeoTIFFs, or add --tile, or --crs for world files"
            raise InvalidValueError(f"{unplaced[0]}: --mosaic needs georeferencing; {advice}")
        for file, _, header in parts:
            self.console.warn(ImageResult(printable(str(file)), header.width, header.height, header.warnings, []))
        files = [(str(file), Window(0, 0, each.width, each.height), each.placement or {}) for file, _, each in parts]
        key = hashlib.sha256("\n".join(key for _, key, _ in parts).encode()).hexdigest()
        return Look(key, Mosaic.of(files, dtypes.pop())) if parts else None

    def _tiles(self, scene: _Scene) -> Iterator[tuple[Tiling, Window]]:
        """Those that were not scanned at the first look."""
        return ((tiling, tile) for tiling in scene.tilings if not tiling.is_single for tile in tiling.tiles(scene.area))

    def _tile_tasks(self) -> Iterator[TileTask]:
        for scene in self._scenes():
            for tiling, tile in self._tiles(scene):
                if not self._record.has_tile(scene.key, tiling.scale, tile):
                    source = scene.source.within(tile) if isinstance(scene.source, Mosaic) else scene.source
                    floor = self._scanner.floor(self.detector.threshold(self.options), tiling)
                    yield TileTask(scene.key, source, tile, tiling.scale, floor, scene.header.value_range)

    def _pool(self, ray: str | None) -> AbstractContextManager[Pool]:
        if ray is None:
            return on_threads(self._worker)
        # Ray reads this as it is imported. By default it tries a wrong address for a quarter of an hour.
        os.environ.setdefault("RAY_NUM_REDIS_GET_RETRIES", "2")
        from skydew.detection.jobs.ray_pool import on_ray

        return on_ray(self._brief, ray)

    def run(self, ray: str | None = None) -> None:
        reuse_blocks_up_to(16 << 20)
        found = files_in(self._paths, lambda path: self.console.fault(f"{path}: the folder holds no images"))
        self._record.list_files((stamp(file), file) for file in found)
        files = known = 0
        for key, _ in self._record.files():
            files, known = files + 1, known + bool(self._record.header(key))
        with self._pool(ray) as pool:
            self._run(
                pool, (look for look in self._looks() if not self._record.header(look.key)), files, known, "image"
            )
            self._mosaic = self._plan_mosaic() if self._is_mosaic else None
            if self._mosaic and not self._record.header(self._mosaic.key):
                self._run(pool, iter([self._mosaic]), 1, 0, "mosaic")
            tiles = finished = searched = 0
            zooms = set[int | None]()
            for scene in self._scenes():
                done = [self._record.has_tile(scene.key, tiling.scale, tile) for tiling, tile in self._tiles(scene)]
                tiles, finished = tiles + len(done), finished + sum(done)
                searched += scene.area is None or scene.area.area > 0
                zooms.add(zoom_of(scene.name, scene.placement))
            if len(zooms := zooms - {None}) > 1:
                self.console.say(
                    f"warning: the tiles are of {len(zooms)} zooms, so an object may be found once in each; "
                    "add --mosaic, or name one zoom's folder"
                )
            if self._brief.aoi and not searched and not self.console.faults:
                self.console.fault("the area of --aoi lies on none of the images")
            failures = len(self._failed)
            self._run(pool, self._tile_tasks() if tiles > finished else iter(()), tiles, finished, "tile")
            self._is_unfinished = len(self._failed) > failures

    def _objects_in(self, scene: _Scene, block: Window | None) -> Boxes:
        tilings = [tiling.around(block, _TILES_AROUND) if block else tiling for tiling in scene.tilings]
        per_scale = [
            (each, [self._record.tile(scene.key, each.scale, t) for row in each.grid() for t in row])
            for each in tilings
        ]
        found = self.detector.of_classes(join_tiles(per_scale, self.detector.threshold(self.options)), self.options)
        centres = found.corners.reshape(-1, 2, 2).mean(axis=1) if found.rectangles is None else found.rectangles[:, :2]
        wanted = np.ones(len(centres), np.bool_)
        if block:
            centres = centres.clip(0, (scene.header.width - 0.5, scene.header.height - 0.5))
            wanted &= ((centres >= block[:2]) & (centres < block[2:])).all(axis=1)
        if self._brief.aoi:
            wanted &= shapely.intersects_xy(scene.area, *centres.T)
        return found.take(wanted)

    def results(self) -> Iterator[StreamedResult]:
        """In the order of the files. Each one's batches must be read before the next is asked for."""
        for scene in self._scenes():
            header, most = scene.header, self.options.max_detections
            blocks = Tiling(1, _blocks(header.width), _blocks(header.height), 0)
            if blocks.is_single:
                found = self._objects_in(scene, None)
                count, batches = len(found.scores), iter([found.take(slice(most))])
            else:
                count, batches = self._record.sorted(
                    (self._objects_in(scene, b) for b in blocks.tiles(scene.area)), most
                )
            tiles, with_data = self._record.tally(scene.key)
            warnings = [*header.warnings, *final_warnings(bool(with_data or not tiles), count, self.options)]
            self.console.warn(result := ImageResult(scene.name, header.width, header.height, warnings, []))
            self._current = scene
            yield StreamedResult(result, scene.placement, (detections(each, self.detector.classes) for each in batches))

    def current_image(self) -> Image:
        """Of the result that was given last."""
        return self._worker.image(self._current.source, self._current.header.value_range)
