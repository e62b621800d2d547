"""Ordinary Pillow and NumPy code around a graph: Skydew's, or YOLO11n's. These scripts do not import Skydew."""

import argparse
import io
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

WORKERS = len(os.sched_getaffinity(0))
_INPUT_SCALE, _THRESHOLD, _SAME_IOU = 0.625, 0.47, 0.5


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("graph")
    parser.add_argument("--port", type=int)
    return parser.parse_args()


def _suppress(boxes: NDArray[Any], scores: NDArray[Any]) -> list[int]:
    order, areas, kept = scores.argsort()[::-1], (boxes[:, 2:] - boxes[:, :2]).prod(axis=1), []
    while len(order):
        best, order = order[0], order[1:]
        kept.append(int(best))
        sides = np.minimum(boxes[best, 2:], boxes[order, 2:]) - np.maximum(boxes[best, :2], boxes[order, :2])
        shared = sides.clip(0).prod(axis=1)
        order = order[shared <= _SAME_IOU * (areas[best] + areas[order] - shared)]
    return kept


class Pipeline:
    """A server runs one for each core, so each takes one thread."""

    def __init__(self, graph: str, threads: int = 1) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._is_yolo = self._session.get_inputs()[0].name == "images"

    def _run(self, image: Image.Image) -> tuple[NDArray[Any], NDArray[Any]]:
        size = [32 * round(side * (1 if self._is_yolo else _INPUT_SCALE) / 32) for side in image.size]
        pixels, back = np.asarray(image.resize(size, Image.Resampling.BILINEAR)), np.divide(image.size, size)
        if self._is_yolo:
            cells = self._session.run(None, {"images": pixels.transpose(2, 0, 1)[None] / np.float32(255)})[0][0].T
            boxes = np.hstack([cells[:, :2] - cells[:, 2:4] / 2, cells[:, :2] + cells[:, 2:4] / 2])
            return boxes * np.tile(back, 2), cells[:, 4:]
        boxes, scores = self._session.run(["boxes", "scores"], {"pixels": pixels[None]})
        return boxes[0] * np.tile(back, 2), scores[0]

    def find(self, image: Image.Image) -> list[dict[str, Any]]:
        boxes, scores = self._run(image)
        sure = scores.max(axis=1) >= _THRESHOLD
        boxes, labels, scores = boxes[sure], scores[sure].argmax(axis=1), scores[sure].max(axis=1)
        kept = _suppress(boxes + 1e4 * labels[:, None], scores)
        return [{"label": int(labels[i]), "score": float(scores[i]), "box": boxes[i].tolist()} for i in kept]

    def __call__(self, body: bytes) -> dict[str, Any]:
        return {"detections": self.find(Image.open(io.BytesIO(body)).convert("RGB"))}
