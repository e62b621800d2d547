"""A total and its 95% interval, from cells that were drawn with known chances.

The detector's count is corrected by the errors in the checked cells, each divided by its chance. That is the
difference form of DISCount (Perez, Maji and Sheldon, 2024). It is unbiased however wrong the detector is.
"""

import math
from collections.abc import Callable, Iterable
from functools import cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skydew.detection.audit.cells import group_sizes
from skydew.detection.objects.geometry import Floats, Indices

FEWEST_CELLS = 8
"""That show a class, for its interval to mean anything."""

A_THIRD_MISSED = 0.5
"""What lies on blank ground, as a share of the rest, where a third of the groups of objects were missed."""

_Z = NormalDist().inv_cdf(0.975)
# Errors are allowed for, until the chance that the sample met none of them falls to this.
_UNLUCKY = 0.1


class CorrectedTotal(NamedTuple):
    """A corrected total, with its 95% interval."""

    total: float
    low: float
    high: float


def _student(freedom: int) -> float:
    """Give the 97.5% point of Student's t, by Fisher's expansion. It is within 0.5% from four degrees of freedom."""
    first = (_Z**3 + _Z) / 4
    second = (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / 96
    third = (3 * _Z**7 + 19 * _Z**5 + 17 * _Z**3 - 15 * _Z) / 384
    return _Z + first / freedom + second / freedom**2 + third / freedom**3


class Checked(NamedTuple):
    """The checked cells of a sample."""

    detected: Floats
    true: Floats
    chances: Floats
    areas: Floats


class Unmet(NamedTuple):
    """An allowance for errors that a sample could well have passed by."""

    false_objects: float = 0
    missed_share: float = 0
    """Of the total."""
    missed_objects: float = 0
    """The least allowance for missed objects, however small the total is."""


_NOTHING_UNMET = Unmet()


def _blank_cell_area(areas: Floats, chances: Floats) -> float:
    """Estimate the area of the blank cell that holds a typical point of blank ground."""
    return float(areas @ (areas / chances) / (areas / chances).sum())


def _escaping_groups(areas: Floats, chances: Floats) -> float:
    """Estimate how many groups of objects could lie on blank ground, and yet in none of these checked cells of it."""
    ground = (areas / chances).sum()
    # All of k groups escape the sample with a chance of (1 - the checked share of the ground) ** k.
    groups = math.log(_UNLUCKY) / math.log1p(-areas.sum() / ground)
    return float(min(groups, (ground - areas.sum()) / _blank_cell_area(areas, chances)))


def _missed_share(centres: Floats, groups: float, cell_area: float) -> float:
    """Give so many missed groups as a share of the detections. Missed objects group as detections do."""
    found_groups = len(centres) / float(group_sizes(centres, math.sqrt(cell_area)).mean())
    # On vast blank ground that would be boundless, so at most a third of the groups are taken to be missed.
    # Where groups are few, the missed ones may happen to be the large ones.
    most = A_THIRD_MISSED * min(2, math.exp(_Z / math.sqrt(found_groups)))
    return float(min(groups / found_groups, most))


def _false_objects(centres: Floats, checked: Checked) -> float:
    """Allow for false detections that stand alone, since a cell that has just one is seldom sampled."""
    drawn = (checked.detected > 0) & (checked.chances < 1)
    if not drawn.any() or not len(centres):
        return 0
    alone = np.count_nonzero(group_sizes(centres, math.sqrt(checked.areas[drawn].max())) == 1)
    stands_for = np.median(checked.detected[drawn] / checked.chances[drawn])
    return float(min(alone, -math.log(_UNLUCKY) * (stands_for - 1)))


def _unmet_errors(centres: Floats, checked: Checked, typical_group: Callable[[float], float]) -> Unmet:
    """Give what to allow for in a count of the detections at `centres`.

    `typical_group` gives the objects that a square of some side holds, on the whole site, where it holds any.
    """
    false_objects = _false_objects(centres, checked)
    blank = (checked.detected == 0) & (checked.chances < 1)
    if not blank.any():
        return Unmet(false_objects)
    areas, chances = checked.areas[blank], checked.chances[blank]
    groups, cell_area = _escaping_groups(areas, chances), _blank_cell_area(areas, chances)
    share = _missed_share(centres, groups, cell_area) if len(centres) else 0
    # A zone with few detections, or none, may still hold a whole group that was missed.
    return Unmet(false_objects, share, min(groups, 1) * typical_group(float(f"{math.sqrt(cell_area):.2g}")))


def corrected(
    detected_total: float, detected: Floats, true: Floats, chances: Floats, unmet: Unmet = _NOTHING_UNMET
) -> CorrectedTotal:
    """Estimate the true total.

    `detected`, `true` and `chances` are those of the checked cells. The total is at least what was seen in them.
    """
    errors = (true - detected) / chances
    total = detected_total + errors.sum()
    # A cell that was certain to be drawn adds no uncertainty, and a likely one little.
    left = 1 - chances
    count = int(np.count_nonzero(left > 0))
    below = above = 0.0
    if count:
        deviations = errors - left @ errors / left.sum()
        variance = left @ deviations**2 * count / max(1, count - 1)
        # With fewer uncertain cells than five, the allowances below far outweigh their own variance.
        quantile = _student(max(4, count - 1))
        # Large errors are rare, so a small sample often lacks one, and is then too sure. Allow for more each way:
        # a false object in a usual cell; a missed group in a usual cell; and a missed object beside the least
        # likely detection. Blank ground is allowed for in `unmet`.
        leverages = left / chances**2
        false_object = float(np.median(leverages[left > 0]))
        missed_group = false_object * max(0, (true - detected).max()) ** 2
        missed_objects = float(missed_group + leverages[detected > 0].max(initial=false_object))
        # Skewed errors also put the truth further out on the side of their tail (Johnson, 1978).
        skew = (left**1.5 @ deviations**3) / variance**1.5 if variance else 0.0
        lean = skew * (2 * quantile**2 + 1) / 6
        below = (quantile + max(0, -lean)) * math.sqrt(variance + false_object)
        above = (quantile + max(0, lean)) * math.sqrt(variance + missed_objects)
    seen = float(true.sum())
    below = math.hypot(below, unmet.false_objects)
    above = math.hypot(above, max(unmet.missed_share * max(total, seen), unmet.missed_objects))
    return CorrectedTotal(max(total, seen), max(total - below, seen), max(total + above, seen))


def _summed(estimates: list[CorrectedTotal]) -> CorrectedTotal:
    """Add the estimates of zones. Their samples are independent, so the reaches of the intervals add in squares."""
    total = sum(each.total for each in estimates)
    below = math.hypot(*(each.total - each.low for each in estimates))
    above = math.hypot(*(each.high - each.total for each in estimates))
    return CorrectedTotal(total, total - below, total + above)


class CellSample(NamedTuple):
    """The cells that were checked."""

    chances: Floats
    areas: Floats
    zones: Indices
    """The zone that each was laid out in. An audit without zones has one."""


class Located(NamedTuple):
    """Objects of one class."""

    centres: Floats
    cells: Indices
    """The cell of the sample that holds each one, or -1."""
    zones: Indices

    def take(self, which: NDArray[np.bool_] | Indices) -> "Located":
        return Located._make(column[which] for column in self)

    def by_cell(self, count: int) -> Floats:
        """Count them in each cell of a sample of `count`."""
        return np.bincount(self.cells[self.cells >= 0], minlength=count).astype(float)


class Estimator:
    """Corrects the count of one class, on the whole site or any part of it."""

    def __init__(self, sample: CellSample, detected: Located, true: Located) -> None:
        self._sample = sample
        self._centres = detected.centres
        count = len(sample.chances)
        self._checked = Checked(detected.by_cell(count), true.by_cell(count), sample.chances, sample.areas)
        # Many zones have cells of one size, and each answer takes a pass over all the detections.
        self._typical_group = cache(self._group_in)

    def _group_in(self, side: float) -> float:
        return float(group_sizes(self._centres, side).mean()) if len(self._centres) else 1

    def is_barely_checked(self) -> bool:
        """Say whether the interval is wide because little of the blank ground was checked."""
        return _unmet_errors(self._centres, self._checked, self._typical_group).missed_share > A_THIRD_MISSED

    def estimate(self, detected: Located, true: Located, zones: Iterable[int]) -> CorrectedTotal:
        """Estimate the count of a part, given its objects and the zones that it reaches into."""
        count = len(self._sample.chances)
        found, seen = detected.by_cell(count), true.by_cell(count)
        estimates = []
        for zone in zones:
            own, centres = self._sample.zones == zone, detected.centres[detected.zones == zone]
            # A cell is blank only if it has no detection outside the part either.
            checked = Checked._make(column[own] for column in self._checked)
            unmet = _unmet_errors(centres, checked, self._typical_group)
            estimates.append(corrected(len(centres), found[own], seen[own], checked.chances, unmet))
        return _summed(estimates)
