"""The fewest scales that bring each class into the range in which the model works."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from skydew.detection.objects.search import ANY_LENGTH, Range
from skydew.detection.scales.sizes import ClassSize, middle

LARGEST_SCALE = 3.0
"""Enlarging by more shows no more detail, only larger pixels."""
TRIAL_SCALES = (2.0, 1.0, 0.5)
"""For `scale=auto` with a class of unknown size."""

# How far from its one resolution a class may be searched.
_RESOLUTION_TOLERANCE = 1.1
# The image is not resampled at all if that suits every class, and is within this factor of the best scale.
_NEAR_ONE = 1.3
# Two scales share the lengths within this factor of their boundary, as each measures an object a little differently.
_SHARED = 1.4
_MOST_SCALES_FOR_A_CLASS = 3

Choice = dict[float, dict[int, Range]]
"""For each scale, the classes that are taken from it, and at which lengths in the image's pixels."""
ClassScales = dict[float, Range]
"""One class's scales, with the lengths that are taken from each."""


class Need(NamedTuple):
    """A class, or a part of its lengths, with the scales that suit it."""

    label: int
    scales: Range
    lengths: Range = ANY_LENGTH


def need_of_resolution(label: int, trained_at: float, resolution: float, enlargement: float = 1) -> Need:
    """Resample to the resolution that a class was learnt at, enlarged by as much as suits the model."""
    scale = resolution / trained_at
    # An image of that resolution is left as it is, since the threshold was chosen on such images.
    if not 1 / _RESOLUTION_TOLERANCE <= scale <= _RESOLUTION_TOLERANCE:
        scale *= enlargement
    return Need(label, (scale / _RESOLUTION_TOLERANCE, scale * _RESOLUTION_TOLERANCE))


def shortest_seen(size: ClassSize, resolution: float) -> float:
    """Give the shortest length that is found at the largest scale, in metres."""
    return size.working[0] / LARGEST_SCALE * resolution


def needs_of(size: ClassSize, metres: Range, resolution: float) -> list[Need]:
    """Divide a class's lengths into as few bands as each fit its working range. It has none if it is too small."""
    can_be_restored = size.resolution and resolution / size.resolution <= LARGEST_SCALE * _RESOLUTION_TOLERANCE
    # A search for only the very longest of a class would cost much, and find mostly false ones.
    if not can_be_restored and shortest_seen(size, resolution) > max(middle(metres), metres[1] / 2):
        return []
    if size.resolution:
        return [need_of_resolution(size.label, size.resolution, resolution, size.enlargement)]
    least, most = size.working
    shortest = max(metres[0], shortest_seen(size, resolution)) / resolution
    longest = metres[1] / resolution
    count = math.ceil(math.log(longest / shortest) / math.log(max(most / least, _SHARED)))
    edges = np.geomspace(shortest, longest, min(max(count, 1), _MOST_SCALES_FOR_A_CLASS) + 1).tolist()
    # Objects beyond the usual lengths are still taken, from the first and last bands.
    bounds = [0.0, *edges[1:-1], math.inf]
    needs = []
    for band in range(len(edges) - 1):
        low, high = sorted((least / edges[band], most / edges[band + 1]))
        needs.append(Need(size.label, (low, high), (bounds[band] / _SHARED, bounds[band + 1] * _SHARED)))
    return needs


def rounded_scale(scale: float) -> float:
    """Keep a scale within the largest, and round it, so that files of nearly one resolution are searched alike."""
    return min(float(f"{scale:.2g}"), LARGEST_SCALE)


def _scale_for(group: Sequence[Need]) -> float:
    """Give the scale that suits all of a group, with the most room to spare each way."""
    low = max(need.scales[0] for need in group)
    high = min(need.scales[1] for need in group)
    best = middle((low, high))
    if low <= 1 <= high and 1 / _NEAR_ONE <= best <= _NEAR_ONE:
        return 1.0
    return rounded_scale(best)


def fewest_scales(needs: Iterable[Need]) -> Choice:
    """Group the needs that one scale can serve. Taking them from the most demanding down gives the fewest groups."""
    groups: list[list[Need]] = []
    for need in sorted(needs, key=lambda need: -need.scales[0]):
        if groups and need.scales[1] >= min(groups[-1][0].scales[0], LARGEST_SCALE):
            groups[-1].append(need)
        else:
            groups.append([need])
    choice: Choice = {}
    for group in groups:
        taken = choice.setdefault(_scale_for(group), {})
        for label, _, (least, most) in group:
            others = taken.get(label, (least, most))
            taken[label] = min(least, others[0]), max(most, others[1])
    return choice


def enlarges(scales: Iterable[float]) -> bool:
    """Say whether any of these scales is clearly over 1."""
    return max(scales, default=0) > _NEAR_ONE


def scales_of(label: int, chosen: Choice) -> ClassScales:
    return {scale: taken[label] for scale, taken in chosen.items() if label in taken}


def reassign(chosen: Choice, label: int, scales: ClassScales) -> None:
    """Take a class from these scales, and no others."""
    for taken in chosen.values():
        taken.pop(label, None)
    for scale, lengths in scales.items():
        chosen.setdefault(scale, {})[label] = lengths


def around_one(
    chosen: Choice, sizes: Iterable[ClassSize], glimpsed: Mapping[int, Range], enlargeable: Collection[int]
) -> dict[int, ClassScales]:
    """Search classes at 1, and at their chosen scales only where lengths were glimpsed that do not fit there.

    All that are too short share one enlarged search, since that is what takes the time.
    """
    result: dict[int, ClassScales] = {}
    too_short: dict[ClassSize, float] = {}
    for size in sizes:
        if not (planned := scales_of(size.label, chosen)):
            continue
        least, most = size.working
        shortest, longest = glimpsed.get(size.label, size.working)
        result[size.label] = {1.0: ANY_LENGTH}
        if longest > most:
            reduced = ((scale, low, high) for scale, (low, high) in planned.items() if scale < 1 and high > most)
            result[size.label] |= {scale: (max(low, most / _SHARED), high) for scale, low, high in reduced}
        if shortest < least and size.label in enlargeable and enlarges(planned):
            too_short[size] = max(planned)
    for size in too_short:
        result[size.label][max(too_short.values())] = 0.0, size.working[0] * _SHARED
    return result


def _misfit(size: ClassSize, pixels: float) -> float:
    """Give the factor by which a length lies outside a class's working range, which is 1 within it."""
    return max(size.working[0] / pixels, pixels / size.working[1], 1)


def is_better_unscaled(size: ClassSize, length: float, chosen: Choice) -> bool:
    """Say whether objects of this length in pixels fit the working range better at 1 than at their chosen scales."""
    own = scales_of(size.label, chosen)
    misfits = [_misfit(size, length * scale) for scale, (least, most) in own.items() if least <= length <= most]
    return _misfit(size, length) < min(misfits, default=math.inf)


def guessed_scales(size: ClassSize, length: float | None) -> ClassScales:
    """Search a class at 1 where the resolution is unknown, and also smaller if its objects are clearly too long."""
    if length is None or length <= max(size.learnt[1], size.working[1]):
        return {1.0: ANY_LENGTH}
    longest = size.working[1]
    return {1.0: ANY_LENGTH, rounded_scale(middle(size.working) / length): (longest / _SHARED, math.inf)}
