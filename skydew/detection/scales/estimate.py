"""What an image's objects tell of its resolution and its scale, and how sure that is."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from statistics import median

import msgspec
import numpy as np

from skydew.detection.imagery.source import Mask
from skydew.detection.objects.boxes import Boxes
from skydew.detection.objects.geometry import Floats
from skydew.detection.objects.search import Range
from skydew.detection.scales.sizes import ClassSize
from skydew.detection.scales.vote import VALUES, Peak, Sightings, Typical, Vote, typical_metres

# A value is believed with these votes: about what one car gives that scores 0.57.
_NEEDED_VOTES = 0.1
# More ground holds more things that look like cars. The need grows with it from 3 hectares, up to tenfold.
_SMALL_GROUND, _MOST_NEED = 30_000, 10
# With this support, looking on is not worth its time. With the lesser one, another look may well decide.
_FIRM_SUPPORT, _HOPEFUL_SUPPORT = 3, 0.1
# At a guessed scale, false objects grow with the pixels. Each doubling beyond a tile asks for this much more score.
_TILE_PIXELS, _DOUBT_PER_DOUBLING, _MOST_DOUBT = 512**2, 0.05, 0.25
# Specks look like anything once they are enlarged.
SHORTEST_CLEAR = 10
# An enlarged look needs a voter that scored this share of the threshold, times its scale, at the octave before.
_PROMISE = 0.2
# An object that is too short or too long to be found still scores this share of the threshold.
_GLIMPSED_SHARE = 0.6
_SMALL_PIXELS = 1.5e6
# An object cannot be of its class if it is further than this factor beyond the usual lengths.
_POSSIBLE = 2


class Estimate(msgspec.Struct):
    """What a survey found out about one image. A job's record stores it as JSON."""

    peak: Peak | None = None
    """Of the vote for metres a pixel."""
    labels_scale: float = 1.0
    """What gives objects the size of their labels, for the classes that have no length in metres."""
    clear: dict[int, float] = {}
    """The classes that were seen beyond doubt, each with its median length in pixels."""
    is_small: bool = False
    """Whether the survey saw about all of the image at about its own size."""
    trust: float = 1.0
    """What the other classes' scores are multiplied by while the resolution is unknown, so that only sure ones pass."""
    mistaken: list[int] = []
    """The classes whose best objects a second student did not bear out."""
    glimpsed: dict[int, Range] = {}
    """The shortest and longest that each class was seen, even faintly, in pixels."""

    @property
    def resolution(self) -> float | None:
        """Give the metres a pixel, if the vote can be believed."""
        return self.peak.value if self.peak and self.peak.support >= 1 else None


class Ballot:
    """Gathers the objects that a survey of one image sees, and says when they are enough."""

    def __init__(self, sizes: Mapping[int, ClassSize], needs_resolution: bool, threshold: float, pixels: float) -> None:
        """Begin for an image of so many pixels. `threshold` is the model's own."""
        self._sizes = sizes
        self._is_small = pixels <= _SMALL_PIXELS
        self._threshold = threshold
        self._score_unit = 2 * max(min(threshold, 1 - threshold), 0.05)
        self._doubt = min(max(_DOUBT_PER_DOUBLING * math.log2(pixels / _TILE_PIXELS), 0), _MOST_DOUBT)
        self._sure: dict[int, list[tuple[float, float]]] = defaultdict(list)
        """By class: the margin beyond doubt, and the length."""
        self._glimpsed: dict[int, list[float]] = defaultdict(list)

        learnt_at = [size.resolution for size in sizes.values() if size.resolution]
        in_metres = typical_metres(sizes.values()) if needs_resolution else {}
        in_pixels = {label: Typical.of_usual(size.learnt) for label, size in sizes.items() if not size.metres}
        self._for_resolution = Vote(in_metres, median(learnt_at) if learnt_at else None)
        self._for_scale = Vote(in_pixels, 1.0)
        needed = _NEEDED_VOTES * np.clip(pixels * VALUES**2 / _SMALL_GROUND, 1, _MOST_NEED)
        votes = (self._for_resolution, needed), (self._for_scale, np.full_like(needed, _NEEDED_VOTES))
        self._needed: dict[Vote, Floats] = {vote: needed for vote, needed in votes if vote.typical}

    def add(self, found: Boxes, lengths: Floats, is_whole: Mask) -> None:
        """Count objects of these lengths in pixels. One that an edge has cut shows its class, but casts no vote."""
        margins = (found.scores - self._threshold) / self._score_unit
        shapes = found.rectangles
        elongations = np.ones(len(lengths)) if shapes is None else shapes[:, 2] / shapes[:, 3]
        whole = Sightings(found.classes[is_whole], margins[is_whole], lengths[is_whole], elongations[is_whole])
        for vote in self._needed:
            vote.add(whole)
        for index in np.flatnonzero(found.scores >= _GLIMPSED_SHARE * self._threshold):
            self._glimpsed[int(found.classes[index])].append(round(float(lengths[index]), 1))
        for index in np.flatnonzero((margins > self._doubt) & (lengths >= SHORTEST_CLEAR)):
            self._sure[int(found.classes[index])].append((float(margins[index] - self._doubt), float(lengths[index])))

    def is_worth_a_look(self, scale: float, coarser: Iterable[Boxes]) -> bool:
        """Say whether a look at this scale may find voters, given what the windows at half of it showed."""
        voters = [self._sizes[label] for vote in self._needed for label in vote.typical]
        # Only a model that has learnt objects far below its working range shows them faintly an octave early.
        if scale <= 1 or all(2 * size.learnt[0] > size.working[0] for size in voters):
            return True
        labels, least_score = [size.label for size in voters], _PROMISE * scale * self._threshold
        return any((found.scores[np.isin(found.classes, labels)] >= least_score).any() for found in coarser)

    def _peak(self, vote: Vote) -> Peak | None:
        return vote.peak(self._needed[vote]) if vote in self._needed else None

    def _is_settled(self, vote: Vote, scale: float, support: float) -> bool:
        if not (peak := self._peak(vote)) or peak.support < support:
            return False
        label = vote.leading_class()
        pixels = vote.typical[label].length / max(peak.value, vote.trained_at or 0)
        # Only the longest objects show before they are within their working range, and a group may pass for one.
        return pixels * scale >= 2 * self._sizes[label].working[0]

    def is_settled(self, scale: float, is_second_look: bool) -> bool:
        """Say whether to look no closer than this scale. In a large image, a second look only checks a faint peak."""
        support = 0 if is_second_look and not self._is_small else _FIRM_SUPPORT
        return bool(self._needed) and all(self._is_settled(vote, scale, support) for vote in self._needed)

    def _least_support(self) -> float:
        return min((peak.support if (peak := self._peak(vote)) else 0 for vote in self._needed), default=0)

    @property
    def is_decided(self) -> bool:
        """Say whether every vote can be believed."""
        return self._least_support() >= 1

    @property
    def is_hopeful(self) -> bool:
        """Say whether every vote has a peak that is worth a second look."""
        return self._least_support() >= _HOPEFUL_SUPPORT

    @property
    def is_in_doubt(self) -> bool:
        """Say whether the resolution is wanted, and the vote does not tell it. In a large image it must be firm."""
        peak = self._peak(self._for_resolution)
        support = 1 if self._is_small else _FIRM_SUPPORT
        return self._for_resolution in self._needed and not (peak and peak.support >= support)

    def _is_possible(self, label: int, metres: float) -> bool:
        usual = self._sizes[label].metres if label in self._sizes else None
        return not usual or usual[0] / _POSSIBLE <= metres <= usual[1] * _POSSIBLE

    def estimate(self, mistaken: Collection[int] = ()) -> Estimate:
        """Sum up what has been seen, where the objects of the `mistaken` classes are false."""
        scale = self._peak(self._for_scale)
        clear = {
            label: round(median(length for _, length in seen), 1)
            for label, seen in sorted(self._sure.items())
            if label not in mistaken and sum(margin for margin, _ in seen) >= self._doubt
        }
        sure_score = self._threshold + self._doubt * self._score_unit
        trust = self._threshold / sure_score if self._threshold else 1.0
        labels_scale = scale.value if scale and scale.support >= 1 else 1.0
        peak = self._peak(self._for_resolution)
        if peak and self._for_resolution.leading_class() in mistaken:
            peak = None
        if peak and peak.support >= _FIRM_SUPPORT:
            clear = {label: own for label, own in clear.items() if self._is_possible(label, own * peak.value)}
        glimpsed = {label: (min(own), max(own)) for label, own in sorted(self._glimpsed.items())}
        return Estimate(peak, labels_scale, clear, self._is_small, round(trust, 3), list(mistaken), glimpsed)
