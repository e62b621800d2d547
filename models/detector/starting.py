"""What a user's labels hold, and the recipe that suits them."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from skydew.detection.objects.geometry import Floats
from skydew.errors import InvalidValueError
from skydew.models.detector.data.object_sizes import ground_resolution
from skydew.models.detector.labels.dataset import LabelledSet
from skydew.models.detector.recipe import Architecture

_SHIPPED_SCALE = 0.625
# In the network's pixels. Its finest cells are 8 apart, and an object must fit a crop with room around it.
_SHORTEST, _LONGEST = 12, 160
# Above this, a 512 px tile misses the budget on common processors.
FASTEST_SCALE = 0.75
_LEAST_STEPS, _MOST_STEPS, _STEPS_PER_OBJECT = 400, 3000, 1.5
# A model that saw only sharp crops fails on imagery that is coarser than its own.
_BLURRED_SHARE = 0.4
# Among fewer, the held-out objects would pick a checkpoint by chance, so the last is kept.
_OBJECTS_TO_CHOOSE_BY = 250
# Fewer show too little variety for new batch-norm statistics, and too few sizes. They also need fewer pixels a step.
_FEW_OBJECTS, _FEW_OBJECTS_ZOOM = 50, 2.0
# A network that does not start from the shipped one has its shape, so that it is as fast, but trains longer.
_SHIPPED_SHAPE = {
    "widths": [32, 64, 128, 192],
    "blocks": [1, 2, 2, 2],
    "stem_kernel": 5,
    "pyramid_channels": 64,
    "freeze_stem": False,
}
AFRESH_STEPS = 3

Start = Literal["default", "imagenet", "scratch"]
TERMS: dict[Start, str] = {
    "default": "It starts from the shipped detector, so it is for research only. See --start for other ways.",
    "imagenet": "It starts from timm's ResNet-18: Apache 2.0, trained on ImageNet, whose images are for research only.",
    "scratch": "It starts from no weights, so only your own data's terms apply. State them in data.terms.",
}


def choose_scale(lengths: Floats) -> float:
    """Choose the shipped scale, unless the small or the large objects need another. If both do, it lies between."""
    short, long = np.percentile(lengths, (10, 90))
    least, most = _SHORTEST / short, _LONGEST / long
    scale = np.clip(_SHIPPED_SCALE, least, most) if least <= most else np.sqrt(least * most)
    return float(np.clip(round(scale * 8) / 8, 0.125, 4))


def _lengths(labels: LabelledSet) -> tuple[Floats, Floats]:
    rows = np.concatenate([np.column_stack([each.classes, each.lengths()])[~each.ignored] for each in labels.images])
    if not len(rows):
        raise InvalidValueError("the labels hold no objects to learn")
    return rows[:, 0], rows[:, 1]


def describe(labels: LabelledSet) -> Iterator[str]:
    (classes, lengths), resolution = _lengths(labels), ground_resolution(labels.images)
    files = {image.path for image in labels.images}
    yield f"Images: {len(files):,}" + (f", at {resolution:g} m a pixel" if resolution else "")
    for index, name in enumerate(labels.classes):
        if len(own := lengths[classes == index]):
            short, middle, long = np.percentile(own, (10, 50, 90))
            metres = f" ({short * resolution:.3g} to {long * resolution:.3g} m)" if resolution else ""
            usual = f"{short:.0f} to {long:.0f} px long{metres}"
            yield f"{name}: {len(own):,} objects; most are {usual}, and the median is {middle:.0f} px"


def suited_settings(labels: LabelledSet | None, start: Start = "default", keep_classes: bool = False) -> dict[str, Any]:
    """Choose a recipe's tables.

    From the shipped detector, only the network's scale is set, as the rest is inherited.
    """
    lengths = _lengths(labels)[1] if labels else None
    steps = 600
    if lengths is not None:
        steps = int(np.clip(round(_STEPS_PER_OBJECT * len(lengths), -2), _LEAST_STEPS, _MOST_STEPS))
    scale = _SHIPPED_SCALE if lengths is None else choose_scale(lengths)
    are_small = lengths is not None and np.percentile(lengths, 90) * scale < _LONGEST / 2
    settings: dict[str, Any] = {
        "keep_classes": keep_classes,
        "augmentation": {"crop": 224 if are_small else 320, "blur": _BLURRED_SHARE},
        "training": {"batch_size": 8},
    }
    if start == "default":
        settings["start_from"] = "default"
        settings["network"] = dict.fromkeys(Architecture.model_fields) | {"input_scale": scale}
        if lengths is not None and len(lengths) < _FEW_OBJECTS and not keep_classes:
            settings["keep_statistics"] = True
            settings["augmentation"] |= {"crop": 160 if are_small else 224, "zoom": _FEW_OBJECTS_ZOOM}
            settings["training"]["batch_size"] = 4
    else:
        steps *= AFRESH_STEPS
        settings["network"] = _SHIPPED_SHAPE | {"input_scale": scale, "pretrained": start == "imagenet"}
        settings["training"] |= {"optimizer": "muon", "learning_rate": 3e-3}
    keeps_last = lengths is not None and len(lengths) < _OBJECTS_TO_CHOOSE_BY
    settings["training"] |= {"steps": steps, "validate_every": steps if keeps_last else steps // 4}
    return settings
