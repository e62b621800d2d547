"""A detector, as it is served."""

import base64
from collections.abc import Mapping
from contextlib import ExitStack
from itertools import islice
from typing import Any

import msgspec
import numpy as np

from skydew.bundle import Bundle, Size
from skydew.detection.detector import REFERENCE_SIDE, Detector, Finding
from skydew.detection.engine.scene import Scene
from skydew.detection.imagery.image import Mapper
from skydew.detection.objects.geometry import box_iou
from skydew.detection.options import DetectOptions
from skydew.detection.sample import sample_tile
from skydew.detection.scales.planning import ScalePlan
from skydew.errors import InvalidValueError, MalformedInputError, naming
from skydew.runtime import Graph
from skydew.service.request import Request
from skydew.service.result import Result, Tensors
from skydew.service.served.model import ServedModel, TensorSpec
from skydew.service.served.multipart import FormFile, files_in
from skydew.service.task import Task
from skydew.stages import Stages

# A tile with more bytes than eight float bands is larger than the reference, whatever its pixels.
_REFERENCE_DECODED_BYTES = REFERENCE_SIDE**2 * 32
# The scales of an image that needs a survey are known only once it has run. Until then, this is the guess at its work:
# so many units for the survey, and so many times its own pixels more than at a scale of 1.
_SURVEY_UNITS, _USUAL_ENLARGEMENT = 8, 3
_COMPARED_DETECTIONS = 500
_JPEG_START = b"\xff\xd8"


class ServedDetector(ServedModel):
    """Answers `POST /detect`. The reference request is one 512×512 tile."""

    kind = "detector"
    endpoint = "detect"
    body_limit_setting = "max_detect_bytes"
    largest_front_units = 4
    largest_front_body = _REFERENCE_DECODED_BYTES + (1 << 16)
    gains_by_a_second_core = True
    input = TensorSpec("image", "BYTES", [1])
    outputs = (
        TensorSpec("boxes", "FP32", [-1, 4]),
        TensorSpec("scores", "FP32", [-1]),
        TensorSpec("labels", "BYTES", [-1]),
    )

    def load(self, bundle: Bundle) -> dict[Size, Graph]:
        self.detector = Detector(bundle, self.settings.device)
        return {size: student.graph for size, student in self.detector.students.items()}

    def reference_body(self) -> bytes:
        return sample_tile()

    def prepare(self, request: Request) -> Task:
        options = self.detector.options(request.parameters)

        def compute(size: Size, mapper: Mapper, stages: Stages) -> Result:
            options.size = size
            findings = []
            for index, scene in enumerate(scenes):
                if index in surveyed:
                    with naming(scene.name):
                        plans[index] = self.detector.choose_scales(scene.image, scene.ground, options, mapper)
                    stages.lap("infer")
                    self.count_units(scenes, plans, options)
                findings.append(self.detector.find(scene, plans[index], options, mapper, stages))
            return Result(
                body=msgspec.json.encode(self.detector.answer(findings, options)),
                media_type="application/geo+json" if options.format == "geojson" else "application/json",
                tensors=_tensors(findings, options) if request.wants_tensors else {},
                warnings=[warning for found, _ in findings for warning in found.warnings],
            )

        wanted = self.settings.size if options.size == "auto" else options.size
        planner = self.detector.planner
        with ExitStack() as stack:
            scenes = self.open_scenes(request, options, stack)
            if options.scale is None and sum(map(_area_in_tiles, scenes)) <= 1:
                plans = [planner.plan_tile(scene.ground, options) for scene in scenes]
                surveyed = set()
            else:
                plans = [planner.plan(scene.ground, options) for scene in scenes]
                surveyed = {index for index, scene in enumerate(scenes) if planner.needs_survey(scene.ground, options)}
            guessed = sum(_SURVEY_UNITS + _USUAL_ENLARGEMENT * _area_in_tiles(scenes[index]) for index in surveyed)
            return Task(
                compute,
                units=self.count_units(scenes, plans, options) + guessed,
                sizes=[size for size in self.graphs if wanted in (size, "auto")] or ["standard"],
                # The images are read one after another, and each is closed when it is done.
                memory=max(scene.image.source.working_bytes for scene in scenes),
                close=stack.pop_all().close,
            )

    def open_scenes(self, request: Request, options: DetectOptions, stack: ExitStack) -> list[Scene]:
        """Read the header of each image in a request. They stay open until `stack` closes."""
        files = self._files(request)
        return [stack.enter_context(self.detector.open(file.content, file.name, options)) for file in files]

    def count_units(self, scenes: list[Scene], plans: list[ScalePlan], options: DetectOptions) -> float:
        """Measure the work in reference tiles, and refuse it if it is past a limit."""
        settings = self.settings
        mend = "send less at a time, or use POST /jobs or `skydew detect`"
        pixels = scaled = decoded = 0.0
        for scene, plan in zip(scenes, plans, strict=True):
            image = scene.image
            pixels += image.width * image.height
            scaled += options.views * plan.pixels(image.width, image.height)
            decoded += image.source.decoded_bytes
            at = f"with {scene.name}, " if scene.name else ""
            if scaled > settings.max_megapixels * 1e6:
                found = f"{at}the request has {scaled / 1e6:,.2f} megapixels"
                if plan.scales != [1]:
                    found += f" at scale={','.join(f'{scale:g}' for scale in plan.scales)}"
                    mend = f"name fewer classes, set a lower scale, {mend}"
                raise settings.past_limit("max_megapixels", found, mend)
            if decoded > settings.max_decoded_bytes:
                raise settings.past_limit("max_decoded_bytes", f"{at}the request decodes to {decoded:,.0f} bytes", mend)
        return max(max(pixels, scaled) / REFERENCE_SIDE**2, decoded / _REFERENCE_DECODED_BYTES)

    def _files(self, request: Request) -> list[FormFile]:
        if not request.content_type.lower().startswith("multipart/"):
            return [FormFile(None, request.body)]
        files = list(islice(files_in(request.body, request.content_type), self.settings.max_files + 1))
        if len(files) > self.settings.max_files:
            raise self.settings.past_limit("max_files", f"the request has at least {len(files)} files", "split it")
        if not files:
            raise MalformedInputError("the multipart body holds no file")
        return files

    def check_parameters(self, parameters: Mapping[str, Any]) -> None:
        self.detector.options(dict(parameters))

    @staticmethod
    def prepares_quickly(request: Request) -> bool:
        """Say whether the body is a JPEG that needs no placing on a map, which alone is opened without GDAL."""
        return request.body.startswith(_JPEG_START) and not request.parameters.keys() & {"tile", "crs"}

    @staticmethod
    def body_from_text(text: str) -> bytes:
        try:
            return base64.b64decode(text)
        except ValueError as error:
            raise InvalidValueError(
                "image: in JSON it must be base64; or send it as a binary tensor", field="image"
            ) from error

    @staticmethod
    def agreement(live: Tensors, shadow: Tensors) -> float:
        """Give the share of both models' detections that the other has too, with one label and an IoU of a half."""
        ours = {name: tensor[:_COMPARED_DETECTIONS] for name, tensor in live.items()}
        theirs = {name: tensor[:_COMPARED_DETECTIONS] for name, tensor in shadow.items()}
        same = box_iou(ours["boxes"][:, None], theirs["boxes"]) >= 0.5
        same &= ours["labels"][:, None] == theirs["labels"]
        matched = same.any(axis=0).sum() + same.any(axis=1).sum()
        detections = sum(same.shape)
        return float(matched) / detections if detections else 1.0


def _area_in_tiles(scene: Scene) -> float:
    return scene.image.width * scene.image.height / REFERENCE_SIDE**2


def _tensors(findings: list[Finding], options: DetectOptions) -> Tensors:
    detections = [each for found, _ in findings for each in found.detections]
    tensors = {
        "boxes": np.array([each.box for each in detections], np.float32).reshape(-1, 4),
        "scores": np.array([each.score for each in detections], np.float32),
        "labels": np.array([each.label for each in detections], object),
    }
    if options.oriented:
        corners = [each.rectangle.corners for each in detections if each.rectangle]
        tensors["rectangles"] = np.array(corners, np.float32).reshape(-1, 4, 2)
    return tensors
