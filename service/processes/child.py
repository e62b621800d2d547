"""What every child of the supervisor does: load models, show that it is alive, and serve in its role."""

import asyncio
import logging
import os
import pickle
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import Protocol

import uvloop

from skydew.allocator import release_free_memory, reuse_blocks_up_to, share_one_heap, shorten_collections
from skydew.errors import SkydewError
from skydew.service.gauges import Gauges
from skydew.service.monitoring.logs import JsonLog, start_logging
from skydew.service.pipeline import Pipeline
from skydew.service.processes.channel import Channel, answer_calls
from skydew.service.processes.messages import HUNG_STATUS, Drain, ListKinds, Load, ModelInfo, Serve, Setup
from skydew.service.scheduling.priority import Priority, lower_priority
from skydew.service.served.catalogue import Catalogue
from skydew.service.served.kinds import KINDS, load_model
from skydew.service.served.model import ServedModel

_log = logging.getLogger(__name__)
_HEARTBEAT_SECONDS = 0.5
# What requests under way still get, once the supervisor has been killed or a thread has hung.
_LAST_SECONDS = 2


class RoleServer(Protocol):
    """What differs between the roles. The module that has a role's name makes one, with `create`."""

    async def start(self) -> None:
        """Begin to take requests."""

    def drain(self) -> None:
        """Stop being ready, but go on answering."""

    async def stop(self, seconds: float) -> None:
        """Take no more requests, and give those under way this long."""


class Child:
    """A front, the bulk process or the job process, from the inside."""

    def __init__(self, setup: Setup, log: JsonLog) -> None:
        self._setup = setup
        self._gauges = Gauges(setup.gauges, setup.slot)
        self._pipeline = Pipeline(setup.settings, self._gauges)
        role = import_module(f"skydew.service.processes.{setup.role}")
        self._server: RoleServer = role.create(setup, self._gauges, self._pipeline, log)
        self._loader = ThreadPoolExecutor(1, "models")
        self._loaded: dict[str, ServedModel] = {}
        self._is_serving = False
        self._drained = asyncio.Event()

    async def run(self) -> int:
        """Obey the supervisor, until it says to stop or is gone, or a thread hangs. Return the exit status."""
        self._beat()
        supervised = asyncio.create_task(answer_calls(socket.socket(fileno=self._setup.inbox), self._obey))
        drained = asyncio.create_task(self._drained.wait())
        hung = asyncio.create_task(self._wait_for_a_hung_thread())
        await asyncio.wait((supervised, drained, hung), return_when=asyncio.FIRST_COMPLETED)
        if self._is_serving:
            await self._server.stop(self._setup.settings.shutdown_seconds if drained.done() else _LAST_SECONDS)
        return HUNG_STATUS if hung.done() else 0

    async def _wait_for_a_hung_thread(self) -> None:
        watchdog = self._pipeline.watchdog
        while not (stacks := watchdog.hung_stacks()):
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            watchdog.advance(_HEARTBEAT_SECONDS)
            self._gauges.own.has_stalled = watchdog.has_stalled
        _log.error("a worker thread hung", extra={"fields": {"role": self._setup.role, "traceback": stacks[0]}})

    def _beat(self) -> None:
        self._gauges.own.heartbeat += 1
        asyncio.get_running_loop().call_later(_HEARTBEAT_SECONDS, self._beat)

    async def _obey(self, message: ListKinds | Load | Serve | Drain, _channel: Channel) -> object:
        loop = asyncio.get_running_loop()
        match message:
            case ListKinds():
                return {kind: model.endpoint for kind, model in KINDS.items()}
            case Load():
                return await self._load(message)
            case Serve():
                await self._serve(message)
            case Drain(seconds):
                self._server.drain()
                loop.call_later(seconds, self._drained.set)
        return None

    async def _load(self, message: Load) -> ModelInfo | str:
        try:
            loading = self._loader.submit(load_model, message.name, message.bundle, self._setup.settings)
            model = await asyncio.wrap_future(loading)
            await self._pipeline.open_second_core(model)
        except SkydewError as error:
            return str(error)
        except Exception as error:  # Whatever a bundle does, the old one must keep serving.
            _log.exception("a bundle failed to load")
            return repr(error)
        handles_jobs = self._setup.settings.jobs and self._setup.role != "front"
        if not handles_jobs:
            model.drop_graph_files()
        self._loaded[message.key] = model
        return ModelInfo(model.label, model.endpoint, model.describe(), dict(model.watched))

    async def _serve(self, message: Serve) -> None:
        self._loaded = {key: self._loaded[key] for key in message.keys}
        routing = message.routing.salted({model.name: model.manifest.version for model in self._loaded.values()})
        models = {model.name: model.deployed(routing, message.place_groups) for model in self._loaded.values()}
        self._pipeline.catalogue = Catalogue(models, routing)
        self._loader.submit(release_free_memory)
        if not self._is_serving:
            shorten_collections()
            # Later bundles load beside requests, and must give way to them.
            self._loader.submit(lower_priority, Priority.PATIENT)
            await self._server.start()
            self._is_serving = True


async def _run(setup: Setup, log: JsonLog) -> int:
    return await Child(setup, log).run()


def main() -> None:
    """Run a child, whose `Setup` comes on standard input."""
    # A signal to every process of the service must not cut its draining short.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGTTOU):
        signal.signal(number, signal.SIG_IGN)
    setup: Setup = pickle.load(sys.stdin.buffer)
    share_one_heap()
    reuse_blocks_up_to(8 << 20)
    # The longest that a thread waits for the interpreter; by default, 5 ms.
    sys.setswitchinterval(0.0003)
    log = start_logging(setup.log)
    try:
        status = uvloop.new_event_loop().run_until_complete(_run(setup, log))
    except Exception:
        _log.exception("process failed", extra={"fields": {"role": setup.role}})
        status = 1
    log.close()
    # A normal exit would wait for workers whose clients have gone.
    os._exit(status)
