"""A job: read the headers of many files, and search the tiles that are not yet done."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import chain

import msgspec

from skydew.allocator import reuse_blocks_up_to
from skydew.answers import Notice
from skydew.detection.detector import Detector
from skydew.detection.geography.georeference import zoom_of
from skydew.detection.imagery.image import Image
from skydew.detection.imagery.remote import is_url
from skydew.detection.jobs.arrangement import FileArrangement
from skydew.detection.jobs.config import JobConfig
from skydew.detection.jobs.events import Listener, Planned, Warned
from skydew.detection.jobs.inputs import named_files
from skydew.detection.jobs.ledger import Ledger
from skydew.detection.jobs.migration import RECORD_VERSION, migrate_work, migrated_settings
from skydew.detection.jobs.pool import Pool, on_threads
from skydew.detection.jobs.pooled_resolution import pool_resolutions
from skydew.detection.jobs.record import Record
from skydew.detection.jobs.recorded_image import RecordedImage
from skydew.detection.jobs.tasks import FingerprintTask, HeaderTask, TileTask
from skydew.detection.jobs.worker import Worker
from skydew.detection.results import StreamedResult
from skydew.errors import InvalidValueError


class OtherSettingsError(InvalidValueError):
    """A record holds work that was done with another model or other options."""


class DetectionJob:
    """Runs the engine over many images, and gives its `Findings` to an output.

    Its memory holds no tiles, and no objects but those of photos: they are in its record.
    """

    def __init__(self, config: JobConfig, detector: Detector, record: Record, listener: Listener) -> None:
        self.config = config
        self.detector = detector
        self.record = record
        self.listener = listener
        self.options = config.options
        self.classes = detector.classes
        self.model = detector.student(config.options.size).model
        self.threshold = detector.threshold(config.options)
        self._worker = Worker(config, detector)
        self._ledger = Ledger(record, listener, defers_unplaced=config.merges)
        self._arrangement = FileArrangement(config, detector, self._ledger)
        self.warnings = self._ledger.warnings
        self.has_flights = False
        self._check_resumable()

    @property
    def faults(self) -> int:
        return self._ledger.faults

    def _check_resumable(self) -> None:
        """Check that the record's work was done with this model and these options, and note them in it."""
        precision = self.detector.student(self.options.size).graph.precision
        given = msgspec.json.decode(msgspec.json.encode(self.config.settings(self.model.size, precision)))
        kept = self.record.settings()
        is_old = bool(kept) and "version" not in kept
        if is_old:
            kept = migrated_settings(kept, given)
        changed = [name for name in given if kept and kept.get(name) != given[name]]
        if changed and not self.record.is_empty and not kept.get("was_written"):
            raise OtherSettingsError(
                f"unfinished work was begun with another {' and '.join(changed)}; "
                "run the command that began it, or add --restart to discard it"
            )
        if changed:
            self.record.clear()
        elif is_old:
            migrate_work(self.record, given, self.listener)
        self.record.set_settings(given | {"version": RECORD_VERSION, "was_written": False})

    def finish(self) -> bool:
        """Note that the output has been written, and say whether running again could add nothing to it.

        Work that is then kept for the sake of a failed file does not stand in the way of other options.
        """
        self.record.set_settings({"was_written": next(self.images(), None) is not None})
        return not self._ledger.failed

    def run(self, paths: Sequence[str], ray: str | None = None) -> None:
        """Search these files and folders, on this machine or on the Ray cluster at that address."""
        reuse_blocks_up_to(16 << 20)
        files = named_files(
            paths, self.config.access, lambda folder: self._ledger.report_fault(f"{folder}: the folder holds no images")
        )
        self.record.list_files((file.key(self.config.access), file) for file in files)
        with self._pool(ray) as pool:
            self._read_headers(pool)
            pool_resolutions(self.record)
            self._arrangement.lay_out(pool)
            self._search_tiles(pool)
            while self._arrangement.drop_broken_parts(pool):
                self._search_tiles(pool)
            self._drop_changed_files(pool)
        self._arrangement.join_flights()
        self.has_flights = bool(self._arrangement.listed)

    def images(self) -> Iterator[RecordedImage]:
        """List the images in the order of the files, without those that failed. Merged files are one."""
        return self._arrangement.images()

    def results(self) -> Iterator[StreamedResult]:
        """Assemble each file's objects, and report its warnings. Read one's batches before asking for the next."""
        for result in self._arrangement.results():
            for notice in result.header.warnings:
                self.listener(Warned(result.header.name, notice))
            yield result

    def pixels(self) -> Iterator[Image]:
        """Open each image again, with the stretch that it was searched with."""
        return (self._worker.image(image.source, image.header.value_range) for image in self.images())

    def _pool(self, ray: str | None) -> AbstractContextManager[Pool]:
        if ray is None:
            return on_threads(self._worker, self.config.threads)
        # Ray reads this as it is imported. By default it tries a wrong address for a quarter of an hour.
        os.environ.setdefault("RAY_NUM_REDIS_GET_RETRIES", "2")
        from skydew.detection.jobs.ray_pool import on_ray

        return on_ray(self.config, ray)

    def _check_recorded(self, pool: Pool) -> None:
        """Drop the work on each remote image that has changed, and add the traits that a header lacks."""

        def tasks() -> Iterator[HeaderTask]:
            for key, file, header in self._ledger.files():
                if is_url(file.location) or header.fingerprint or not header.has_traits:
                    yield HeaderTask(key, file, bool(self.config.mosaic), header)

        self._ledger.run(pool, tasks(), sum(1 for _ in tasks()), 0, "image")

    def _read_headers(self, pool: Pool) -> None:
        self._check_recorded(pool)
        total = finished = 0
        for key, _ in self.record.files():
            total += 1
            finished += self.record.header(key) is not None
        is_part = bool(self.config.mosaic)
        unread = (HeaderTask(key, file, is_part) for key, file in self.record.files() if not self.record.header(key))
        self._ledger.run(pool, unread, total, finished, "image")

    def _tile_tasks(self) -> Iterator[TileTask]:
        for image in self.images():
            yield from (image.task(planned) for planned, is_done in image.tiles() if not is_done)

    def _search_tiles(self, pool: Pool) -> None:
        total = finished = 0
        meets_aoi = False
        zooms = set[int | None]()
        for image in self.images():
            plan = image.plan
            self.listener(Planned(image.name, plan.width * plan.height, plan.scales, self.classes))
            for _, is_done in image.tiles():
                total += 1
                finished += is_done
            meets_aoi = meets_aoi or plan.area is None or plan.area.area > 0
            zooms.add(zoom_of(image.name, image.placement))
        if len(zooms := zooms - {None}) > 1 and not self.config.merges:
            found = f"the tiles are of {len(zooms)} zooms, so an object may be found once in each"
            self._ledger.warn(Notice("several_zooms", f"{found}; add --mosaic, or name one zoom's folder"))
        if self.config.aoi and not meets_aoi and not self.faults:
            raise InvalidValueError("the area of --aoi lies on none of the images", field="aoi")
        self._ledger.run(pool, self._tile_tasks(), total, finished, "tile")

    def _fingerprint_tasks(self) -> dict[str, FingerprintTask]:
        """List the remote images, but for those that were read only once, along with their headers."""
        tasks = {key: FingerprintTask(key, file) for key, file, header in self._ledger.files() if header.fingerprint}
        for image in self.images() if tasks else ():
            if not any(image.tiles()):
                tasks.pop(image.key, None)
        return tasks

    def _drop_changed_files(self, pool: Pool) -> None:
        """Fail each file that was overwritten meanwhile, since its tiles would be a mix of both versions."""
        changed = [
            (key, file)
            for key, file in self.record.files()
            if key not in self._ledger.failed and file.key(self.config.access) != key
        ]
        tasks = self._fingerprint_tasks()
        unchecked = set[str]()
        for result in chain.from_iterable(pool(iter(tasks.values()))):
            if result.fault:  # Its work is kept, and the next run checks it.
                self._ledger.fail(result.key, result.fault)
                unchecked.add(result.key)
            elif (header := self.record.header(result.key)) and header.fingerprint != result.fingerprint:
                changed.append(tasks[result.key])
        for key in self._arrangement.mosaics_holding(unchecked):
            self._ledger.failed[key] = "one of its files could not be checked"
        for key, file in changed:
            self._ledger.fail(key, f"{file.name}: changed while it was being searched; run the command again")
            self.record.forget(key)
        for key in self._arrangement.mosaics_holding({key for key, _ in changed}):
            self._ledger.failed[key] = "one of its files changed"
            self.record.forget(key)
