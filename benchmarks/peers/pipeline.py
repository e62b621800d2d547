"""From a request's body to its answer's, for every peer.

A tile is decoded and resized by the same libraries as in Skydew, and is spared all of Skydew's checks.
"""

import gc
import os
from typing import Any

import cv2
import msgspec
import numpy as np
import onnxruntime
import simplejpeg
from numpy.typing import NDArray

from benchmarks.peers import PeerSettings
from skydew import Ranker
from skydew.ranking.sample import sample_search

_SAME_IOU = 0.5

Found = tuple[NDArray[Any], NDArray[Any], NDArray[Any]]
"""Each object's shape, score and class."""


class TileHandler:
    """Finds the objects in a square JPEG."""

    def __init__(self, settings: PeerSettings) -> None:
        cv2.setNumThreads(0)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = settings.threads
        # Between tiles, a spinning thread would take a core from the rankings.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._graph = settings.graph
        self._session = onnxruntime.InferenceSession(self._graph.path, options, ["CPUExecutionProvider"])
        self._find = self._find_with_yolo if self._graph.kind == "yolo" else self._find_with_skydew
        self._find(np.zeros((self._graph.side, self._graph.side, 3), np.uint8))
        gc.freeze()

    def _find_with_skydew(self, pixels: NDArray[Any]) -> Found:
        [boxes], [scores] = self._session.run(["boxes", "scores"], {"pixels": pixels[None]})
        cells, labels = np.divmod(np.flatnonzero(scores >= self._graph.threshold), scores.shape[1])
        boxes, scores = boxes[cells], scores[cells, labels]
        corner_and_size = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).tolist()
        kept = list(cv2.dnn.NMSBoxesBatched(corner_and_size, scores.tolist(), labels.tolist(), 0, _SAME_IOU))
        return boxes[kept], scores[kept], labels[kept]

    def _find_with_yolo(self, pixels: NDArray[Any]) -> Found:
        images = np.multiply(pixels.transpose(2, 0, 1)[None], 1 / 255, dtype=np.float32, order="C")
        # YOLO26 needs no suppression. A row is x, y, width, height, score, class and angle.
        [[rows]] = self._session.run(None, {"images": images})
        rows = rows[rows[:, 4] >= self._graph.threshold]
        return rows[:, [0, 1, 2, 3, 6]], rows[:, 4], rows[:, 5].astype(int)

    def __call__(self, body: bytes) -> bytes:
        pixels, side = simplejpeg.decode_jpeg(body), self._graph.side
        shapes, scores, labels = self._find(cv2.resize(pixels, (side, side)))
        shapes[:, :4] *= len(pixels) / side
        rows = zip(labels.tolist(), scores.tolist(), shapes.tolist(), strict=True)
        detections = [{"label": label, "score": score, "box": shape} for label, score, shape in rows]
        return msgspec.json.encode({"detections": detections})


class RankingHandler:
    """Ranks a search with Skydew's library, since the ranker's features have no other code."""

    def __init__(self) -> None:
        self._ranker = Ranker.load()
        self(msgspec.json.encode(sample_search()))
        gc.freeze()

    def __call__(self, body: bytes) -> bytes:
        return msgspec.json.encode(self._ranker.rank(body))


def give_way_to_tiles(settings: PeerSettings) -> None:
    """Lower the calling thread's priority, as far as the settings ask for rankings."""
    os.nice(settings.ranking_niceness)
