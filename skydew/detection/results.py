"""What a detection answers."""

from skydew.answers import Answer, ModelId, Notice


class Detection(Answer):
    """`box` is [x0, y0, x1, y1] in the image's pixels as displayed."""

    label: str
    score: float
    box: list[float]


class ImageResult(Answer):
    """One image's detections, best first. `name` is its path as given."""

    name: str | None
    width: int
    height: int
    warnings: list[Notice]
    detections: list[Detection]


class DetectResponse(Answer):
    """One result for each image, in the order sent."""

    model: ModelId
    results: list[ImageResult]
