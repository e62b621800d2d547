"""The student with all that only training needs: its teacher, its adapters and the loss terms."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn

from skydew.errors import InvalidValueError
from skydew.models.detector.assignment import anchor_boxes
from skydew.models.detector.data.batches import Batch
from skydew.models.detector.distillation.class_retention import Keeper
from skydew.models.detector.distillation.mcfi import imitation_loss
from skydew.models.detector.distillation.ssrd import regression_loss
from skydew.models.detector.losses import detection_loss, quality_focal_loss
from skydew.models.detector.network.detector import DetectorNetwork, Prediction
from skydew.models.detector.network.head import cells
from skydew.models.detector.network.inheritance import least_squares
from skydew.models.detector.recipe import Distillation
from skydew.models.distributed import normaliser

_SHARED_WITH_TEACHER = ("levels", "anchor_scale", "input_scale")


class DetectorTraining(nn.Module):
    """Maps a batch to weighted loss terms: detection alone, or with ARSD."""

    def __init__(
        self,
        student: DetectorNetwork,
        teacher: DetectorNetwork | None = None,
        settings: Distillation | None = None,
        keeper: Keeper | None = None,
        source_teachers: Sequence[DetectorNetwork] = (),
        keep_statistics: bool = False,
    ) -> None:
        super().__init__()
        self.student, self.teacher, self._settings, self.keeper = student, teacher, settings, keeper
        self.source_teachers = nn.ModuleList(source_teachers).requires_grad_(False)
        # Statistics of the new images alone would spoil the kept classes in theirs.
        self._keeps_statistics = keep_statistics or keeper is not None
        if teacher is None:
            return
        own, other = student.architecture, teacher.architecture
        for shared in _SHARED_WITH_TEACHER:
            if getattr(own, shared) != getattr(other, shared):
                raise InvalidValueError(f"network.{shared} must be the teacher's, {getattr(other, shared)}")
        for shared in (*_SHARED_WITH_TEACHER, "pyramid_channels"):
            if any(getattr(each.architecture, shared) != getattr(other, shared) for each in source_teachers):
                raise InvalidValueError(f"a source's teacher must have the {shared} of distillation.teacher")
        teacher.requires_grad_(False)
        self.adapters = nn.ModuleList(
            nn.Conv2d(own.pyramid_channels, other.pyramid_channels, 1) for _ in range(own.levels)
        )

    @torch.no_grad()
    def fit_adapters(self, pixels: Tensor) -> None:
        """Fit the adapters by least squares.

        Random ones would spend the first steps pulling the student away from what it starts with.
        """
        assert self.teacher is not None
        own, other = self.train().student(pixels), self.teacher(pixels)
        for adapter, *maps in zip(self.adapters, own.maps, other.maps, strict=True):
            inputs, targets = (cells(level).flatten(0, 1) for level in maps)
            fitted = least_squares(nn.functional.pad(inputs, (0, 1), value=1), targets)
            adapter.load_state_dict({"weight": fitted[:, :-1, None, None], "bias": fitted[:, -1]})

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.teacher:
            self.teacher.eval()
        self.source_teachers.eval()
        if not self.student.backbone.conv1.weight.requires_grad:
            self.student.backbone.bn1.eval()
        if self._keeps_statistics:
            self.student.eval()
        return self

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        student: Prediction = self.student(batch.pixels)
        terms = detection_loss(student, batch.positives)
        if self.keeper:
            terms |= self.keeper(self.student, student, batch)
        if self.teacher and self._settings:
            terms |= self._distillation(student, self._teachers_prediction(batch), batch, self._settings)
        return terms

    def _teachers_prediction(self, batch: Batch) -> Prediction:
        """Run each teacher on its own crops, and join their predictions."""
        assert self.teacher is not None
        if not any(batch.teachers):
            return self.teacher.forward(batch.pixels)
        parts: list[Prediction] = []
        crops_seen: list[int] = []
        for number, teacher in enumerate([self.teacher, *self.source_teachers]):
            if own := [crop for crop, chosen in enumerate(batch.teachers) if chosen == number]:
                parts.append(teacher(batch.pixels[own]))
                crops_seen += own
        batch_order = torch.tensor(crops_seen).argsort()
        return parts[0]._replace(
            maps=[torch.cat(level)[batch_order] for level in zip(*(part.maps for part in parts), strict=True)],
            logits=torch.cat([part.logits for part in parts])[batch_order],
            boxes=torch.cat([part.boxes for part in parts])[batch_order],
        )

    def _distillation(
        self, student: Prediction, teacher: Prediction, batch: Batch, settings: Distillation
    ) -> dict[str, Tensor]:
        positives, mask = batch.positives, batch.imitated
        terms = {}
        if settings.feature_weight:
            pairs = zip(self.adapters, student.maps, strict=True)
            adapted = torch.cat([cells(adapter(level)) for adapter, level in pairs], dim=1)
            wanted = torch.cat([cells(level) for level in teacher.maps], dim=1)
            terms["feature imitation"] = settings.feature_weight * imitation_loss(adapted, wanted, mask)
        if settings.class_weight:
            terms["class imitation"] = settings.class_weight * imitation_loss(student.logits, teacher.logits, mask)
        if settings.box_weight:
            terms["box distillation"] = settings.box_weight * regression_loss(
                student.boxes,
                teacher.boxes,
                anchor_boxes(student.centres, student.strides, self.student.architecture.anchor_scale),
                positives,
                batch.objects,
                settings.selection,
                settings.position_weights,
            )
        if settings.soft_label_weight:
            soft = quality_focal_loss(student.logits, teacher.logits.sigmoid()).sum()
            terms["soft label"] = settings.soft_label_weight * soft / normaliser(torch.ones_like(positives.cell).sum())
        return terms
