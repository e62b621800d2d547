"""Imported bundles beside Ultralytics' own answers from the same exports. It needs `make peers`."""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import typer
from PIL import Image

from benchmarks.harness import SKYDEW
from benchmarks.peers import PEERS_PYTHON, peer_command
from skydew.detection.detector import Detector
from skydew.detection.results import Detection
from skydew.loadtest import payloads

# Each is cut from a tile, and then enlarged by a factor.
_SHAPES = ((512, 512, 1), (512, 300, 1), (333, 512, 1), (256, 200, 1), (512, 400, 2))


def _write_images(folder: Path, tiles: Path | None) -> list[Path]:
    paths = []
    for index, (tile, (width, height, factor)) in enumerate(zip(payloads.tiles(tiles), _SHAPES, strict=False)):
        (path := folder / f"{index}.png").write_bytes(tile)
        Image.open(path).crop((0, 0, width, height)).resize((width * factor, height * factor)).save(path)
        paths.append(path)
    return paths


def _pixels_apart(label: str, shape: Any, found: list[Detection]) -> float:
    """Measure the distance to the nearest of its class. A rectangle's corners may come in any order."""

    def apart(own: Detection) -> float:
        if own.rectangle is None:
            return float(np.abs(np.subtract(own.box, shape)).max())
        return float(np.abs(np.array(own.rectangle.corners)[:, None] - shape).max(axis=2).min(axis=0).max())

    return min((apart(own) for own in found if own.label == label), default=np.inf)


def main(peers_python: Path = PEERS_PYTHON, tiles: Path | None = None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        images = _write_images(folder := Path(scratch), tiles)
        subprocess.run(peer_command(peers_python, "yolo_answers", *images), cwd=folder, check=True)
        for export, answers in json.loads((folder / "answers.json").read_text(encoding="utf-8")).items():
            subprocess.run([*SKYDEW, "import", export, "bundle"], cwd=folder, check=True, capture_output=True)
            detector = Detector.load(folder / "bundle")
            print(export, detector.student().scanner.preprocessing.ultralytics, flush=True)
            for image, theirs in zip(images, answers, strict=True):
                found = detector.detect(image, oriented="obb" in export).detections
                # Ultralytics keeps upright boxes that clipping has left thinner than a pixel.
                theirs = [each for each in theirs if "obb" in export or min(np.subtract(each[2][2:], each[2][:2])) >= 1]
                apart = np.array([_pixels_apart(label, shape, found) for label, _, shape in theirs])
                print(
                    f"  {Image.open(image).size}: {len(theirs)} objects there and {len(found)} here; "
                    f"{(apart <= 1).sum()} within a pixel, and the furthest {apart.max(initial=0):.2f} apart"
                )


if __name__ == "__main__":
    typer.run(main)
