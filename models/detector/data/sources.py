"""A recipe's labelled images, in terms of one list of classes."""

import hashlib
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, count
from typing import NamedTuple, Self

import numpy as np

from skydew.detection.imagery.image import Rendering
from skydew.errors import InvalidValueError
from skydew.models.detector.data.holdout import hold_out
from skydew.models.detector.data.model_labels import model_labelled
from skydew.models.detector.data.trained_on import sampled_bytes
from skydew.models.detector.labels import read_backgrounds, read_labels
from skydew.models.detector.labels.dataset import LabelledImage, LabelledSet
from skydew.models.detector.labels.source import LabelSource
from skydew.models.detector.recipe import DetectorRecipe, FurtherSource, TrainingSource

_log = logging.getLogger(__name__)
_SAMPLED_IN_ALL, _LEAST_SAMPLE = 256 << 20, 16 << 10


class TrainingSet(NamedTuple):
    """One set of training images, with its share of the crops and the scale that it is resampled by."""

    images: list[LabelledImage]
    share: float
    scale: float
    teacher: int = 0
    """0 for the recipe's teacher, and from 1 for those in `Data.source_teachers`."""


def _has_objects(images: Sequence[LabelledImage]) -> bool:
    return any((~image.ignored).any() for image in images)


def _incomplete_in(source: LabelSource, present: set[str]) -> list[str]:
    """Return the classes that may be unlabelled in an image whose labels hold those `present`, in lower case."""
    if not isinstance(source, TrainingSource):
        return source.incomplete
    beside = [name for name, other in source.incomplete_beside.items() if other.casefold() in present]
    absent = [name for name in source.incomplete_unless_labelled if name.casefold() not in present]
    return [*source.incomplete, *beside, *absent]


def in_terms_of(
    labels: LabelledSet, source: LabelSource, classes: list[str], unlabelled: Sequence[str], without: Sequence[str]
) -> list[LabelledImage]:
    """Return a source's images, with classes counted as the model counts them and the incomplete ones marked.

    The objects of the classes in `without` are left out.
    """
    known = {name.casefold(): index for index, name in enumerate(classes)}
    dropped = {name.casefold() for name in without}
    named = _incomplete_in(source, set())
    if isinstance(source, TrainingSource):
        named = [*named, *source.incomplete_beside, *source.incomplete_beside.values()]
    if unknown := [name for name in named if name.casefold() not in known.keys() | dropped]:
        raise InvalidValueError(f"{source.labels}: incomplete names {unknown[0]!r}, but the classes are {classes}")

    def marked(image: LabelledImage) -> LabelledImage:
        present = {classes[label].casefold() for label in image.classes}
        names = [name.casefold() for name in (*_incomplete_in(source, present), *unlabelled)]
        return replace(image, incomplete=tuple(known[name] for name in names if name not in dropped))

    if own := {name: "" for name in labels.classes if name.casefold() in dropped}:
        labels = labels.renamed(own)
    return [marked(image) for image in labels.in_terms_of(classes)]


def _check_without(without: list[str], classes: list[str], labelled: Iterable[str]) -> None:
    """Refuse to leave out a class that neither the model nor its labels have."""
    if unknown := {name.casefold() for name in without} - {name.casefold() for name in (*classes, *labelled)}:
        raise InvalidValueError(f"data.without names {min(unknown)!r}, but the classes are {classes}")


def _category_ids(labels: LabelledSet, classes: list[str]) -> list[int] | None:
    """Return a COCO file's own id for each class. The classes that it lacks get the numbers after its last."""
    ids = labels.category_ids
    if ids.keys().isdisjoint(classes):
        return None
    unused = count(max(ids.values()) + 1)
    return [ids[name] if name in ids else next(unused) for name in classes]


@dataclass(frozen=True)
class Sources:
    """All the labelled images of a recipe, for training and for validation."""

    classes: list[str]
    training: list[TrainingSet]
    validation_sets: list[list[LabelledImage]]
    category_ids: list[int] | None
    unlabelled: list[str]
    """Classes that no source labels."""

    @classmethod
    def read(cls, recipe: DetectorRecipe, classes: list[str] | None = None, kept: Sequence[str] = ()) -> Self:
        """Read a recipe's labels.

        By default the classes are those of the training labels, and any `kept` ones that they lack.
        """
        data, rendering = recipe.data, Rendering(recipe.data.bands, recipe.data.value_range)
        stated = data.training_sources
        sets = [read_labels(data.located(source), rendering) for source in stated]
        if data.unlabelled:
            taught = model_labelled(data.located(data.unlabelled), rendering, recipe.run_folder / "model-labels")
            known = {name.casefold() for name in taught.classes}
            # The teacher cannot vouch for the absence of what it does not know.
            unknown = [name for labels in sets for name in labels.classes if name.casefold() not in known]
            at = len(sets) if data.train else 0
            stated.insert(
                at, FurtherSource(labels=data.unlabelled.images, share=data.unlabelled.share, incomplete=unknown)
            )
            sets.insert(at, taught)
        labelled = {name.casefold(): name for labels in reversed(sets) for name in labels.classes}
        classes = classes or sorted(({name.casefold(): name for name in kept} | labelled).values(), key=str.casefold)
        _check_without(data.without, classes, labelled)
        classes = data.remaining(classes)
        unlabelled = [name for name in classes if name.casefold() not in labelled]
        shares = [source.share for source in stated[1:] if isinstance(source, FurtherSource)]
        shares.insert(0, 1 - sum(shares))
        images_of = partial(in_terms_of, classes=classes, unlabelled=unlabelled, without=data.without)
        teachers = [None, *data.source_teachers]
        training = [
            TrainingSet(images_of(labels, source), share, source.scale, teachers.index(source.teacher))
            for labels, source, share in zip(sets, stated, shares, strict=True)
        ]
        if not _has_objects(training[0].images):
            raise InvalidValueError(f"{stated[0].labels} holds no objects to learn")

        held_out = data.validation_sources
        checks = [read_labels(data.located(source), rendering) for source in held_out]
        validation_sets = list(map(images_of, checks, held_out))
        if not held_out:
            training[0].images[:], blocks = hold_out(training[0].images, data.validation_share)
            validation_sets = [blocks]
            if not data.train:
                _log.warning("validation is model-labelled, so it measures agreement with the teacher, not accuracy")
        validation = list(chain.from_iterable(validation_sets))
        if not _has_objects(validation):
            raise InvalidValueError(f"{[*held_out, *stated][0].labels} holds no objects to validate on")
        if data.backgrounds:
            training[0].images.extend(read_backgrounds(data.root / data.backgrounds, rendering))
        if shared := {image.key for source in training for image in source.images} & {i.key for i in validation}:
            _log.warning("%d validation images are training images too; scores will flatter", len(shared))
        return cls(classes, training, validation_sets, _category_ids((checks or sets)[0], classes), unlabelled)

    @property
    def validation(self) -> list[LabelledImage]:
        return list(chain.from_iterable(self.validation_sets))

    @property
    def training_images(self) -> list[LabelledImage]:
        return [image for source in self.training for image in source.images]

    @property
    def fingerprint(self) -> str:
        """A hash of the labels, and the images' names, sizes and sampled bytes. It is the same for a copy elsewhere."""
        digest, images = hashlib.sha256(), (*self.training_images, *self.validation)
        paths = dict.fromkeys(image.path for image in images)
        for path in paths:
            for piece in sampled_bytes(path, max(_SAMPLED_IN_ALL // len(paths), _LEAST_SAMPLE)):
                digest.update(piece)
        for image in images:
            digest.update(ascii((image.path.name, image.path.stat().st_size)).encode())
            for column in (image.boxes, image.classes, image.ignored, *(image.outlines or ())):
                digest.update(np.asarray(column).tobytes())
        return digest.hexdigest()

    @property
    def have_outlines(self) -> bool:
        return any(image.outlined.any() for image in self.training_images)
