"""Exports four untrained YOLOs, and writes what Ultralytics finds with each in the named images to answers.json."""

import json
import sys
from pathlib import Path
from typing import Any

from ultralytics import YOLO

from benchmarks.peers.untrained_yolo import build

_SIDE = 512
_MODELS = {"yolo11n": None, "yolo11n-obb": None, "yolo26n": False, "yolo26n-obb": False}


def main(images: list[str]) -> None:
    answers: dict[str, list[Any]] = {}
    for name, nms in _MODELS.items():
        untrained = build(f"{name}.yaml", _SIDE, images)
        path = str(untrained.export(format="onnx", imgsz=_SIDE, simplify=False, nms=nms))
        model: Any = YOLO(path, task="obb" if "obb" in name else "detect")
        for image in images:
            [result] = model.predict(image, max_det=10_000)
            found = result.obb if "obb" in name else result.boxes
            shapes = found.xyxyxyxy if "obb" in name else found.xyxy
            rows = zip(
                [result.names[int(each)] for each in found.cls], found.conf.tolist(), shapes.tolist(), strict=True
            )
            answers.setdefault(path, []).append(list(rows))
    Path("answers.json").write_text(json.dumps(answers), encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
