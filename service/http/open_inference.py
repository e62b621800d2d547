"""The Open Inference Protocol's probes and descriptions. Its specification describes them, so OpenAPI does not."""

from collections.abc import Awaitable, Callable
from importlib.metadata import version as version_of
from typing import Any

from fastapi import APIRouter, Request

from skydew.service.served.catalogue import Catalogue
from skydew.service.served.model import ServedModel

Json = dict[str, Any]


def open_inference_routes(
    catalogue: Callable[[], Catalogue], check_ready: Callable[[Request], Awaitable[object]]
) -> APIRouter:
    routes = APIRouter(prefix="/v2", include_in_schema=False)

    def model_of(request: Request) -> ServedModel:
        return catalogue().named(request.path_params["name"], None, request.path_params.get("version"))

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
        return {"models": list(catalogue().models)}

    @routes.get("/models/{name}")
    @routes.get("/models/{name}/versions/{version}")
    async def metadata(request: Request) -> Json:
        model = model_of(request)
        tensors = {"inputs": [model.input._asdict()], "outputs": [each._asdict() for each in model.outputs]}
        return {"name": model.name, "versions": [model.manifest.version], "platform": "skydew"} | tensors

    @routes.get("/models/{name}/ready")
    @routes.get("/models/{name}/versions/{version}/ready")
    async def model_ready(request: Request) -> Json:
        return {"name": model_of(request).name, "ready": True}

    return routes
