"""An audit's GeoPackage. It has three layers.

- `cells` are to be checked. A person ticks `checked` on each.
- `objects` are the detections in those cells. A person corrects them.
- `detected` are all the detections, as they were made.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyogrio
from numpy.typing import NDArray
from pyogrio.errors import DataSourceError

from skydew.detection.geography.vectors import Layer
from skydew.errors import InvalidValueError

CELLS, OBJECTS, DETECTED = "cells", "objects", "detected"
SAMPLE, UNSURE = "sample", "unsure"
"""Why a cell was chosen: at random, or where the model is least sure. Only the first kind can estimate a total."""


def is_audit(path: Path) -> bool:
    if path.suffix.lower() == ".gpkg" and path.is_file():
        with suppress(DataSourceError):
            return {CELLS, OBJECTS, DETECTED} <= set(pyogrio.list_layers(path)[:, 0])
    return False


def _require(layer: Layer, path: Path, *fields: str) -> Layer:
    if missing := [name for name in fields if name not in layer.fields]:
        raise InvalidValueError(f"{path}: the layer {layer.name} has lost its field {missing[0]}")
    return layer


def _with_tidy_labels(objects: Layer, classes: list[str], path: Path) -> Layer:
    """In the audit's own spelling. An object that was drawn without one is of the only class, if there is one."""
    known = {name.casefold(): name for name in classes}
    labels = [(label or "").strip() for label in objects.fields["label"].tolist()]
    if "" in labels and len(classes) > 1:
        feature = objects.ids[labels.index("")]
        raise InvalidValueError(
            f"{path}: feature {feature} of {OBJECTS} has no label; give one of {', '.join(classes)}"
        )
    tidy = [known.get(label.casefold(), label) if label else classes[0] for label in labels]
    return replace(objects, fields=objects.fields | {"label": np.array(tidy, object)})


@dataclass(frozen=True)
class Audit:
    """An audit that has been checked, in whole or in part."""

    cells: Layer
    objects: Layer
    detected: Layer
    classes: list[str]

    @classmethod
    def read(cls, path: Path) -> Self:
        if not is_audit(path):
            raise InvalidValueError(f"{path} is not an audit; to draw cells from detections, add --output AUDIT.gpkg")
        cells, objects, detected = (Layer.read(Path(f"{path}:{name}")) for name in (CELLS, OBJECTS, DETECTED))
        _require(cells, path, "checked", "chosen_as", "chance")
        _require(objects, path, "label")
        _require(detected, path, "label")
        classes = str(cells.metadata.get("classes") or "").split(",")
        classes = classes if all(classes) else sorted(set(detected.fields["label"]))
        audit = cls(cells, _with_tidy_labels(objects, classes, path), detected, classes)
        if not audit.is_checked.any():
            raise InvalidValueError(
                f"{path}: no cell is checked; correct its {OBJECTS}, then tick `checked` in {CELLS}"
            )
        return audit

    @property
    def is_checked(self) -> NDArray[np.bool_]:
        return np.asarray(np.nan_to_num(self.cells.fields["checked"].astype(float)) > 0)

    def checked_cells(self) -> Layer:
        return self.cells.take(self.is_checked)
