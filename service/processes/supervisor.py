"""The supervisor: it owns the port and the models, and keeps its children running. No request passes through it."""

import logging
import os
import resource
import select
import signal
import socket
import threading
import time
from contextlib import suppress
from time import perf_counter
from types import FrameType
from typing import Any

from skydew.allocator import release_free_memory
from skydew.bundle import BUDGET_MS, Bundle, default_folder
from skydew.errors import BundleError
from skydew.service.board import BULK, FIRST_FRONT, SUPERVISOR, Board, Gauge, create_board
from skydew.service.monitoring.logs import start_logging
from skydew.service.monitoring.metrics import RESTARTS
from skydew.service.processes.child import Child, Load, Serve, Setup
from skydew.service.processes.model_folder import ModelFolder
from skydew.service.processes.watchdog import ROUND_SECONDS, Watchdog
from skydew.service.settings import Settings, unknown_variables

_log = logging.getLogger(__name__)
_BACKLOG = 4096
# For a front process to write its last lines and traces.
_LAST_WORDS_SECONDS = 2


def _bind(settings: Settings) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in settings.host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((settings.host, settings.port))
    except OSError as error:
        raise OSError(error.errno, error.strerror, f"{settings.host}:{settings.port}") from error
    return listener


def _ask(fronts: list[Child], message: Load | Serve) -> list[Any]:
    """The answers of those that are still there."""
    answers = []
    for front in fronts:
        with suppress(OSError):
            front.send(message)
    for front in fronts:
        with suppress(OSError, EOFError):
            answers.append(front.receive())
    return answers


class _Supervisor:
    """The main thread watches. One other talks to the children, and so may have to wait for one that is stuck."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._rows = settings, range(FIRST_FRONT, FIRST_FRONT + len(settings.shares))
        self._memory, self._listener = create_board(self._rows.stop), _bind(settings)
        self._board = Board(self._memory, SUPERVISOR)
        self._board.own[Gauge.PID] = os.getpid()
        self._outside, self._inside = socket.socketpair()
        self._outside.setblocking(False)
        self.watchdog = Watchdog(self._board)
        self._ends_at = float("inf")

    def _start_fronts(self, rows: list[int]) -> list[Child]:
        descriptors = self._memory, self._outside.fileno(), self._listener.fileno()
        return [self.watchdog.add(Child("front", Setup(self._settings, row, *descriptors))) for row in rows]

    def _fronts(self) -> list[Child]:
        return [child for row, child in self.watchdog.children().items() if row != BULK]

    def _load(self, name: str, bundle: Bundle) -> Bundle:
        """One front tries it first, so that a bundle that crashes takes only that one."""
        fronts = self._fronts()
        [described] = _ask(fronts[:1], Load(name, bundle)) or ["the process that was loading it ended"]
        for answer in [described, *([] if isinstance(described, str) else _ask(fronts[1:], Load(name, bundle)))]:
            if isinstance(answer, str):
                raise BundleError(answer)
        _log.info("model loaded", extra={"fields": {"model": name} | described})
        if (fastest := min(described["warm_up_ms_by_size"].values())) > BUDGET_MS:
            _log.warning("the %s takes %.0f ms on this machine, over the budget of %g ms", name, fastest, BUDGET_MS)
        return bundle.running_in(described["precision"])

    def _publish(self, fronts: list[Child]) -> None:
        _ask(fronts, Serve(list(self._folder.bundles), self._folder.routing))
        release_free_memory()

    def start(self) -> None:
        """The port opens only once the models are warm."""
        settings = self._settings
        fronts = self._start_fronts(list(self._rows))
        self._folder = ModelFolder(settings.models or default_folder(), self._board, self._load)
        for role in ("front", "bulk"):
            RESTARTS.declare(self._board, role)
        self._listener.listen(_BACKLOG)
        self._publish(fronts)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._on_signal)
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        url = f"http://{host}:{self._listener.getsockname()[1]}"
        _log.info("listening", extra={"fields": {"url": url, "workers": settings.workers, "fronts": len(fronts)}})
        threading.Thread(target=self._manage, name="manager", daemon=True).start()

    def _manage(self) -> None:
        settings, refreshed = self._settings, perf_counter()
        while not self._board.own[Gauge.CLOSES_AT]:
            while self.watchdog.losses:
                RESTARTS.add(self._board, self.watchdog.losses.pop())
            try:
                if missing := sorted(self._rows - self.watchdog.children().keys()):
                    fronts = self._start_fronts(missing)
                    for name, bundle in self._folder.bundles.items():
                        _ask(fronts, Load(name, bundle))
                    self._publish(fronts)
                elif settings.models and 0 < settings.reload_seconds <= perf_counter() - refreshed:
                    refreshed = perf_counter()
                    if self._folder.refresh():
                        self._publish(self._fronts())
            except OSError as error:
                _log.error("cannot start a process: %s", error)
                time.sleep(1)
            time.sleep(ROUND_SECONDS)
        self._listener.close()

    def _on_signal(self, number: int, _frame: FrameType | None) -> None:
        """After SIGTERM it is not ready but still answers for a while. A second Ctrl-C ends it at once."""
        now, closes_at = perf_counter(), self._board.own[Gauge.CLOSES_AT]
        if number == signal.SIGINT and 0 < closes_at <= now:
            self._ends_at = now
            return
        closes_at = min(closes_at or float("inf"), now + self._settings.drain_seconds * (number == signal.SIGTERM))
        self._board.own[Gauge.CLOSES_AT] = closes_at
        self._ends_at = closes_at + self._settings.shutdown_seconds + _LAST_WORDS_SECONDS

    def watch(self) -> None:
        while perf_counter() < self._ends_at and (self._fronts() or not self._board.own[Gauge.CLOSES_AT]):
            self.watchdog.make_round()
            door = [] if BULK in self.watchdog.children() else [self._inside]
            if select.select(door, [], [], ROUND_SECONDS)[0]:
                self.watchdog.add(Child("bulk", Setup(self._settings, BULK, self._memory, self._inside.fileno())))


def serve(settings: Settings) -> None:
    log = start_logging()
    for name in unknown_variables():
        _log.warning("%s is not a setting, and is ignored", name)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2)
    supervisor = _Supervisor(settings)
    try:
        supervisor.start()
        supervisor.watch()
        _log.info("stopped")
    finally:
        supervisor.watchdog.kill_all()
        log.close()
