"""A recipe's labelled images, in terms of one list of classes."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from skydew.detection.imagery.image import Rendering
from skydew.errors import InvalidValueError
from skydew.models.detector.blocks import hold_out
from skydew.models.detector.labels import read_backgrounds, read_labels
from skydew.models.detector.labels.dataset import LabelledImage, LabelledSet
from skydew.models.detector.recipe import Data, LabelSource, TrainingSource

_log = logging.getLogger(__name__)


class Source(NamedTuple):
    images: list[LabelledImage]
    share: float
    scale: float


def _has_objects(images: Sequence[LabelledImage]) -> bool:
    return any((~image.ignored).any() for image in images)


def _in_terms_of(
    labels: LabelledSet, source: LabelSource, classes: list[str], unlabelled: list[str]
) -> list[LabelledImage]:
    known = {name.casefold(): index for index, name in enumerate(classes)}
    if unknown := [name for name in source.incomplete if name.casefold() not in known]:
        raise InvalidValueError(f"{source.labels}: incomplete names {unknown[0]!r}, but the classes are {classes}")
    incomplete = tuple(known[name.casefold()] for name in (*source.incomplete, *unlabelled))
    return [replace(image, incomplete=incomplete) for image in labels.in_terms_of(classes)]


@dataclass(frozen=True)
class Sources:
    classes: list[str]
    training: list[Source]
    validation: list[LabelledImage]
    category_ids: list[int] | None

    @classmethod
    def read(cls, data: Data, classes: list[str] | None = None, kept: Sequence[str] = ()) -> Self:
        """By default the classes are those of the training labels, and any `kept` ones that they lack."""
        stated: list[TrainingSource] = [data.train, *data.sources]
        rendering = Rendering(data.bands, data.value_range)
        sets = [read_labels(data.located(source), rendering) for source in stated]
        labelled = {name.casefold(): name for labels in reversed(sets) for name in labels.classes}
        classes = classes or sorted(({name.casefold(): name for name in kept} | labelled).values(), key=str.casefold)
        unlabelled = [name for name in classes if name.casefold() not in labelled]
        shares = [1 - sum(source.share for source in data.sources), *(source.share for source in data.sources)]
        training = [
            Source(_in_terms_of(labels, source, classes, unlabelled), share, source.scale)
            for labels, source, share in zip(sets, stated, shares, strict=True)
        ]
        if not _has_objects(training[0].images):
            raise InvalidValueError(f"{data.train.labels} holds no objects to learn")

        held_out = (
            data.validation if isinstance(data.validation, list) else [data.validation] if data.validation else []
        )
        checks = [read_labels(data.located(source), rendering) for source in held_out]
        validation = [
            image
            for labels, source in zip(checks, held_out, strict=True)
            for image in _in_terms_of(labels, source, classes, unlabelled)
        ]
        if not held_out:
            training[0].images[:], validation = hold_out(training[0].images, data.validation_share)
        if not _has_objects(validation):
            raise InvalidValueError(f"{[*held_out, data.train][0].labels} holds no objects to validate on")
        if data.backgrounds:
            training[0].images.extend(read_backgrounds(data.root / data.backgrounds, rendering))
        if shared := {image.key for source in training for image in source.images} & {i.key for i in validation}:
            _log.warning("%d validation images are training images too; scores will flatter", len(shared))
        ids = (checks or sets)[0].category_ids
        return cls(classes, training, validation, [ids[c] for c in classes] if ids.keys() >= set(classes) else None)

    @property
    def training_images(self) -> list[LabelledImage]:
        return [image for source in self.training for image in source.images]

    @property
    def have_outlines(self) -> bool:
        return any(image.outlines for image in self.training_images)
