"""From an image's resolution and the options to the searches that are made of it."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

from shapely.geometry.base import BaseGeometry

from skydew.answers import Notice
from skydew.bundle import Manifest
from skydew.detection.objects.search import ANY_LENGTH, SQUARE, Search, Squeeze
from skydew.detection.options import DetectOptions, ResolutionSource
from skydew.detection.scales import advice, choice
from skydew.detection.scales.estimate import Ballot, Estimate
from skydew.detection.scales.sizes import ClassSize, class_sizes
from skydew.detection.scales.vote import typical_metres

# Pixels count as square, and two resolutions as the same, within this share.
_ALIKE = 0.05
# A class that a second student did not bear out is reported only at a lower threshold.
_TRUST_IN_MISTAKEN = 0.5


def _shown(resolution: float) -> float:
    return float(f"{resolution:.4g}")


class Ground(NamedTuple):
    """The size of an image's pixels on the ground."""

    resolution: float
    """Metres along a pixel's longer side."""
    squeeze: Squeeze = SQUARE
    source: ResolutionSource = "georeferencing"

    @classmethod
    def of_sides(cls, across: float, down: float) -> Self | None:
        """Make it from the metres of a step in x and in y. It is None where a grid has no extent."""
        if not (across > 0 and down > 0):
            return None
        if math.isclose(across, down, rel_tol=_ALIKE):
            return cls(math.sqrt(across * down))
        longer = max(across, down)
        return cls(longer, (round(across / longer, 3) or 0.001, round(down / longer, 3) or 0.001))


class Zone(NamedTuple):
    """The part of a mosaic whose files have one resolution."""

    pixel_side: float
    """Of its files' pixels, in the mosaic's."""
    area: BaseGeometry | None
    """In the mosaic's pixels. None is all of it."""

    def on_mosaic(self, search: Search) -> Search:
        """Turn a search of its files' pixels into one of the mosaic's."""
        side = self.pixel_side
        lengths = search.lengths and {label: (low * side, high * side) for label, (low, high) in search.lengths.items()}
        return search._replace(scale=float(f"{search.scale / side:.4g}"), lengths=lengths, area=self.area)


class ScalePlan(NamedTuple):
    """The searches of one image."""

    searches: list[Search]
    warnings: list[Notice]
    resolution: float | None = None
    """Metres a pixel, to four digits."""
    resolution_from: ResolutionSource | None = None

    @property
    def scales(self) -> list[float]:
        return list(dict.fromkeys(search.scale for search in self.searches))

    def takes(self, label: int) -> bool:
        """Say whether a class is looked for at all."""
        return any(search.takes(label) for search in self.searches)

    def is_shared(self, label: int) -> bool:
        """Say whether a class is taken from more than one search."""
        return sum(search.takes(label) for search in self.searches) > 1

    def pixels(self, width: int, height: int) -> float:
        """Count the pixels that searching all of an image takes, once it is resampled."""
        return sum(search.pixels(width, height) for search in self.searches)

    def work(self, pixels: int) -> float:
        """Give the pixels that the network sees, as a multiple of an image's own."""
        return sum(
            search.scale**2 * math.prod(search.squeeze) * (1 if search.area is None else search.area.area / pixels)
            for search in self.searches
        )


def _ground_in_force(ground: Ground | None, options: DetectOptions, estimate: Estimate | None = None) -> Ground | None:
    """Choose what tells the resolution: the georeferencing, else the option, else the camera, else the objects."""
    if options.resolution and (ground is None or ground.source != "georeferencing"):
        return Ground(options.resolution, source="given")
    if ground is None and estimate and estimate.resolution:
        return Ground(estimate.resolution, source="objects")
    return ground


def _plan_of(searches: list[Search], ground: Ground | None, options: DetectOptions, notice: Notice | None) -> ScalePlan:
    warnings = [notice] if notice else []
    if ground is None:
        return ScalePlan(searches, warnings)
    if options.resolution and not math.isclose(options.resolution, ground.resolution, rel_tol=_ALIKE):
        warnings.insert(0, advice.resolution_ignored(ground.resolution))
    return ScalePlan(searches, warnings, _shown(ground.resolution), ground.source)


class Planner:
    """Plans the searches of one bundle. `ground` is what an image's georeferencing or camera says, if anything."""

    def __init__(self, manifest: Manifest) -> None:
        self._classes = manifest.classes or []
        self._sizes = {size.label: size for size in class_sizes(manifest)}
        self._trained_at: float | None = manifest.preprocessing.get("ground_resolution")
        self._steady = typical_metres(self._sizes.values()).keys()
        self._knows_metres = any(size.metres for size in self._sizes.values())

    def needs_survey(self, ground: Ground | None, options: DetectOptions) -> bool:
        """Say whether an image's scales depend on the sizes of its objects."""
        if isinstance(options.scale, list):
            return False
        is_told = _ground_in_force(ground, options) is not None
        return any(not (is_told and size.metres) for size in self._sizes.values())

    def ballot(self, ground: Ground | None, options: DetectOptions, threshold: float, pixels: float) -> Ballot:
        """Begin the vote for an image of so many pixels. `threshold` is the model's own."""
        return Ballot(self._sizes, _ground_in_force(ground, options) is None, threshold, pixels)

    def plan(self, ground: Ground | None, options: DetectOptions, estimate: Estimate | None = None) -> ScalePlan:
        """Choose an image's searches, with the `estimate` of its survey if it had one."""
        ground = _ground_in_force(ground, options, estimate)
        if isinstance(options.scale, list):
            return self._plan_at(options.scale, ground, options)
        resolution, squeeze, _ = ground or (None, SQUARE, None)
        estimate = estimate or Estimate()
        # The scales are chosen for all classes, so that a class's objects are the same whichever others are wanted.
        chosen = self._choose(ground, estimate, tries_scales=options.scale == "auto")
        labels = self._labels(options)
        # At a scale of 1 the image is searched just as the model was validated.
        searches = [
            Search(
                scale,
                squeeze,
                chosen[scale],
                smooth=scale != 1 or options.views > 1,
                trust=self._trust(ground, estimate),
            ).only(labels)
            for scale in sorted(chosen, reverse=True)
        ]
        if resolution:
            notice = advice.too_coarse(self._wanted_sizes(options), resolution)
        else:
            notice = advice.UNKNOWN_AT_A_GUESS if self._knows_metres else advice.UNKNOWN_TO_THE_MODEL
        return _plan_of([search for search in searches if search.lengths], ground, options, notice)

    def plan_tile(self, ground: Ground | None, options: DetectOptions) -> ScalePlan:
        """Plan a tile that has a budget to keep, for which the default scale is 1."""
        if options.scale is not None:
            return self.plan(ground, options)
        ground = _ground_in_force(ground, options)
        plan = self._plan_at([1.0], ground, options)
        unknown = advice.UNKNOWN_IN_A_TILE if self._sizes else advice.UNKNOWN_TO_THE_MODEL
        return plan if ground else plan._replace(warnings=[unknown])

    def plan_zones(
        self, ground: Ground, zones: Sequence[Zone], options: DetectOptions, estimate: Estimate | None = None
    ) -> ScalePlan:
        """Search each zone of a mosaic as its own resolution needs. Given scales apply to its own pixels."""
        searches: list[Search] = []
        messages: dict[str, list[str]] = {}
        for zone in zones:
            own_ground = ground._replace(resolution=ground.resolution * zone.pixel_side)
            own_estimate = estimate and Estimate(labels_scale=estimate.labels_scale * zone.pixel_side)
            own = self.plan(own_ground, options, own_estimate)
            searches += map(zone.on_mosaic, own.searches)
            for notice in own.warnings:
                messages.setdefault(notice.code, []).append(notice.message)
        warnings = [Notice(code, "; ".join(each)) for code, each in messages.items()]
        return ScalePlan(searches, warnings, _shown(ground.resolution), ground.source)

    def _labels(self, options: DetectOptions) -> list[int]:
        return [self._classes.index(name) for name in dict.fromkeys(options.classes or self._classes)]

    def _wanted_sizes(self, options: DetectOptions) -> list[ClassSize]:
        return [self._sizes[label] for label in self._labels(options) if label in self._sizes]

    def _plan_at(self, scales: list[float], ground: Ground | None, options: DetectOptions) -> ScalePlan:
        scales = list(dict.fromkeys(scales))
        searches = [Search(scale, ground.squeeze if ground else SQUARE, smooth=options.views > 1) for scale in scales]
        missed = advice.misfits(self._wanted_sizes(options), ground.resolution, scales) if ground else None
        return _plan_of(searches, ground, options, missed)

    def _trust(self, ground: Ground | None, estimate: Estimate) -> dict[int, float] | None:
        """Give what to multiply the scores of doubtful classes by, where the scales rest on this image's survey."""
        mistaken = dict.fromkeys(estimate.mistaken, _TRUST_IN_MISTAKEN)
        if ground:
            return mistaken if ground.source == "objects" and estimate.resolution else None
        unclear = [label for label, size in self._sizes.items() if size.metres and label not in estimate.clear]
        return dict.fromkeys(unclear, estimate.trust) | mistaken

    def _needs(self, label: int, resolution: float | None) -> list[choice.Need] | None:
        """List the scales that a class needs, or give None where its length in this image cannot be known."""
        size = self._sizes.get(label)
        if resolution and size and size.metres:
            return choice.needs_of(size, size.metres, resolution)
        # A bundle of format 1 records only the resolution of the training images.
        if resolution and self._trained_at and not self._sizes:
            return [choice.need_of_resolution(label, self._trained_at, resolution)]
        return None

    def _without_length(self, label: int, estimate: Estimate, tries_scales: bool) -> choice.ClassScales:
        """Give the scales of a class whose length the resolution does not tell, with the lengths taken from each."""
        if not (size := self._sizes.get(label)):
            return dict.fromkeys(choice.TRIAL_SCALES if tries_scales else (1.0,), ANY_LENGTH)
        if not size.metres:
            return {choice.rounded_scale(estimate.labels_scale): ANY_LENGTH}
        return choice.guessed_scales(size, estimate.clear.get(label))

    def _goes_by_sight(self, label: int, estimate: Estimate, chosen: choice.Choice) -> bool:
        """Say whether the length at which a class was seen is a better guide than an estimated resolution.

        It can be for a class of very varied lengths, whose objects may lie outside the usual ones.
        """
        if label in self._steady or not (length := estimate.clear.get(label)):
            return False
        return choice.is_better_unscaled(self._sizes[label], length, chosen)

    def _around_one(self, chosen: choice.Choice, estimate: Estimate) -> dict[int, choice.ClassScales]:
        """Give each class's scales in an image whose objects say that it is coarse."""
        # A class that was learnt at one resolution is found well only there.
        sizes = [size for size in self._sizes.values() if not size.resolution]
        if estimate.is_small and estimate.resolution:
            # Enlarged, any speck may pass for a small ship or tank, so only steady classes are.
            return choice.around_one(chosen, sizes, estimate.glimpsed, enlargeable=self._steady)
        # The survey of a large image, or of one that took its neighbours' resolution, may have passed objects by.
        seen_short = (size.label for size in sizes if estimate.clear.get(size.label, math.inf) < size.working[0])
        every_length = dict.fromkeys(self._sizes, ANY_LENGTH)
        return choice.around_one(chosen, sizes, every_length, enlargeable={*self._steady, *seen_short})

    def _choose(self, ground: Ground | None, estimate: Estimate, tries_scales: bool) -> choice.Choice:
        resolution = ground.resolution if ground else None
        needs = {label: self._needs(label, resolution) for label in range(len(self._classes))}
        chosen = choice.fewest_scales(need for own in needs.values() for need in own or ())
        is_estimated = ground is not None and ground.source == "objects"
        own_scales: dict[int, choice.ClassScales] = {}
        # A coarse estimate rests on specks. Being wrong must not cost an object that the image shows as it is.
        if is_estimated and choice.enlarges(chosen):
            own_scales = self._around_one(chosen, estimate)
        for label, own in needs.items():
            if label in own_scales:
                continue
            if own is None or (is_estimated and self._goes_by_sight(label, estimate, chosen)):
                own_scales[label] = self._without_length(label, estimate, tries_scales)
        for label, scales in own_scales.items():
            choice.reassign(chosen, label, scales)
        return chosen
