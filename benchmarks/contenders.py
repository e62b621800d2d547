"""The servers and the commands for scenes that are compared, and the graphs that they run."""

import subprocess
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from benchmarks.harness import SKYDEW
from benchmarks.peers import PeerGraph, PeerSettings, peer_command
from skydew.bundle import Size, default_folder
from skydew.cores import usable_cores
from skydew.detection.detector import REFERENCE_SIDE, Detector

_YOLO_THRESHOLD = 0.25
# By name: the threads for each tile, and the rankings' niceness.
_TUNINGS = {
    "a core for each tile": (1, 0),
    "rankings at low priority": (1, 10),
    "all cores for each tile": (usable_cores(), 0),
}


class Tuning(NamedTuple):
    """One way to start a server."""

    name: str
    command: list[str]
    variables: dict[str, str]


def student_graph(size: Size) -> PeerGraph:
    detector = Detector.load()
    student = detector.student(size)
    path = default_folder() / "detector" / detector.manifest.students[size].graphs["int8"]
    side = round(REFERENCE_SIDE * student.scanner.preprocessing.input_scale)
    return PeerGraph("skydew", str(path), side, student.score_threshold)


class Contenders:
    """Makes each contender's command. A YOLO is exported into `scratch` when it is first needed."""

    def __init__(self, peers_python: Path, tiles: Path, scratch: Path) -> None:
        self._python = peers_python
        self._tiles = tiles
        self._scratch = scratch

    def yolo_graph(self, side: int) -> PeerGraph:
        """Give an untrained YOLO26n-OBB that finds as many objects in each tile as `standard` does on average."""
        folder = self._scratch / f"yolo-{side}"
        if not folder.exists():
            folder.mkdir()
            detector, images = Detector.load(), sorted(self._tiles.iterdir())
            objects = mean(len(detector.detect(image, size="standard", scale=1).detections) for image in images)
            command = peer_command(self._python, "untrained_yolo", side, max(1, round(objects)), *images[:4])
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        return PeerGraph("yolo", str(folder / "yolo26n-obb.onnx"), side, _YOLO_THRESHOLD)

    def skydew(self, size: str) -> list[Tuning]:
        """Give Skydew's defaults as many tries as a peer has tunings, since the best of several runs is luckier."""
        return [Tuning("defaults", [*SKYDEW, "serve"], {"SKYDEW_SIZE": size})] * len(_TUNINGS)

    def peer(self, server: str, graph: PeerGraph) -> list[Tuning]:
        command, tunings = peer_command(self._python, f"{server}_server"), []
        for name, (threads, niceness) in _TUNINGS.items():
            variables = PeerSettings(graph, usable_cores(), threads, niceness).as_variables()
            # A killed server leaves its sockets behind.
            tunings.append(Tuning(name, command, variables | {"TMPDIR": str(self._scratch)}))
        return tunings

    def sahi(self, side: int, scene: Path, output: Path) -> list[str]:
        graph = self.yolo_graph(side)
        return peer_command(self._python, "sahi_scene", scene, output, graph.path, graph.side, graph.threshold)
