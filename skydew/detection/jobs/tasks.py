"""A job's tasks and their results. They can be pickled."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from skydew.answers import Notice
from skydew.detection.engine.plan import PlannedTile
from skydew.detection.engine.tiles import TileResult
from skydew.detection.geography.georeference import Placement, Plain, Points
from skydew.detection.imagery.content import Content
from skydew.detection.imagery.photo_tags import PhotoTags
from skydew.detection.jobs.inputs import InputFile
from skydew.detection.mosaics.layout import Mosaic
from skydew.detection.photos.photo import Photo
from skydew.detection.scales.estimate import Estimate
from skydew.detection.scales.planning import Ground

Input = InputFile | Mosaic
"""A file, or many files as one image."""


class Traits(msgspec.Struct, frozen=True, omit_defaults=True):
    """What decides whether a file is searched together with others."""

    content: Content = "colour"
    date: str | None = None
    photo: PhotoTags | None = None
    """Of a photo that has no georeferencing."""


class Header(msgspec.Struct):
    """What is known of an image before it is searched. The record stores it as JSON."""

    width: int
    height: int
    dtype: str
    placement: Plain | None
    value_range: tuple[float, float] | None
    warnings: list[Notice]
    ground: Ground | None = None
    fingerprint: str | None = None
    """Of the remote files behind it, if it has any."""
    estimate: Estimate | None = None
    """What its objects told, if it was surveyed."""
    camera: str = ""
    """The make and the model, if it names them."""
    traits: Traits = Traits()
    has_traits: bool = False
    """A record need not have them. The job then opens the file again, and adds them."""

    @property
    def photo(self) -> Photo | None:
        return Photo(self.width, self.height, self.traits.photo) if self.traits.photo else None

    @property
    def is_map(self) -> bool:
        """Say whether its own georeferencing puts it on the ground."""
        return bool(self.placement and self.ground and not self.traits.photo)

    def place(self) -> Placement | None:
        """Give where the image lies, if that is known."""
        return Placement.from_plain(self.placement) if self.placement else None

    def is_of_same_image(self, other: "Header") -> bool:
        """Compare a recorded header with a fresh one. A record need not have a fingerprint."""
        same_size = (self.width, self.height, self.dtype) == (other.width, other.height, other.dtype)
        # As JSON, in which the record has turned tuples into lists.
        same_place = msgspec.json.encode(self.placement) == msgspec.json.encode(other.placement)
        return same_size and same_place and self.fingerprint in (None, other.fingerprint)


class HeaderTask(NamedTuple):
    """A task to read an image's header and choose its stretch. A search of only one tile is done at once."""

    key: str
    """Names the image in the record. It changes when the file does."""
    source: Input
    is_part: bool = False
    """Only the header is read of a file that is part of a mosaic."""
    recorded: Header | None = None
    """Of a file on which work was done. If it is still that image, the task gives only its traits."""


class FingerprintTask(NamedTuple):
    """A task to take an image's fingerprint again, once it has been searched."""

    key: str
    source: InputFile


class TileTask(NamedTuple):
    """A task to search one tile."""

    key: str
    source: Input
    planned: PlannedTile
    value_range: tuple[float, float] | None


class FeatureTask(NamedTuple):
    """A task to find a photo's features."""

    key: str
    source: InputFile
    header: Header


class MatchTask(NamedTuple):
    """A task to find the tie points of two photos, from their features."""

    key: str
    other_key: str
    features: bytes
    other_features: bytes


Task = HeaderTask | FingerprintTask | TileTask | FeatureTask | MatchTask


class TaskResult(NamedTuple):
    """What a task adds to the record, or the fault that stopped it."""

    key: str
    header: Header | None = None
    tiles: Sequence[TileResult] = ()
    fault: str | None = None
    warnings: Sequence[Notice] = ()
    """Some arise only as pixels are read."""
    is_unplaced: bool = False
    """Whether the fault is only that the image has no place on the map."""
    traits: Traits | None = None
    fingerprint: str | None = None
    features: bytes | None = None
    ties: tuple[str, Points] | None = None
    """The other photo's key, and the tie points with it."""
