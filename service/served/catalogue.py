"""The models that a front process serves."""

from dataclasses import dataclass, field
from typing import Any

from skydew.bundle import Task
from skydew.service.problems import RefusalError
from skydew.service.served.model import ServedModel
from skydew.service.served.routing import Routing


@dataclass(frozen=True)
class Catalogue:
    """It is replaced whole, so requests under way finish on the models that they began with."""

    models: dict[str, ServedModel] = field(default_factory=dict)
    routing: Routing = field(default_factory=Routing)

    def named(self, name: str, task: Task | None = None, version: str | None = None) -> ServedModel:
        model = self.models.get(name)
        if model and task in (None, model.manifest.task) and version in (None, model.manifest.version):
            return model
        if name == task:
            raise RefusalError("model_not_loaded", f"no {task} is loaded; put a bundle in the models folder's `{task}`")
        at = f" at version {version!r:.60}" if version else ""
        raise RefusalError("model_not_loaded", f"no {task or 'model'} {name!r:.60} is loaded{at}; /models lists them")

    def describe(self) -> dict[str, dict[str, Any]]:
        described = {}
        for name, model in self.models.items():
            task = model.manifest.task
            role = {"share": self.routing.shares(task).get(name, 0), "shadow": self.routing.of(task).shadow == name}
            described[name] = model.manifest.model_dump(exclude_none=True) | model.describe() | role
        return described
