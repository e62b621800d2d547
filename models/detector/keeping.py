"""Keeping the classes that a fine-tuning's labels lack, by imitating the network that it started from."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from skydew.models.detector.assignment import Assignment
from skydew.models.detector.network import DetectorNetwork, Prediction

_CLASS_WEIGHT, _BOX_WEIGHT = 0.5, 2.0


class Keeper(nn.Module):
    """Learning without forgetting (Li and Hoiem, 2016). Logits say much even of images without such objects."""

    def __init__(self, start: DetectorNetwork, rows: dict[int, int]) -> None:
        """`rows` maps each kept class of the student to the start's."""
        super().__init__()
        self.start, self._own, self._other = start.requires_grad_(False), list(rows), list(rows.values())

    def forward(self, student: Prediction, pixels: Tensor, positives: Assignment) -> dict[str, Tensor]:
        start: Prediction = self.start.eval()(pixels)
        # A new object's cells are the new class's to shape.
        free = torch.ones_like(start.logits[..., :1]).index_put(
            (positives.image, positives.cell), start.logits.new_zeros(())
        )
        classes = (student.logits[..., self._own] - start.logits[..., self._other]).square()
        boxes = functional.smooth_l1_loss(
            student.boxes / student.strides, start.boxes / start.strides, reduction="none"
        )
        terms = {"kept class": _CLASS_WEIGHT * (free * classes).mean(), "kept box": _BOX_WEIGHT * (free * boxes).mean()}
        if student.rectangles is not None and start.rectangles is not None:
            terms["kept rectangle"] = _BOX_WEIGHT * (free * (student.rectangles - start.rectangles).square()).mean()
        return terms
