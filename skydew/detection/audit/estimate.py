"""A total and its 95% interval, from cells that were drawn with known chances.

The detector's count is corrected by the errors in the checked cells, each divided by its chance. That is the
difference form of DISCount (Perez, Maji and Sheldon, 2024). It is unbiased however wrong the detector is.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from skydew.detection.objects.geometry import Floats

FEWEST_CELLS = 8
"""That show a class, for its interval to mean anything."""

_Z = NormalDist().inv_cdf(0.975)


class Estimate(NamedTuple):
    total: float
    low: float
    high: float


def _student(freedom: int) -> float:
    """The 97.5% point of Student's t, by Fisher's expansion. It is within 0.5% from four degrees of freedom."""
    first = (_Z**3 + _Z) / 4
    second = (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / 96
    third = (3 * _Z**7 + 19 * _Z**5 + 17 * _Z**3 - 15 * _Z) / 384
    return _Z + first / freedom + second / freedom**2 + third / freedom**3


def corrected(detected_total: float, detected: Floats, true: Floats, chances: Floats) -> Estimate:
    """`detected`, `true` and `chances` are those of the checked cells. The total is at least what was seen in them."""
    errors = (true - detected) / chances
    total = detected_total + errors.sum()
    # A cell that was certain to be drawn adds no uncertainty, and a likely one little.
    left = 1 - chances
    count = int(np.count_nonzero(left > 0))
    below = above = 0.0
    if count:
        deviations = errors - left @ errors / left.sum()
        variance = left @ deviations**2 * count / max(1, count - 1)
        quantile = _student(max(1, count - 1))
        # Large errors are rare, so a small sample often lacks one, and is then too sure. Allow for more each way:
        # a false object in a usual cell; and an object missed in the least likely cell, and a group in a usual one.
        leverages = left[left > 0] / chances[left > 0] ** 2
        false_object = float(np.median(leverages))
        missed_objects = float(leverages.max() + false_object * max(0, (true - detected).max()) ** 2)
        # Skewed errors also put the truth further out on the side of their tail (Johnson, 1978).
        skew = (left**1.5 @ deviations**3) / variance**1.5 if variance else 0.0
        lean = skew * (2 * quantile**2 + 1) / 6
        below = (quantile + max(0, -lean)) * math.sqrt(variance + false_object)
        above = (quantile + max(0, lean)) * math.sqrt(variance + missed_objects)
    seen = float(true.sum())
    return Estimate(max(total, seen), max(total - below, seen), max(total + above, seen))
