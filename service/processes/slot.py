"""Keeping one child running: starting it, giving it the models, noticing its end, and starting the next."""

import asyncio
import logging
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from skydew.bundle import Bundle, checksum
from skydew.errors import BundleError
from skydew.service.gauges import ProcessGauges
from skydew.service.monitoring.logs import STANDARD_ERROR, log_lines
from skydew.service.monitoring.monitor import Monitor
from skydew.service.processes.channel import call, create_inbox
from skydew.service.processes.messages import HUNG_STATUS, Drain, ListKinds, Load, ModelInfo, Serve, Setup
from skydew.service.scheduling.priority import NICENESS, Priority
from skydew.service.served.routing import Routing
from skydew.service.settings import variable

ATTEMPTS = 3
"""A start, a bundle or a job is given up once this many children in a row were lost over it."""

_log = logging.getLogger(__name__)
_CHILD_PROGRAM = "from skydew.service.processes.entry import main; main()"
_POLL_SECONDS = 0.05
# Without a heartbeat for this long, a child has hung. A long call into a library can hold the interpreter, and at a
# low priority that call also waits for every busier one.
_HUNG_SECONDS = {"front": 10, "bulk": 60, "job": 600}
_LONGEST_START_SECONDS = 120
_LONGEST_LOAD_SECONDS = 120
_FIRST_BACK_OFF_SECONDS = 0.5
_LONGEST_BACK_OFF_SECONDS = 30


class Deployment(NamedTuple):
    """What the children should serve."""

    bundles: dict[str, Bundle]
    routing: Routing
    place_groups: dict[str, list[str]]


class ChildProcess:
    """A child, as the supervisor sees it. Its calls raise OSError if it ends first."""

    def __init__(self, setup: Setup, gauges: ProcessGauges) -> None:
        self._role = setup.role
        self._gauges = gauges
        self._loaded: dict[str, ModelInfo] = {}
        self._changing_models = asyncio.Lock()
        inbox, self._address = create_inbox()
        with inbox, open(os.dup(STANDARD_ERROR), "wb") as log:  # noqa: PTH123
            setup = setup._replace(inbox=inbox.fileno(), log=log.fileno())
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _CHILD_PROGRAM, setup.role],
                stdin=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=_environment(),
                pass_fds=(
                    setup.gauges,
                    setup.listener,
                    setup.supervisor,
                    setup.bulk,
                    setup.inbox,
                    setup.log,
                    *setup.locks,
                ),
                # In a group of its own, a terminal's Ctrl-C reaches only the supervisor.
                process_group=0,
            )
        self.pid = self._process.pid
        if setup.role == "job":
            # It starts beside requests, so even its imports must give way to them.
            os.setpriority(os.PRIO_PROCESS, self.pid, os.nice(0) + NICENESS[Priority.BULK])
        self._logging = asyncio.create_task(self._log_what_it_prints())
        assert self._process.stdin is not None
        with suppress(BrokenPipeError), self._process.stdin as pipe:  # `wait_for_end` will say why.
            pickle.dump(setup, pipe)

    async def _log_what_it_prints(self) -> None:
        printed = asyncio.StreamReader()
        protocol = asyncio.StreamReaderProtocol(printed)
        await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, self._process.stderr)
        await log_lines(printed, self._role)

    async def list_kinds(self) -> dict[str, str]:
        return await call(self._address, ListKinds())

    async def load(self, name: str, bundle: Bundle) -> ModelInfo:
        """Have it load a bundle, unless it has done so. Raise BundleError if it cannot."""
        async with self._changing_models:
            return await self._load(name, bundle)

    async def serve(self, deployment: Deployment) -> list[ModelInfo]:
        """Have it load what it lacks, and swap to these models."""
        async with self._changing_models:
            models = {_key(*each): await self._load(*each) for each in deployment.bundles.items()}
            await call(self._address, Serve(list(models), deployment.routing, deployment.place_groups))
            self._loaded = models
            return list(models.values())

    async def drain(self, seconds: float) -> None:
        with suppress(OSError):
            await call(self._address, Drain(seconds))

    async def _load(self, name: str, bundle: Bundle) -> ModelInfo:
        key = _key(name, bundle)
        if key not in self._loaded:
            try:
                async with asyncio.timeout(_LONGEST_LOAD_SECONDS):
                    reply = await call(self._address, Load(name, bundle, key))
            except TimeoutError as error:
                # Its one thread for loading is stuck, so it could never load another.
                self.kill()
                raise BundleError(f"{name} did not load within {_LONGEST_LOAD_SECONDS} s") from error
            if isinstance(reply, str):
                raise BundleError(reply)
            self._loaded[key] = reply
        return self._loaded[key]

    async def wait_for_end(self) -> str | None:
        """Wait until it has ended, stopped or hung, and say which. None is a clean exit."""
        last_beat = 0
        # Polls are counted, and not seconds, because the whole machine may have been paused.
        silent_polls = 0
        while self._process.returncode is None:
            pid, status = os.waitpid(self.pid, os.WNOHANG | os.WUNTRACED)
            if pid and os.WIFSTOPPED(status):
                return "stopped"
            if pid:
                self._process.returncode = os.waitstatus_to_exitcode(status)
                break
            silent_polls = silent_polls + 1 if self._gauges.heartbeat == last_beat else 0
            last_beat = self._gauges.heartbeat
            if silent_polls * _POLL_SECONDS > (_HUNG_SECONDS[self._role] if last_beat else _LONGEST_START_SECONDS):
                return "hung"
            await asyncio.sleep(_POLL_SECONDS)
        if self._process.returncode == HUNG_STATUS:
            return "hung in a worker thread"
        return f"ended with status {self._process.returncode}" if self._process.returncode else None

    def kill(self) -> None:
        """Kill it. `wait_for_end` then says so."""
        if self._process.returncode is None:
            os.kill(self.pid, signal.SIGKILL)

    async def close(self) -> None:
        """Kill it, and wait until it is gone. On a full machine, one of a low priority takes a while to go."""
        self.kill()
        self._address.close()
        await asyncio.to_thread(self._process.wait)
        self._gauges.clear()


class Slot:
    """A place for one child. `keep_filled` replaces a lost one at once, and backs off while starts fail."""

    def __init__(self, setup: Setup, gauges: ProcessGauges, monitor: Monitor) -> None:
        self._setup = setup
        self._gauges = gauges
        self._monitor = monitor
        self._deployment: Deployment | None = None
        self._deployment_changed = asyncio.Event()
        self._is_draining = False
        self.role = setup.role
        self.child: ChildProcess | None = None
        self.endpoints: dict[str, str] = {}
        """By kind of model. It is empty until the child has started."""
        self.is_serving = False
        self.failures = 0
        """Children in a row that were lost before they served."""
        self.last_loss = ""

    def deploy(self, deployment: Deployment) -> None:
        """Have this child serve these models, and any that replaces it."""
        self._deployment = deployment
        self._deployment_changed.set()

    async def drain(self, seconds: float) -> None:
        """Have the child finish its work and exit, and start no other."""
        self._is_draining = True
        if self.child:
            await self.child.drain(seconds)

    def replace_child(self) -> None:
        """Kill a child that serves, so that the next one starts."""
        if self.child and self.is_serving:
            self.child.kill()

    async def keep_filled(self, while_waiting: Callable[[], None] = lambda: None) -> None:
        """Run one child after another, until one has drained. `while_waiting` is called now and then in a back-off."""
        while not self._is_draining:
            fields: dict[str, object] = {"role": self.role}
            try:
                self.child = ChildProcess(self._setup, self._gauges)
                fields["pid"] = self.child.pid
                reason = await self._run(self.child)
            except Exception as error:  # Whatever it was, the next child may fare better.
                reason = f"{'failed' if self.child else 'could not be started'}: {error}"
            finally:
                had_served = self.is_serving
                await self._empty()
            if self._is_draining and reason is None:
                return
            self.failures += 0 if had_served else 1
            self.last_loss = reason or "ended with status 0"
            self._monitor.count_restart(self.role)
            _log.error("process lost", extra={"fields": fields | {"reason": self.last_loss}})
            await self._back_off(while_waiting)

    async def _run(self, child: ChildProcess) -> str | None:
        """Look after a child for as long as it is well, and say how it ended."""
        ending = asyncio.create_task(child.wait_for_end())
        following = asyncio.create_task(self._follow_deployments(child))
        try:
            await asyncio.wait((ending, following), return_when=asyncio.FIRST_COMPLETED)
            if following.done():
                try:
                    following.result()
                except BundleError as error:
                    return f"cannot load a model: {error}"
                except ConnectionError:
                    # It is most likely ending, and its status says more.
                    await asyncio.wait([ending], timeout=1)
            return ending.result() if ending.done() else "did not answer the supervisor"
        finally:
            ending.cancel()
            following.cancel()

    async def _follow_deployments(self, child: ChildProcess) -> None:
        self.endpoints = await child.list_kinds()
        while True:
            self._deployment_changed.clear()
            if self._deployment:
                models = await child.serve(self._deployment)
                if self.role != "job":  # That has only its job's model.
                    self._monitor.note_models(models)
                self.is_serving = True
                self.failures = 0
            await self._deployment_changed.wait()

    async def _empty(self) -> None:
        child, self.child = self.child, None
        self.endpoints = {}
        self.is_serving = False
        if child:
            await child.close()

    async def _back_off(self, while_waiting: Callable[[], None]) -> None:
        if not self.failures:
            return
        seconds = min(_FIRST_BACK_OFF_SECONDS * 2 ** min(self.failures - 1, 16), _LONGEST_BACK_OFF_SECONDS)
        for _ in range(round(seconds / _POLL_SECONDS)):
            while_waiting()
            await asyncio.sleep(_POLL_SECONDS)


def _environment() -> dict[str, str]:
    """Make a child's variables. GDAL takes its options from them, so the secrets are left out."""
    secrets = {variable("api_key"), variable("journal_secret")}
    kept = {name: value for name, value in os.environ.items() if name.upper() not in secrets}
    return kept | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}


def _key(name: str, bundle: Bundle) -> str:
    return f"{name} {checksum(bundle.manifest.model_dump_json().encode())}"
