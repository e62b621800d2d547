"""SAHI's sliced prediction with its own wrapper of Ultralytics, whose graph runs on every core."""

import json
from pathlib import Path

import typer
from sahi import AutoDetectionModel
from sahi.predict import get_sliced_prediction

_SLICE = 512


def main(scene: str, output: str, graph: str, side: int, threshold: float) -> None:
    model = AutoDetectionModel.from_pretrained(
        "ultralytics", graph, task="obb", image_size=side, confidence_threshold=threshold, device="cpu"
    )
    # Its slices overlap by a fifth, as Skydew's tiles do.
    result = get_sliced_prediction(scene, model, _SLICE, _SLICE, perform_standard_pred=False, verbose=0)
    Path(output).write_text(json.dumps({"features": result.to_coco_annotations()}, default=float), encoding="utf-8")


if __name__ == "__main__":
    typer.run(main)
