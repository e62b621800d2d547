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


def resample(pixels: Pixels, width: int, height: int) -> Pixels:
    """Resize bilinearly, or by area where that would skip pixels."""
    if pixels.shape[:2] == (height, width):
        return pixels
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
