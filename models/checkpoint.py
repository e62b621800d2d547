"""Checkpoints: tensors and plain values only, so they load with `weights_only=True`."""

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from skydew.errors import InvalidValueError
from skydew.files import replacing

FORMAT_VERSION = 1
STUDENT_FILE = "student.pt"


@dataclass
class Checkpoint:
    """`weights` are named by part: `student.*` is the network being trained, even a teacher-to-be."""

    task: str
    recipe: dict[str, Any]
    learned: dict[str, Any]
    """What the data decided: classes or features."""
    weights: dict[str, Tensor]
    step: int
    metrics: dict[str, float]
    resume: dict[str, Any] | None = None

    def part(self, name: str) -> dict[str, Tensor]:
        prefix = f"{name}."
        return {k.removeprefix(prefix): v for k, v in self.weights.items() if k.startswith(prefix)}

    def save(self, path: Path) -> None:
        with replacing(path) as scratch, scratch.open("wb") as file:
            torch.save({"format_version": FORMAT_VERSION, **vars(self)}, file)

    @classmethod
    def load(cls, path: Path, task: str | None = None) -> "Checkpoint":
        """Read a checkpoint, or the best one in a run's folder."""
        if path.is_dir():
            path = path / "best.pt"
        if not path.is_file():
            raise InvalidValueError(f"{path}: no such checkpoint; train it first")
        try:
            stored = torch.load(path, map_location="cpu", weights_only=True)
            version = stored.pop("format_version")
            if version > FORMAT_VERSION:
                raise InvalidValueError(f"{path} has format {version}; upgrade Skydew to read it")
            checkpoint = cls(**stored)
        except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError, TypeError) as error:
            raise InvalidValueError(f"{path} is damaged, or is not a Skydew checkpoint") from error
        if task and checkpoint.task != task:
            raise InvalidValueError(f"{path} holds a {checkpoint.task}, not a {task}")
        return checkpoint


def load_start(path: Path, task: str) -> Checkpoint:
    """The checkpoint that a recipe's `start_from` names."""
    if path == Path("default"):
        path = Path(__file__).parent / "pretrained" / task / STUDENT_FILE
    return Checkpoint.load(path, task)
