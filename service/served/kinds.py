"""The served model of each task."""

from skydew.bundle import Bundle, Task
from skydew.service.served.detector import ServedDetector
from skydew.service.served.model import ServedModel
from skydew.service.served.ranker import ServedRanker
from skydew.service.settings import Settings

KINDS: dict[Task, type[ServedModel]] = {"detector": ServedDetector, "ranker": ServedRanker}


def load_model(name: str, bundle: Bundle, settings: Settings) -> ServedModel:
    return KINDS[bundle.manifest.task](name, bundle, settings)
