"""Skydew: distilled object detection and flight ranking, within 30 ms on two CPU cores.

The names exported here are the public Python interface; every other module may change.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from skydew.errors import SkydewError

# ONNX Runtime reads this once, when it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from skydew.detection.detector import Detector
    from skydew.ranking.ranker import Ranker
    from skydew.ranking.request import RankRequest
    from skydew.ranking.vendors import candidates_from

__all__ = ["Detector", "RankRequest", "Ranker", "SkydewError", "candidates_from"]

_HOMES = {
    "Detector": "skydew.detection.detector",
    "Ranker": "skydew.ranking.ranker",
    "RankRequest": "skydew.ranking.request",
    "candidates_from": "skydew.ranking.vendors",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that ranking never loads the image libraries."""
    if name not in _HOMES:
        raise AttributeError(f"module 'skydew' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
