"""SSRD, strict supervision regression distillation (Yang et al., 2022): copy only better boxes."""

import torch
from torch import Tensor
from torchvision.ops import box_iou

from skydew.models.detector.assignment import Assignment, Truth
from skydew.models.detector.losses import centerness, weighted_giou_loss
from skydew.models.detector.recipe import Selection


@torch.no_grad()
def _best_iou(boxes: Tensor, image: Tensor, truths: list[Truth]) -> Tensor:
    """[P]: each box's best IoU with any object of its own image."""
    best = torch.zeros(len(boxes), device=boxes.device)
    for index, truth in enumerate(truths):
        if len(truth.boxes):
            best[image == index] = box_iou(boxes[image == index], truth.boxes).amax(dim=1)
    return best


def regression_loss(
    student: Tensor,
    teacher: Tensor,
    anchors: Tensor,
    positives: Assignment,
    truths: list[Truth],
    selection: Selection = "strict",
    position_weights: bool = True,
) -> Tensor:
    """The GIoU loss between the boxes [B, A, 4] of student and teacher, at the selected positives."""
    at = (positives.image, positives.cell)
    student, teacher, anchors = student[at], teacher[at], anchors[positives.cell]
    p_s, p_t, p_a = (_best_iou(boxes, positives.image, truths) for boxes in (student, teacher, anchors))
    chosen = {"weak": p_t > p_a, "medium": p_t > p_s, "strict": (p_t > p_s) & (p_s > p_a)}[selection]
    weights = chosen.float()
    if position_weights:
        weights *= centerness((anchors[:, :2] + anchors[:, 2:]) / 2, positives.boxes)
    return weighted_giou_loss(student, teacher, weights)
