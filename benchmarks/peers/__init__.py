"""What Skydew is compared with. These modules run in an environment of their own, which `make peers` installs."""

import os
from pathlib import Path
from typing import Literal, Self

import msgspec

PEERS_PYTHON = Path(".venv-peers/bin/python")

_VARIABLES = {
    # The peers rank with this checkout's library.
    "PYTHONPATH": Path(__file__).parents[2],
    # NumPy's own threads would compete with the workers.
    "OMP_NUM_THREADS": 1,
    "OPENCV_LOG_LEVEL": "ERROR",
    "ORT_DISABLE_TELEMETRY": 1,
    "YOLO_AUTOINSTALL": "false",
    "YOLO_OFFLINE": "true",
    "YOLO_VERBOSE": "false",
}
_SETTINGS_VARIABLE = "PEER_SETTINGS"


def peer_command(python: Path, module: str, *arguments: object) -> list[str]:
    """Make the command that runs one of these modules."""
    variables = [f"{name}={value}" for name, value in _VARIABLES.items()]
    return ["env", *variables, str(python.absolute()), "-m", f"{__name__}.{module}", *map(str, arguments)]


class PeerGraph(msgspec.Struct, frozen=True):
    """A detector's graph, with what a peer needs to run it."""

    kind: Literal["skydew", "yolo"]
    path: str
    side: int
    """A tile is resized to this many pixels."""
    threshold: float


class PeerSettings(msgspec.Struct, frozen=True):
    """How a peer is to serve. They travel in a variable, which every worker process inherits."""

    graph: PeerGraph
    cores: int
    threads: int
    """For each tile."""
    ranking_niceness: int

    @property
    def tile_workers(self) -> int:
        return self.cores // self.threads

    def as_variables(self) -> dict[str, str]:
        return {_SETTINGS_VARIABLE: msgspec.json.encode(self).decode()}

    @classmethod
    def inherited(cls) -> Self:
        return msgspec.json.decode(os.environ[_SETTINGS_VARIABLE], type=cls)
