"""Training a detector from a recipe."""

import logging
from typing import Any

import numpy as np
import torch

from skydew.bundle import ImagePreprocessing
from skydew.detection.boxes import Floats
from skydew.detection.pixels import Pixels
from skydew.detection.scanning import Scanner
from skydew.errors import InvalidValueError
from skydew.models.checkpoint import Checkpoint, load_start
from skydew.models.detector.arsd import Batch, DetectorTraining
from skydew.models.detector.assignment import Truth
from skydew.models.detector.crops import CropSampler
from skydew.models.detector.image_cache import ImageCache
from skydew.models.detector.inheritance import inherit
from skydew.models.detector.labels import read_backgrounds, read_labels
from skydew.models.detector.labels.dataset import LabelledImage
from skydew.models.detector.network import DetectorNetwork
from skydew.models.detector.recipe import Architecture, DetectorRecipe
from skydew.models.detector.scoring import evaluate
from skydew.models.distributed import own_share
from skydew.models.loop import choose_device

_log = logging.getLogger(__name__)
_INHERITANCE_CROPS, _ADAPTER_CROPS = 128, 32


def torch_scanner(network: DetectorNetwork, bf16: bool = False) -> Scanner:
    """The serving path, with a torch network in place of the graph."""
    device = network.backbone.conv1.weight.device

    @torch.no_grad()
    def infer(pixels: Pixels) -> tuple[Floats, Floats]:
        with torch.autocast(device.type, torch.bfloat16, enabled=bf16):
            prediction = network(torch.tensor(pixels[None], device=device))
        return prediction.boxes[0].cpu().numpy(), prediction.scores()[0].cpu().numpy()

    return Scanner(infer, ImagePreprocessing(input_scale=network.architecture.input_scale))


def crop_sampler(recipe: DetectorRecipe, images: list[LabelledImage]) -> CropSampler:
    if not any((~image.ignored).any() for image in images):
        raise InvalidValueError(f"{recipe.data.train.labels} holds no objects to learn")
    if recipe.data.backgrounds:
        images = images + read_backgrounds(recipe.data.backgrounds)
    return CropSampler(images, recipe.augmentation, recipe.network.input_scale, ImageCache(recipe.data.cache_mb))


class DetectorJob:
    """What the training loop needs of a detector."""

    task = "detector"

    def __init__(self, recipe: DetectorRecipe) -> None:
        self._start = load_start(recipe.start_from, self.task) if recipe.start_from else None
        if self._start:
            # The network is the checkpoint's, but for what the recipe itself sets.
            stated = recipe.network.model_dump(exclude_unset=True)
            recipe.network = Architecture.model_validate(self._start.recipe["network"] | stated)
        self._recipe = recipe
        train = read_labels(recipe.data.train)
        self._classes = train.classes
        self.learned: dict[str, Any] = {"classes": train.classes}
        self._validation = read_labels(recipe.data.validation).in_terms_of(train.classes)
        if not any((~image.ignored).any() for image in self._validation):
            raise InvalidValueError(f"{recipe.data.validation.labels} holds no objects to validate on")
        if shared := {image.path for image in train.images} & {image.path for image in self._validation}:
            _log.warning("%d validation images are training images too; scores will flatter", len(shared))
        self._sampler = crop_sampler(recipe, train.images)

        teacher = self._teacher()
        torch.manual_seed(recipe.training.seed)
        student = DetectorNetwork(recipe.network, len(train.classes))
        self._inherits = bool(recipe.distillation and recipe.distillation.inherit)
        if recipe.network.freeze_stem and (recipe.network.pretrained or self._start or self._inherits):
            student.backbone.conv1.requires_grad_(False)
            student.backbone.bn1.requires_grad_(False)
        self.module = DetectorTraining(student, teacher, recipe.distillation)

    def _teacher(self) -> DetectorNetwork | None:
        if not self._recipe.distillation:
            return None
        checkpoint = Checkpoint.load(self._recipe.distillation.teacher, self.task)
        if checkpoint.learned["classes"] != self._classes:
            raise InvalidValueError(
                f"the teacher knows {checkpoint.learned['classes']}, but the labels have {self._classes}"
            )
        return DetectorNetwork.from_checkpoint(checkpoint)

    def initialise(self) -> None:
        student, teacher = self.module.student, self.module.teacher
        device, unused_step = student.backbone.conv1.weight.device, self._recipe.training.steps
        if self._start:
            self._fine_tune_from(self._start)
        elif teacher and self._inherits:
            inherit(student, teacher, self._crops(unused_step, range(_INHERITANCE_CROPS), device).pixels)
        elif self._recipe.network.pretrained:
            student.backbone.load_imagenet()
        if teacher:
            self.module.fit_adapters(self._crops(unused_step, range(_ADAPTER_CROPS), device).pixels)

    def _fine_tune_from(self, start: Checkpoint) -> None:
        """Classes that the checkpoint knows by name keep what it learnt; new ones start afresh."""
        weights, fresh = start.part("student"), self.module.student.state_dict()
        known = {name.casefold(): index for index, name in enumerate(start.learned["classes"])}
        try:
            for key in ("head.classes.weight", "head.classes.bias"):
                for row, name in enumerate(self._classes):
                    if name.casefold() in known:
                        fresh[key][row] = weights[key][known[name.casefold()]]
                weights[key] = fresh[key]
            self.module.student.load_state_dict(weights)
        except RuntimeError as error:
            raise InvalidValueError(
                "[network] differs in shape from the checkpoint in start_from; leave it out to take the checkpoint's"
            ) from error

    def batch(self, step: int, device: torch.device) -> Batch:
        count = self._recipe.training.batch_size
        return self._crops(step, range(count)[own_share(count)], device)

    def _crops(self, step: int, indices: range, device: torch.device) -> Batch:
        seed = self._recipe.training.seed
        crops = [self._sampler.sample(np.random.default_rng([seed, step, index])) for index in indices]
        truths = [Truth(*(torch.from_numpy(part).to(device) for part in crop[1:])) for crop in crops]
        return Batch(torch.from_numpy(np.stack([crop.pixels for crop in crops])).to(device), truths)

    def validate(self, student: DetectorNetwork) -> dict[str, float]:
        scanner = torch_scanner(student, choose_device(self._recipe.training)[1])
        return evaluate(scanner, self._validation, len(self._classes)).summary()
