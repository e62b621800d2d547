"""Skydew in turn with plain FastAPI, LitServe and mosec, which `make peers` installs apart."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import simplejpeg
import typer

from skydew.bundle import Bundle, default_folder
from skydew.detection.detector import REFERENCE_SIDE, Detector
from skydew.detection.imagery.pixels import resample
from skydew.loadtest import payloads, runner
from skydew.loadtest.benchmarks.harness import SKYDEW, serving, side_by_side
from skydew.loadtest.scenarios import Plan
from skydew.runtime import session_options

PEERS = Path(__file__).with_name("peers")
_SERVERS = {"FastAPI": "fastapi_server.py", "LitServe": "litserve_server.py", "mosec": "mosec_server.py"}
_LIGHT_RATE, _FIRST_RATE, _OVERLOAD_RATE = 20, 60, 600


def default_graph() -> Path:
    return default_folder() / "detector" / Bundle.of_task("detector", None).manifest.graphs["int8"]


def _compare_graphs(yolo: Path, tile: bytes) -> None:
    detector, pixels = Detector.load(), simplejpeg.decode_jpeg(tile)
    side = round(REFERENCE_SIDE * detector.student().scanner.preprocessing.input_scale)
    scaled, floats = resample(pixels, side, side), (pixels.transpose(2, 0, 1)[None] / 255).astype(np.float32)
    session = onnxruntime.InferenceSession(yolo, session_options(), ["CPUExecutionProvider"])
    times = side_by_side(
        200,
        own=lambda _: detector.student().scanner.network(scaled),
        yolo=lambda _: session.run(None, {"images": floats}),
    )
    own, other = times["own"].percentile(50), times["yolo"].percentile(50)
    ratio = times["yolo"].over(times["own"])
    print(f"Graphs on one core: Skydew {own:.1f} ms, YOLO11n {other:.1f} ms, {ratio:.1f}×\n")


def _measure(command: list[object], tiles: Path | None, seconds: float) -> str:
    with serving(command, payloads.tiles(tiles)[0]) as server:
        light = runner.run(server.url, Plan.of("steady", _LIGHT_RATE, 0, seconds), tiles).routes["detect"]
        held = None
        # Where even the middle request is late, no rate can hold.
        if light.percentile(50) < 30:
            plan = Plan.of("steady", _FIRST_RATE, 0, seconds)
            held = runner.best(runner.find_highest_rate(server.url, plan, tiles, lambda _: None))
        goodput = runner.run(server.url, Plan.of("steady", _OVERLOAD_RATE, 0, seconds / 2), tiles).goodput
    rate = f"{held.plan.tile_rate:.0f}" if held else "none"
    return f"{light.percentile(50):.1f} | {light.percentile(99):.1f} | {rate} | {goodput:.0f}"


def main(peers_python: Path = Path(".venv-peers/bin/python"), tiles: Path | None = None, seconds: float = 8) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        python = peers_python.absolute()
        subprocess.run([python, PEERS / "export_yolo.py"], cwd=scratch, check=True, capture_output=True)
        graphs = {"the same graph": default_graph(), "YOLO11n": Path(scratch, "yolo11n.onnx")}
        _compare_graphs(graphs["YOLO11n"], payloads.tiles(tiles)[0])
        print(f"| Server | p50 ms | p99 ms | Highest rate | Goodput at {_OVERLOAD_RATE}/s |\n|---|---|---|---|---|")
        print(f"| Skydew | {_measure([*SKYDEW, 'serve'], tiles, seconds)} |", flush=True)
        for model, graph in graphs.items():
            for name, script in _SERVERS.items():
                print(f"| {name}, {model} | {_measure([python, PEERS / script, graph], tiles, seconds)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
