"""Bundles: a folder with `manifest.json` and the ONNX graphs that it names."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, ValidationError

from skydew.answers import ModelId
from skydew.errors import BundleError
from skydew.validation import explain

FORMAT_VERSION = 1
MANIFEST_FILE = "manifest.json"
BUDGET_MS = 30.0
OBJECTIVE = 0.99
"""The share of eligible requests that must be answered within the budget."""

Task = Literal["detector", "ranker"]
Precision = Literal["int8", "float32"]
StrPath = str | os.PathLike[str]
FileName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]


class _Versioned(BaseModel):
    format_version: PositiveInt


class Latency(BaseModel):
    """Of the reference request, bytes in to bytes out, on one core."""

    p50_ms: float
    p99_ms: float
    machine: str


class Manifest(_Versioned):
    task: Task
    name: str
    version: str
    graphs: dict[Precision, FileName] = Field(min_length=1)
    checksums: dict[FileName, str]
    """SHA-256, by file."""
    classes: list[str] | None = None
    category_ids: list[int] | None = None
    """The classes' ids in the labels that the model was trained on."""
    score_threshold: float | None = None
    features: dict[str, Any] | None = None
    preprocessing: dict[str, Any] = {}
    training_data: dict[str, str] = {}
    accuracy: dict[str, float] = {}
    latency: Latency | None = None


class ImagePreprocessing(BaseModel):
    """A detector's `preprocessing`."""

    input_scale: PositiveFloat
    pad_multiple: PositiveInt = 32
    ground_resolution: PositiveFloat | None = None


def default_folder() -> Path:
    """Where the shipped bundles are: inside an installed package, or beside it in a checkout."""
    package = Path(__file__).parent
    inside = package / "models" / "pretrained"
    return inside if inside.is_dir() else package.parent / "models" / "pretrained"


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@dataclass(frozen=True)
class Bundle:
    """A bundle in memory, so that what was verified is what runs."""

    manifest: Manifest
    graphs: dict[Precision, bytes]

    @property
    def model(self) -> ModelId:
        return ModelId(self.manifest.name, self.manifest.version)

    @classmethod
    def read(cls, folder: StrPath) -> "Bundle":
        """Read and verify."""
        folder = Path(folder)
        try:
            text = (folder / MANIFEST_FILE).read_bytes()
            version = _Versioned.model_validate_json(text).format_version
            if version > FORMAT_VERSION:
                raise BundleError(f"{folder} has bundle format {version}; upgrade Skydew to read it")
            manifest = Manifest.model_validate_json(text)
            graphs = {kind: (folder / file).read_bytes() for kind, file in manifest.graphs.items()}
        except OSError as error:
            raise BundleError(f"{folder} is not a whole bundle: {error.filename}: {error.strerror}") from error
        except ValidationError as error:
            raise BundleError(f"{folder / MANIFEST_FILE}: {explain(error)}") from error
        for kind, file in manifest.graphs.items():
            if checksum(graphs[kind]) != manifest.checksums.get(file):
                raise BundleError(f"{folder / file} does not match its checksum; copy or export it again")
        return cls(manifest, graphs)

    @classmethod
    def of_task(cls, task: Task, folder: StrPath | None) -> "Bundle":
        """The bundle in `folder`, or the task's default one."""
        bundle = cls.read(default_folder() / task if folder is None else folder)
        if bundle.manifest.task != task:
            raise BundleError(f"{folder} holds a {bundle.manifest.task}, not a {task}")
        return bundle
