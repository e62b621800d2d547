"""A process that the supervisor starts: its handle there, and its own first steps."""

import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from typing import Any, NamedTuple

from skydew.allocator import reuse_blocks_up_to, share_one_heap
from skydew.bundle import Bundle
from skydew.service.board import Board, Gauge
from skydew.service.monitoring.logs import JsonLog, start_logging
from skydew.service.served.routing import Routing
from skydew.service.settings import Settings

HEARTBEAT_SECONDS = 0.05


class Setup(NamedTuple):
    """The numbers are descriptors."""

    settings: Settings
    row: int
    board: int
    door: int
    """Where front processes hand connections to the bulk process."""
    listener: int | None = None


class Load(NamedTuple):
    """Answered with the model's description, or the reason why it does not load."""

    name: str
    bundle: Bundle


class Serve(NamedTuple):
    """Swap to these models, each as it was last loaded."""

    names: list[str]
    routing: Routing


class Child:
    def __init__(self, role: str, setup: Setup) -> None:
        self.role, self.row = role, setup.row
        self._channel, theirs = Pipe()
        command = [sys.executable, "-P", "-c", f"from skydew.service.processes.{role} import main; main()"]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
        shared = [each for each in (setup.board, setup.door, setup.listener) if each is not None]
        with theirs:
            # In a group of its own, a terminal's Ctrl-C reaches only the supervisor.
            self._process = subprocess.Popen(
                command, stdin=theirs.fileno(), env=environment, pass_fds=shared, process_group=0
            )
        self._channel.send(setup)
        self.pid = self._process.pid

    def send(self, message: Load | Serve) -> None:
        self._channel.send(message)

    def receive(self) -> Any:
        return self._channel.recv()

    def fate(self) -> str | None:
        """None while it runs."""
        pid, status = os.waitpid(self.pid, os.WNOHANG | os.WUNTRACED)
        if not pid or os.WIFSTOPPED(status):
            return "stopped" if pid else None
        self._process.returncode = os.waitstatus_to_exitcode(status)
        return f"ended with status {self._process.returncode}" if status else "finished"

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()


@dataclass(frozen=True)
class Context:
    """A child's view. Its channel closes when the supervisor ends."""

    setup: Setup
    channel: Connection
    board: Board
    log: JsonLog

    @classmethod
    def enter(cls) -> "Context":
        # A signal to every process of the service must not cut its draining short.
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGTTOU):
            signal.signal(number, signal.SIG_IGN)
        channel = Connection(sys.stdin.fileno())
        setup: Setup = channel.recv()
        share_one_heap()
        reuse_blocks_up_to(8 << 20)
        # The longest that a thread waits for the interpreter; by default, 5 ms.
        sys.setswitchinterval(0.0003)
        board = Board(setup.board, setup.row)
        board.own[Gauge.PID] = os.getpid()
        return cls(setup, channel, board, start_logging())

    def leave(self) -> None:
        """Without waiting for workers, whose clients have gone."""
        self.log.close()
        os._exit(0)
