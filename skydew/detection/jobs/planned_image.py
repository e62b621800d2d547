"""One image of a job, with the tiles that its searches need."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import shapely
from shapely.geometry.base import BaseGeometry

from skydew.detection.detector import Detector
from skydew.detection.geography.georeference import Placement
from skydew.detection.imagery.window import Window
from skydew.detection.jobs.config import JobConfig
from skydew.detection.jobs.mosaic import Mosaic
from skydew.detection.jobs.tasks import Header, Input, name_of
from skydew.detection.objects.search import Search
from skydew.detection.objects.tiling import Tiling
from skydew.detection.scales.planning import Plan
from skydew.errors import InvalidValueError


def _within_both(first: BaseGeometry | None, second: BaseGeometry | None) -> BaseGeometry | None:
    """The intersection of two areas, where None is everywhere."""
    if first is None or second is None:
        return second if first is None else first
    return shapely.intersection(first, second)


@dataclass
class PlannedImage:
    """All of it follows from the header, so workers and the job agree on it."""

    key: str
    source: Input
    header: Header
    config: JobConfig
    detector: Detector

    @property
    def name(self) -> str:
        return name_of(self.source)

    @cached_property
    def placement(self) -> Placement | None:
        return Placement.from_plain(self.header.placement) if self.header.placement else None

    @cached_property
    def area(self) -> BaseGeometry | None:
        """What is to be searched, in pixels. None is the whole image."""
        wanted = None
        if aoi := self.config.aoi:
            if not self.placement:
                advice = "use a GeoTIFF, or add --tile, or --bounds with --crs, or --crs alone for a world file"
                raise InvalidValueError(f"--aoi needs georeferencing; {advice}")
            wanted = aoi.area_over(self.placement, self.header.width, self.header.height)
        return _within_both(wanted, self.source.area if isinstance(self.source, Mosaic) else None)

    @cached_property
    def plan(self) -> Plan:
        planner, ground = self.detector.planner, self.header.ground
        if isinstance(self.source, Mosaic) and ground:
            return planner.plan_zones(ground, self.source.zones(), self.config.options)
        return planner.plan(ground, self.config.options)

    @cached_property
    def tilings(self) -> list[tuple[Search, Tiling]]:
        scanner = self.detector.student(self.config.options.size).scanner
        return [
            (search, scanner.tiling(self.header.width, self.header.height, search)) for search in self.plan.searches
        ]

    def windows(self, single: bool) -> Iterator[tuple[Tiling, Window]]:
        """The windows to search, of the tilings that have only one, or else of the others."""
        # Two zones of a mosaic may be searched at one scale. They then share their tiles.
        by_scale: dict[float, tuple[Tiling, list[BaseGeometry | None]]] = {}
        for search, tiling in self.tilings:
            if tiling.is_single == single:
                by_scale.setdefault(tiling.scale, (tiling, []))[1].append(search.area)
        for tiling, zones in by_scale.values():
            zone = None if None in zones else shapely.union_all(zones)
            for window in tiling.windows(_within_both(self.area, zone)):
                yield tiling, window
