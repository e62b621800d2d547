"""Training a detector from a recipe."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from skydew.bundle import ImagePreprocessing
from skydew.cores import usable_cores
from skydew.detection.imagery.pixels import Pixels
from skydew.detection.objects.geometry import Floats
from skydew.detection.objects.scanning import Scanner
from skydew.errors import InvalidValueError
from skydew.models.checkpoint import Checkpoint, load_start
from skydew.models.detector.data.batches import Batch, Batches
from skydew.models.detector.data.sources import Sources
from skydew.models.detector.distillation.arsd import DetectorTraining
from skydew.models.detector.distillation.class_retention import Keeper
from skydew.models.detector.evaluation.scoring import evaluate
from skydew.models.detector.network.detector import DetectorNetwork, architecture_of, for_classes
from skydew.models.detector.network.inheritance import can_inherit, inherit
from skydew.models.detector.recipe import Architecture, DetectorRecipe
from skydew.models.distributed import local_world_size, own_share
from skydew.models.loop import choose_device

_INHERITANCE_CROPS, _ADAPTER_CROPS = 128, 32
_MOST_WORKERS = 16


def torch_scanner(network: DetectorNetwork, bf16: bool = False) -> Scanner:
    """The serving path, with a torch network in place of the graph."""
    device = network.backbone.conv1.weight.device

    @torch.no_grad()
    def infer(pixels: Pixels) -> list[Floats]:
        with torch.autocast(device.type, torch.bfloat16, enabled=bf16):
            prediction = network(torch.tensor(pixels[None], device=device))
        return [output[0].cpu().numpy() for output in prediction.outputs()]

    return Scanner(infer, ImagePreprocessing(input_scale=network.architecture.input_scale))


def _shapes(network: DetectorNetwork) -> dict[str, torch.Size]:
    return {name: weight.shape for name, weight in network.state_dict().items()}


class DetectorJob:
    """What the training loop needs of a detector."""

    task = "detector"

    def __init__(self, recipe: DetectorRecipe) -> None:
        self._start = load_start(recipe.start_from, self.task) if recipe.start_from else None
        kept = self._start.learned["classes"] if self._start and recipe.keep_classes else ()
        self._recipe, self._sources = recipe, Sources.read(recipe, kept=kept)
        self._classes, self.data_fingerprint = self._sources.classes, self._sources.fingerprint
        self.learned: dict[str, Any] = {"classes": self._classes}
        recipe.network = self._architecture()
        count = recipe.training.batch_size
        self._batches = Batches(recipe, self._sources, range(count)[own_share(count)])

        teacher = self._load_teacher(recipe.distillation.teacher) if recipe.distillation else None
        source_teachers = [self._load_teacher(path) for path in recipe.data.source_teachers]
        torch.manual_seed(recipe.training.seed)
        student = DetectorNetwork(recipe.network, len(self._classes))
        self._inherits = bool(recipe.distillation and recipe.distillation.inherit)
        if recipe.network.freeze_stem and (recipe.network.pretrained or self._start or self._inherits):
            student.backbone.conv1.requires_grad_(False)
            student.backbone.bn1.requires_grad_(False)
        self.module = DetectorTraining(
            student, teacher, recipe.distillation, self._keeper(), source_teachers, recipe.keep_statistics
        )

    def _architecture(self) -> Architecture:
        """Settle the network's shape.

        What the recipe leaves open comes from the run being resumed, else from `start_from` and the labels.
        """
        recipe, last = self._recipe, self._recipe.run_folder / "last.pt"
        given = dict(self._start.recipe["network"]) if self._start else {}
        given["rectangles"] = self._sources.have_outlines
        if last.exists():
            given |= architecture_of(Checkpoint.load(last, self.task)).model_dump(include=set(given))
        return Architecture.model_validate(given | recipe.network.model_dump(exclude_unset=True))

    def _load_teacher(self, path: Path) -> DetectorNetwork:
        """Load a teacher that scores the student's classes and no others."""
        checkpoint = load_start(path, self.task)
        known = {name.casefold() for name in checkpoint.learned["classes"]}
        if not known.issuperset(name.casefold() for name in self._classes):
            raise InvalidValueError(
                f"the teacher knows {checkpoint.learned['classes']}, but the labels have {self._classes}"
            )
        return for_classes(checkpoint, self._classes, architecture_of(checkpoint)).eval()

    def _keeper(self) -> Keeper | None:
        if not (self._start and self._sources.unlabelled):
            return None
        known = self._start.learned["classes"]
        rows = {self._classes.index(name): known.index(name) for name in self._sources.unlabelled}
        return Keeper(DetectorNetwork.from_checkpoint(self._start), rows, self._recipe.training.steps)

    def initialise(self) -> None:
        student, teacher = self.module.student, self.module.teacher
        if self._start:
            self._fine_tune_from(self._start)
        elif teacher and self._inherits:
            inherit(student, teacher, self._fitting_crops(_INHERITANCE_CROPS))
        elif self._recipe.network.pretrained:
            student.backbone.load_imagenet()
        if teacher:
            self.module.fit_adapters(self._fitting_crops(_ADAPTER_CROPS))

    def _fine_tune_from(self, start: Checkpoint) -> None:
        """Take the checkpoint's weights, pruned where the student is the smaller network."""
        student = self.module.student
        shape = architecture_of(start).model_copy(update={"rectangles": student.architecture.rectangles})
        whole = for_classes(start, self._classes, shape)
        if _shapes(whole) == _shapes(student):
            student.load_state_dict(whole.state_dict())
        elif can_inherit(student, whole):
            pixels = self._fitting_crops(_INHERITANCE_CROPS)
            inherit(student, whole.to(pixels.device), pixels)
        else:
            raise InvalidValueError(
                "[network] is neither the shape of the checkpoint in start_from nor a smaller one; "
                "leave it out to take the checkpoint's"
            )

    def _fitting_crops(self, count: int) -> Tensor:
        """Make crops that no training step sees, on the student's device."""
        unused_step = self._recipe.training.steps
        return self._batches.pixels(unused_step, count).to(self.module.student.backbone.conv1.weight.device)

    def batches(self, steps: range, device: torch.device) -> Iterator[Batch]:
        workers, cores = self._recipe.training.workers, usable_cores() // local_world_size()
        if workers is None:
            workers = min(max(0, cores - 1) if device.type == "cuda" else cores // 4, _MOST_WORKERS)
        return self._batches.stream(steps, workers, device)

    def validate(self, student: DetectorNetwork) -> dict[str, float]:
        scanner = torch_scanner(student, choose_device(self._recipe.training)[1])
        return evaluate(scanner, self._sources.validation, len(self._classes)).summary()
