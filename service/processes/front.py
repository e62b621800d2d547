"""A front process: it takes connections, and answers all but large work on its share of the cores."""

import asyncio
import logging
import socket
import threading
from contextlib import suppress
from time import perf_counter
from typing import Any

import uvloop

from skydew.allocator import release_free_memory, shorten_collections
from skydew.errors import SkydewError
from skydew.service.board import SUPERVISOR, Gauge
from skydew.service.http.gateway import Gateway
from skydew.service.http.inference import Inference
from skydew.service.http.pages import create_pages
from skydew.service.http.server import Server
from skydew.service.monitoring.recorder import Recorder
from skydew.service.processes.bulk_client import BulkClient
from skydew.service.processes.child import HEARTBEAT_SECONDS, Context, Load, Serve
from skydew.service.scheduling.priority import PATIENT_WORK, lower_priority
from skydew.service.served.catalogue import Catalogue
from skydew.service.served.kinds import load_model
from skydew.service.served.model import ServedModel

_log = logging.getLogger(__name__)
# What requests under way still get, once the supervisor has been killed.
_ORPHAN_SECONDS = 2


class _Front:
    def __init__(self, context: Context) -> None:
        self._context, self._board, self._settings = context, context.board, context.setup.settings
        bulk = BulkClient(socket.socket(fileno=context.setup.door), self._board)
        self._inference = Inference(self._settings, self._board, bulk)
        self._recorder = Recorder(self._settings, self._board, context.log)
        pages = create_pages(lambda: self._inference.catalogue, self._board, self._recorder.objective)
        self._gateway = Gateway(self._settings, self._board, self._inference, self._recorder, pages)
        self._loaded: dict[str, ServedModel] = {}
        self._ready = threading.Event()

    def _obey(self, message: Load | Serve) -> dict[str, Any] | str | None:
        if isinstance(message, Serve):
            self._loaded = {name: self._loaded[name] for name in message.names}
            self._inference.catalogue = Catalogue(dict(self._loaded), message.routing)
            release_free_memory()
            if not self._ready.is_set():
                shorten_collections()
                lower_priority(PATIENT_WORK)
                self._ready.set()
            return None
        try:
            self._loaded[message.name] = load_model(message.name, message.bundle, self._settings)
        except Exception as error:  # Whatever a bundle does, the old one must keep serving.
            if not isinstance(error, SkydewError):
                _log.exception("a bundle failed to load")
            return str(error)
        return self._loaded[message.name].describe()

    def follow_supervisor(self) -> None:
        """Until it ends."""
        with suppress(EOFError, OSError):
            while True:
                self._context.channel.send(self._obey(self._context.channel.recv()))

    async def serve(self, supervised: threading.Thread) -> None:
        while not self._ready.wait(0.01):
            if not supervised.is_alive():
                return
        listener, settings = socket.socket(fileno=self._context.setup.listener), self._settings
        server = Server(self._gateway, listener, self._board, settings.upload_timeout_seconds)
        while supervised.is_alive() and not 0 < self._board.gauges(SUPERVISOR)[Gauge.CLOSES_AT] <= perf_counter():
            self._board.own[Gauge.HEARTBEAT] = perf_counter()
            if self._recorder.journal:
                self._recorder.journal.report()
            await asyncio.sleep(HEARTBEAT_SECONDS)
        self._board.own[Gauge.HEARTBEAT] = 0
        await server.close(settings.shutdown_seconds if supervised.is_alive() else _ORPHAN_SECONDS)
        if self._recorder.journal:
            self._recorder.journal.close()
        if self._recorder.tracer:
            self._recorder.tracer.close()


def main() -> None:
    context = Context.enter()
    front = _Front(context)
    supervised = threading.Thread(target=front.follow_supervisor, name="models", daemon=True)
    supervised.start()
    uvloop.new_event_loop().run_until_complete(front.serve(supervised))
    context.leave()
