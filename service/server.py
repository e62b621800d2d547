"""Starting and stopping the service."""

import logging
import signal
import socket
import sys
import threading
import time
from types import FrameType

import uvicorn

from skydew.allocator import reuse_blocks_up_to, shorten_collections
from skydew.service.gateway import Gateway
from skydew.service.inference import Inference
from skydew.service.logs import JsonLog
from skydew.service.metrics import Metrics
from skydew.service.pages import create_pages
from skydew.service.policy import Policy
from skydew.service.registry import ENDPOINTS, Registry
from skydew.service.scheduler import Scheduler
from skydew.service.settings import Settings, unknown_variables

_log = logging.getLogger(__name__)
# Longer than the 60 s of common proxies, so that it is they who close idle connections.
_KEEP_ALIVE_SECONDS = 75
_UNLOADED_COST = 0.005


class _DrainingServer(uvicorn.Server):
    """After SIGTERM it is not ready but still answers for a while, then finishes what it admitted."""

    def __init__(self, gateway: Gateway, drain_seconds: float) -> None:
        config = uvicorn.Config(
            gateway,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        )
        super().__init__(config)
        self._gateway, self._drain_seconds = gateway, drain_seconds
        self._closes_at = float("inf")

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if sig == signal.SIGINT:
            self.force_exit, self.should_exit = self.should_exit, True
        self._gateway.draining = True
        self._closes_at = min(self._closes_at, time.monotonic() + self._drain_seconds)

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or time.monotonic() >= self._closes_at


def _tune_process() -> None:
    shorten_collections()
    # The longest that a thread waits for the interpreter; by default, 5 ms.
    sys.setswitchinterval(0.001)


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    listener = socket.create_server((settings.host, settings.port), family=family)
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    fields = {"url": f"http://{host}:{listener.getsockname()[1]}", "workers": settings.workers}
    _log.info("listening", extra={"fields": fields})
    return listener


def serve(settings: Settings) -> None:
    """The port opens only once the models are warm."""
    log = JsonLog()
    logging.basicConfig(handlers=[log], force=True)
    logging.captureWarnings(True)
    logging.getLogger("skydew").setLevel(logging.INFO)
    for name in unknown_variables():
        _log.warning("%s is not a setting, and is ignored", name)
    reuse_blocks_up_to(8 << 20)
    stop = threading.Event()
    try:
        registry = Registry(settings)
        costs = dict.fromkeys(ENDPOINTS.values(), _UNLOADED_COST)
        costs |= {ENDPOINTS[task]: loaded.seconds for task, loaded in registry.loaded.items()}
        scheduler = Scheduler(Policy(settings.workers, settings.max_queued_requests, costs), settings.workers)
        inference, metrics = Inference(settings, registry, scheduler), Metrics(registry, settings.slo_window_seconds)
        metrics.gauge("skydew_queued_requests", "Admitted and not yet started.", lambda: scheduler.policy.queued)
        metrics.gauge("skydew_queued_bytes", "Request bodies in memory.", lambda: inference.uploads.held)
        gateway = Gateway(settings, inference, metrics, log, create_pages(registry, metrics))
        if settings.models and settings.reload_seconds:
            threading.Thread(target=registry.watch, args=(stop,), name="reload", daemon=True).start()
        _tune_process()
        _DrainingServer(gateway, settings.drain_seconds).run([_listen(settings)])
        scheduler.close()
        _log.info("stopped")
    finally:
        stop.set()
        log.close()
