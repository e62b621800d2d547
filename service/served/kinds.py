"""The kinds of model that can be served. Any subclass of `ServedModel` in this folder is found, and gets a route."""

import importlib
import pkgutil

from skydew.bundle import Bundle
from skydew.errors import BundleError
from skydew.service import served
from skydew.service.served.model import ServedModel
from skydew.service.settings import Settings

KINDS: dict[str, type[ServedModel]] = {}
"""By the `task` that a bundle's manifest names."""


def load_model(name: str, bundle: Bundle, settings: Settings) -> ServedModel:
    """Load a bundle and warm it up."""
    kind = bundle.manifest.task
    if kind not in KINDS:
        raise BundleError(f"the bundle's task is {kind!r:.60}; this service has {', '.join(KINDS)}")
    return KINDS[kind](name, bundle, settings)


for _module in pkgutil.iter_modules(served.__path__):
    importlib.import_module(f"{served.__name__}.{_module.name}")
KINDS.update({model.kind: model for model in ServedModel.__subclasses__()})
