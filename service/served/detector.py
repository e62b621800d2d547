"""A detector, as it is served."""

import base64
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from typing import Any, ClassVar

import msgspec
import numpy as np

from skydew.bundle import Bundle, Size
from skydew.detection.detector import REFERENCE_SIDE, Detector, Finding, Scene
from skydew.detection.imagery.image import Mapper
from skydew.detection.objects.geometry import box_iou
from skydew.detection.options import DetectOptions
from skydew.detection.sample import sample_tile
from skydew.errors import InvalidValueError, MalformedInputError
from skydew.runtime import Graph
from skydew.service.served.model import Call, Prediction, ServedModel, Tensors, TensorSpec, Work
from skydew.service.served.multipart import Upload, files_in
from skydew.service.served.preview import WINDOW, Preview
from skydew.stages import Stages

# A tile with more bytes than eight float bands is larger than the reference, whatever its pixels.
_REFERENCE_DECODED_BYTES = REFERENCE_SIDE**2 * 32
# The network pads a sliver to about this, and takes as long.
_LEAST_SIDE = 32
_COMPARED_DETECTIONS = 500


@dataclass
class _Found(Prediction):
    detector: Detector
    findings: list[Finding]
    options: DetectOptions

    def encode(self) -> tuple[str, bytes]:
        media_type = "application/geo+json" if self.options.format == "geojson" else "application/json"
        return media_type, msgspec.json.encode(self.detector.answer(self.findings, self.options))

    def tensors(self) -> Tensors:
        found = [each for result, _ in self.findings for each in result.detections]
        tensors = {
            "boxes": np.array([each.box for each in found], np.float32).reshape(-1, 4),
            "scores": np.array([each.score for each in found], np.float32),
            "labels": np.array([each.label for each in found], object),
        }
        corners = np.array([each.rectangle.corners for each in found if each.rectangle], np.float32).reshape(-1, 4, 2)
        return tensors | {"rectangles": corners} if self.options.oriented else tensors

    def notices(self) -> list[dict[str, Any]]:
        return [notice.to_dict() for result, _ in self.findings for notice in result.warnings]


class ServedDetector(ServedModel):
    largest_step, largest_step_bytes = 4, _REFERENCE_DECODED_BYTES + (1 << 16)
    input = TensorSpec("image", "BYTES", [1])
    outputs: ClassVar = [
        TensorSpec("boxes", "FP32", [-1, 4]),
        TensorSpec("scores", "FP32", [-1]),
        TensorSpec("labels", "BYTES", [-1]),
    ]

    def _load(self, bundle: Bundle) -> dict[Size, Graph]:
        self._detector = Detector(bundle, self.settings.device)
        return {size: student.graph for size, student in self._detector.students.items()}

    def reference_body(self) -> bytes:
        return sample_tile()

    def check(self, parameters: Mapping[str, Any]) -> DetectOptions:
        """Only the call tells whether it is a preview, so `prepare` judges a window."""
        return self._detector.options({name: value for name, value in parameters.items() if name != WINDOW})

    @staticmethod
    def prepares_quickly(call: Call, body: bytes) -> bool:
        return body.startswith(b"\xff\xd8") and not call.parameters.keys() & {"tile", "crs"}

    @staticmethod
    def from_text(element: str) -> bytes:
        try:
            return base64.b64decode(element)
        except ValueError as error:
            raise InvalidValueError("image: in JSON it must be base64; or send it as a binary tensor") from error

    def _uploads(self, body: bytes, content_type: str) -> list[Upload]:
        if not content_type.lower().startswith("multipart/"):
            return [Upload(None, body)]
        uploads = list(islice(files_in(body, content_type), self.settings.max_files + 1))
        if len(uploads) > self.settings.max_files:
            raise self.settings.past_limit("max_files", f"the request has at least {len(uploads)} files", "split it")
        if not uploads:
            raise MalformedInputError("the multipart body holds no file")
        return uploads

    def _size(self, scenes: list[Scene], scales: list[float]) -> float:
        settings, mend = self.settings, "send less at a time, or use `skydew detect`"
        pixels = scaled = decoded = 0.0
        for scene in scenes:
            image, at = scene.image, f"with {scene.name}, " if scene.name else ""
            pixels += image.width * image.height
            scaled += sum(max(image.width * s, _LEAST_SIDE) * max(image.height * s, _LEAST_SIDE) for s in scales)
            decoded += image.source.decoded_bytes
            if scaled > settings.max_megapixels * 1e6:
                raise settings.past_limit("max_megapixels", f"{at}the request has {scaled / 1e6:,.2f} megapixels", mend)
            if decoded > settings.max_decoded_bytes:
                raise settings.past_limit("max_decoded_bytes", f"{at}the request decodes to {decoded:,.0f} bytes", mend)
        return max(max(pixels, scaled) / REFERENCE_SIDE**2, decoded / _REFERENCE_DECODED_BYTES)

    def prepare(self, call: Call, body: bytes) -> Work:
        detector = self._detector
        options = self.check(call.parameters) if call.preview else detector.options(call.parameters)

        def predict(student: Size, mapper: Mapper, stages: Stages) -> Prediction:
            options.size = student
            return _Found(detector, [detector.find(scene, options, mapper, stages) for scene in scenes], options)

        with ExitStack() as stack:
            uploads = self._uploads(body, call.content_type)
            scenes = [stack.enter_context(detector.open(each.content, each.name, options)) for each in uploads]
            size = self._size(scenes, options.scale)
            wanted = self.settings.size if options.size == "auto" else options.size
            students = [each for each in self.graphs if wanted in (each, "auto")] or ["standard"]
            # Its images are read one after another, and each is closed when it is done.
            memory = max(scene.image.source.working_bytes for scene in scenes)
            if call.preview:
                preview = Preview(scenes[0].image, call.parameters)
                memory += preview.memory
                return Work(size, lambda _, mapper, __: preview.draw(mapper), students, memory, stack.pop_all().close)
            return Work(size, predict, students, memory, stack.pop_all().close)

    @staticmethod
    def agreement(live: Tensors, shadow: Tensors) -> float:
        """The share of both models' detections that the other has too, with the same label and an IoU of a half."""
        ours, theirs = ({name: each[name][:_COMPARED_DETECTIONS] for name in each} for each in (live, shadow))
        same = box_iou(ours["boxes"][:, None], theirs["boxes"]) >= 0.5
        same &= ours["labels"][:, None] == theirs["labels"]
        return float(same.any(axis=0).sum() + same.any(axis=1).sum()) / sum(same.shape) if any(same.shape) else 1.0
