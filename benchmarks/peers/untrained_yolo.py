"""Builds a YOLO from its architecture alone. As a command, it exports YOLO26n-OBB for the comparison."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import typer
from PIL import Image
from ultralytics import YOLO
from ultralytics.nn.tasks import yaml_model_load
from ultralytics.utils import YAML

# As in the published weights, which are DOTA's. The architecture's own 80 would widen its head.
_CLASSES = 15


def build(architecture: str, side: int, images: list[str]) -> Any:
    """Build a model whose norms are fitted to the named images.

    Otherwise the signal fades from layer to layer, and all scores are alike.
    """
    torch.manual_seed(0)
    model: Any = YOLO(architecture)
    pixels = np.array([Image.open(image).convert("RGB").resize((side, side)) for image in images])
    for module in model.model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
            torch.nn.init.constant_(module.weight, 0.5)
    with torch.no_grad():
        model.model.train()(torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255)
        for key, weight in model.model.named_parameters():
            if "cv3." in key and key.endswith(".2.bias"):
                weight.fill_(-3)
            elif "cv3." in key and key.endswith(".2.weight"):
                weight.mul_(2)
    model.model.eval()
    return model


def main(side: int, objects: int, images: list[str]) -> None:
    """Write yolo26n-obb.onnx here, which finds so many objects in every tile.

    It has no suppression, so weights change its cost only through the number of objects. Left to a threshold, random
    ones find hundreds in one tile and none in the next.
    """
    architecture = Path("yolo26n-obb.yaml").absolute()
    YAML.save(architecture, yaml_model_load(architecture.name) | {"nc": _CLASSES})
    model = build(str(architecture), side, images)
    head = model.model.model[-1]
    for boxes, classes in zip(head.one2one_cv2, head.one2one_cv3, strict=True):
        # Its bias alone gives boxes of four cells a side, where random weights give negative ones too.
        torch.nn.init.zeros_(boxes[-1].weight)
        # Scores then lie around a half, so the best always pass the threshold.
        torch.nn.init.normal_(classes[-1].weight, std=0.001)
        torch.nn.init.zeros_(classes[-1].bias)
    model.export(format="onnx", imgsz=side, simplify=False, nms=False, max_det=objects)


if __name__ == "__main__":
    typer.run(main)
