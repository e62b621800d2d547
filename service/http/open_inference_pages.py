"""The Open Inference Protocol's probes and descriptions. Its specification describes them, so OpenAPI does not."""

from collections.abc import Awaitable, Callable
from importlib.metadata import version as version_of
from typing import Any

from fastapi import APIRouter, Request

from skydew.service.pipeline import Pipeline
from skydew.service.served.kinds import KINDS
from skydew.service.served.model import ServedModel

Json = dict[str, Any]


def open_inference_routes(pipeline: Pipeline, check_ready: Callable[[Request], Awaitable[object]]) -> APIRouter:
    """Make the routes under `/v2`, but for `infer`."""
    routes = APIRouter(prefix="/v2", include_in_schema=False)

    def models_behind(request: Request) -> list[ServedModel]:
        """List the models that `infer` may use at this path, or raise a 404. A kind's name follows its shares."""
        name, version = request.path_params["name"], request.path_params.get("version")
        if name in KINDS and not version:
            return pipeline.catalogue.candidates(name)
        return [pipeline.catalogue.named(name, version=version)]

    @routes.get("")
    async def server() -> Json:
        return {"name": "skydew", "version": version_of("skydew"), "extensions": ["binary_tensor_data"]}

    @routes.get("/health/live")
    async def live() -> Json:
        return {"live": True}

    @routes.get("/health/ready")
    async def ready(request: Request) -> Json:
        await check_ready(request)
        # The specification says `live`, and KServe's client reads `ready`.
        return {"live": True, "ready": True}

    @routes.get("/models")
    async def models() -> Json:
        return {"models": list(pipeline.catalogue.models)}

    @routes.get("/models/{name}")
    @routes.get("/models/{name}/versions/{version}")
    async def metadata(request: Request) -> Json:
        name = request.path_params["name"]
        model = models_behind(request)[0]
        # Only the folder of that very name can be asked for by its version.
        own = pipeline.catalogue.models.get(name)
        return {
            "name": name,
            "versions": [own.manifest.version] if own else [],
            "platform": "skydew",
            "inputs": [model.input._asdict()],
            "outputs": [each._asdict() for each in model.outputs],
        }

    @routes.get("/models/{name}/ready")
    @routes.get("/models/{name}/versions/{version}/ready")
    async def model_ready(request: Request) -> Json:
        models_behind(request)
        return {"name": request.path_params["name"], "ready": True}

    return routes
