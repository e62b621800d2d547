"""The folder of models: the last good state of each bundle in it, and of its routing."""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from skydew.bundle import MANIFEST_FILE, Bundle
from skydew.errors import BundleError, SkydewError
from skydew.service.board import Board
from skydew.service.monitoring.metrics import RELOADS
from skydew.service.served.routing import ENDPOINTS, ROUTING_FILE, Routing

_log = logging.getLogger(__name__)
_State = list[tuple[object, ...]]


def _entries(folder: Path) -> list[Path]:
    with suppress(OSError):
        return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    return []


def _state(paths: list[Path]) -> _State:
    """Enough to tell that files have changed, even where a link to them was repointed."""
    found: _State = []
    for path in paths:
        with suppress(OSError):
            state = path.stat()
            found.append((path.name, state.st_ino, state.st_size, state.st_mtime_ns, state.st_ctime_ns))
    return found


class ModelFolder:
    """`load` gives a bundle to the front processes, and returns what to keep of it, or raises."""

    def __init__(self, folder: Path, board: Board, load: Callable[[str, Bundle], Bundle]) -> None:
        self._folder, self._board, self._load = folder, board, load
        self.bundles: dict[str, Bundle] = {}
        self.routing = Routing()
        self._seen: dict[str, _State] = {}
        self._gone: set[str] = set()
        self._starting = True
        self.refresh()
        self._starting = False
        if not self.bundles:
            raise BundleError(f"{folder} has no bundle in `detector` or `ranker`; export one into either")
        for task in (*ENDPOINTS, "routing"):
            for result in ("swapped", "refused"):
                RELOADS.declare(board, task, result)

    def _has_changed(self, name: str, paths: list[Path]) -> bool:
        before, self._seen[name] = self._seen.get(name, []), _state(paths)
        return before != self._seen[name]

    def _count(self, task: str, result: str) -> None:
        if not self._starting:
            RELOADS.add(self._board, task, result)

    def _refuse(self, name: str, task: str, error: Exception) -> None:
        """It is tried again when its files next change."""
        if self._starting and name in (*ENDPOINTS, ROUTING_FILE):
            raise error
        self._count(task, "refused")
        message, fields = "routing refused" if name == ROUTING_FILE else "bundle refused", {"model": name, "task": task}
        _log.error(
            message, extra={"fields": fields | {"reason": str(error)}}, exc_info=not isinstance(error, SkydewError)
        )

    def _refresh_bundle(self, name: str) -> bool:
        path, old = self._folder / name, self.bundles.get(name)
        if not self._has_changed(name, _entries(path)) or not (name in ENDPOINTS or (path / MANIFEST_FILE).exists()):
            return False
        task = old.manifest.task if old else next((task for task in ENDPOINTS if task == name), None)
        try:
            bundle = Bundle.of_task(task, path) if task else Bundle.read(path)
            if old and old.manifest == bundle.manifest:
                return False
            bundle = self._load(name, bundle)
        except Exception as error:  # Whatever a bundle does, the old one must keep serving.
            self._refuse(name, task or "unknown", error)
            return False
        self.bundles[name] = bundle
        self._count(bundle.manifest.task, "swapped")
        return True

    def _refresh_routing(self, models_changed: bool) -> bool:
        """One that was refused may have been waiting for its model."""
        if not self._has_changed(ROUTING_FILE, [self._folder / ROUTING_FILE]) and not models_changed:
            return False
        try:
            routing = Routing.read(self._folder / ROUTING_FILE)
            routing.check({name: bundle.manifest.task for name, bundle in self.bundles.items()})
        except SkydewError as error:
            self._refuse(ROUTING_FILE, "routing", error)
            return False
        if changed := routing != self.routing:
            self.routing = routing
            self._count("routing", "swapped")
            _log.info("routing loaded", extra={"fields": routing.model_dump(exclude_none=True)})
        return changed

    def refresh(self) -> bool:
        """Whether anything is to be swapped. A default model, or one that routing names, outlives its folder."""
        present = {path.name for path in _entries(self._folder) if path.is_dir()}
        loaded = [name for name in sorted(present | self.bundles.keys()) if self._refresh_bundle(name)]
        routed = self._refresh_routing(bool(loaded))
        needed = {name for task in ENDPOINTS for name in (task, *self.routing.names(task))}
        gone = self.bundles.keys() - present
        for name in (gone & needed) - self._gone:
            _log.warning("model's folder is gone; it is kept until a restart", extra={"fields": {"model": name}})
        self._gone, removed = gone, gone - needed
        for name in removed:
            del self.bundles[name], self._seen[name]
            _log.info("model unloaded", extra={"fields": {"model": name}})
        return bool(loaded or routed or removed)
