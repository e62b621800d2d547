"""How pixels reach the network, in training and in serving alike."""

import cv2
import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
"""[height, width, 3], RGB."""

# One mean and spread for all channels, so that a byte is already the network's quantised input.
PIXEL_MEAN = 114
PIXEL_SPREAD = 58.0

# Callers run one tile per core; OpenCV's own pool would only compete with them.
cv2.setNumThreads(0)


def resample(pixels: Pixels, width: int, height: int, smooth: bool = False) -> Pixels:
    """Resize bilinearly, or by area where that would skip pixels. `smooth` makes every reduction by area."""
    if pixels.shape[:2] == (height, width):
        return pixels
    smaller = min(width, pixels.shape[1]), min(height, pixels.shape[0])
    # OpenCV averages only if neither side grows, and pixels that are not square may shrink one way alone.
    if smooth and smaller != pixels.shape[1::-1]:
        return resample(np.asarray(cv2.resize(pixels, smaller, interpolation=cv2.INTER_AREA), np.uint8), width, height)
    method = cv2.INTER_AREA if 2 * width < pixels.shape[1] else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(pixels, (width, height), interpolation=method), np.uint8)


def pad(pixels: Pixels, multiple: int) -> Pixels:
    """Extend the right and bottom with the value that the network sees as zero."""
    below, right = -pixels.shape[0] % multiple, -pixels.shape[1] % multiple
    if not below and not right:
        return pixels
    return np.asarray(
        cv2.copyMakeBorder(pixels, 0, below, 0, right, cv2.BORDER_CONSTANT, value=(PIXEL_MEAN,) * 3), np.uint8
    )
