"""Arrays of boxes, [x0, y0, x1, y1], and the choice among a network's overlapping guesses."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]

_SAME_OBJECT_IOU = 0.5
# Guesses that overlap the winner this much, and score this share of it, are averaged into its box.
_VOTE_IOU, _VOTE_SHARE = 0.65, 0.7
_VOTE_BLOCK = 256


class Boxes(NamedTuple):
    corners: Floats
    """[N, 4]"""
    scores: Floats
    classes: NDArray[np.int64]

    def take(self, which: NDArray[Any] | slice) -> "Boxes":
        return Boxes(self.corners[which], self.scores[which], self.classes[which])


NO_BOXES = Boxes(np.empty((0, 4)), np.empty(0), np.empty(0, np.int64))


def join(parts: Iterable[Boxes]) -> Boxes:
    return Boxes(*(np.concatenate(column) for column in zip(NO_BOXES, *parts, strict=True)))


def iou(first: Floats, second: Floats) -> Floats:
    """[N, M] for boxes [N, 4] and [M, 4]."""
    ax0, ay0, ax1, ay1 = first.T[..., None]
    bx0, by0, bx1, by1 = second.T
    width = np.maximum(np.minimum(ax1, bx1) - np.maximum(ax0, bx0), 0)
    shared = width * np.maximum(np.minimum(ay1, by1) - np.maximum(ay0, by0), 0)
    return np.asarray(shared / ((ax1 - ax0) * (ay1 - ay0) + (bx1 - bx0) * (by1 - by0) - shared + 1e-9))


def choose(corners: Floats, scores: Floats, threshold: float) -> Boxes:
    """One box for each object, from every cell's box [A, 4] and class scores [A, classes].

    The boxes above a threshold are the same whichever lower threshold is given.
    """
    cells = np.unique(np.flatnonzero(scores >= threshold * _VOTE_SHARE) // scores.shape[1])
    if not len(cells):
        return NO_BOXES
    scores = scores[cells]
    guesses = Boxes(corners[cells].astype(np.float64), scores.max(axis=1), scores.argmax(axis=1))
    # Moved apart by class, boxes of different classes never overlap.
    apart = guesses.corners + guesses.classes[:, None] * 1e5
    rectangles: Any = np.hstack([apart[:, :2], apart[:, 2:] - apart[:, :2]])
    kept = cv2.dnn.NMSBoxes(rectangles, guesses.scores.tolist(), 0.0, _SAME_OBJECT_IOU)
    winners = np.asarray(kept, np.int64)
    winners = winners[guesses.scores[winners] >= threshold]
    chosen = guesses.take(winners)
    for start in range(0, len(winners), _VOTE_BLOCK):
        block = slice(start, start + _VOTE_BLOCK)
        votes = (iou(apart[winners[block]], apart) >= _VOTE_IOU) * guesses.scores
        votes *= guesses.scores >= _VOTE_SHARE * chosen.scores[block, None]
        total = votes.sum(axis=1, keepdims=True)
        np.divide(np.einsum("wg,gc->wc", votes, guesses.corners), total, out=chosen.corners[block], where=total > 0)
    return chosen
