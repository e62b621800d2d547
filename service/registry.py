"""The loaded models, and swapping in a bundle that has changed."""

import logging
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import msgspec

from skydew.bundle import BUDGET_MS, Bundle, Task, default_folder
from skydew.detection.detector import Detector
from skydew.detection.sample import sample_tile
from skydew.errors import BundleError, SkydewError
from skydew.ranking.sample import sample_search
from skydew.service.problems import RefusalError
from skydew.service.rank_pool import PooledRanker, RankPool
from skydew.service.settings import Settings

ENDPOINTS: dict[Task, str] = {"detector": "detect", "ranker": "rank"}

_log = logging.getLogger(__name__)
_WARM_UP_REQUESTS = 8


@dataclass(frozen=True)
class Loaded:
    model: Detector | PooledRanker
    seconds: float
    """What the reference request took at warm-up."""

    def describe(self) -> dict[str, Any]:
        graph = self.model.graph
        running = {"device": graph.device, "device_reason": graph.device_reason, "precision": graph.precision}
        return self.model.model.to_dict() | running | {"warm_up_ms": round(self.seconds * 1000, 2)}


def _timed(request: Callable[[], object]) -> float:
    start = perf_counter()
    request()
    return perf_counter() - start


def _files(folder: Path) -> list[tuple[object, ...]]:
    """Enough to tell that a folder has changed, even where a link to it was repointed."""
    found: list[tuple[object, ...]] = []
    with suppress(OSError):
        for path in sorted(folder.iterdir()):
            if not path.name.startswith("."):
                state = path.stat()
                found.append((path.name, state.st_ino, state.st_size, state.st_mtime_ns, state.st_ctime_ns))
    return found


class Registry:
    """A swap is one assignment, so requests under way finish on the model that they began with."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._folder = settings, settings.models or default_folder()
        self.loaded: dict[Task, Loaded] = {}
        self.reloads: Counter[tuple[Task, str]] = Counter()
        self.pool = RankPool(settings.workers)
        self._search, self._tile = msgspec.json.encode(sample_search()), sample_tile()
        self._seen = {task: _files(self._folder / task) for task in ENDPOINTS}
        for task, files in self._seen.items():
            if files:
                self._load(task, Bundle.of_task(task, self._folder / task))
        if not self.loaded:
            raise BundleError(f"{self._folder} has no bundle in `detector` or `ranker`; export one into either")

    @property
    def detector(self) -> Detector:
        model = self._model("detector")
        assert isinstance(model, Detector)
        return model

    @property
    def ranker(self) -> PooledRanker:
        model = self._model("ranker")
        assert isinstance(model, PooledRanker)
        return model

    def _model(self, task: Task) -> Detector | PooledRanker:
        if task not in self.loaded:
            raise RefusalError("model_not_loaded", f"no {task} is loaded; put a bundle in the models folder's `{task}`")
        return self.loaded[task].model

    def _load(self, task: Task, bundle: Bundle) -> None:
        model = Detector(bundle, self._settings.device) if task == "detector" else PooledRanker(bundle, self.pool)

        def request() -> object:
            if isinstance(model, PooledRanker):
                return model.rank(self._search)
            return model.detect(self._tile)

        try:
            if isinstance(model, PooledRanker):
                model.warm_up(self._search)
            seconds = median(_timed(request) for _ in range(_WARM_UP_REQUESTS))
        except Exception as error:  # ONNX Runtime's exceptions share no other base.
            raise BundleError(f"the {task} fails on the reference request: {error}") from error
        loaded = Loaded(model, seconds)
        self.loaded = self.loaded | {task: loaded}
        _log.info("model loaded", extra={"fields": {"task": task} | loaded.describe()})
        if seconds * 1000 > BUDGET_MS:
            _log.warning(
                "the %s takes %.0f ms on this machine, over the budget of %g ms", task, seconds * 1e3, BUDGET_MS
            )

    def refresh(self) -> None:
        """Swap in each bundle that has changed. One that fails is tried again when it next changes."""
        for task in ENDPOINTS:
            files = _files(self._folder / task)
            if files == self._seen[task]:
                continue
            self._seen[task] = files
            try:
                bundle = Bundle.of_task(task, self._folder / task)
                if task not in self.loaded or bundle.manifest != self.loaded[task].model.manifest:
                    self._load(task, bundle)
                    self.reloads[task, "swapped"] += 1
            except Exception as error:  # Whatever a bundle does, the old one must keep serving.
                self.reloads[task, "refused"] += 1
                fields = {"task": task, "reason": str(error)}
                _log.error("bundle refused", extra={"fields": fields}, exc_info=not isinstance(error, SkydewError))

    def watch(self, stop: threading.Event) -> None:
        while not stop.wait(self._settings.reload_seconds):
            self.refresh()
