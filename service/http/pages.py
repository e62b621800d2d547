"""The routes that FastAPI answers: probes, metrics, descriptions and the playground."""

import gzip
import re
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from skydew.detection.sample import sample_tile
from skydew.errors import SkydewError
from skydew.ranking.places.directory import directory
from skydew.ranking.places.gazetteer import place
from skydew.ranking.places.names import suggestions
from skydew.service.http.app import takes_post
from skydew.service.http.open_inference_pages import open_inference_routes
from skydew.service.http.openapi import add_post_routes, problem_responses
from skydew.service.jobs.routes import Jobs, job_routes
from skydew.service.monitoring.recorder import Recorder
from skydew.service.pipeline import Pipeline
from skydew.service.problems import RefusalError, problem
from skydew.service.processes.messages import GetMetrics, GetObjective

_STATIC = Path(__file__).parents[1] / "static"
_SWAGGER_UI = {"swagger-ui-bundle.js": "text/javascript", "swagger-ui.css": "text/css"}
_PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"
_OWN_ORIGIN_ONLY = {"Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:"}


def _methods_of(path: str) -> str:
    if takes_post(path):
        return "POST"
    if path == "/jobs":
        return "GET, HEAD, POST"
    return "GET, HEAD, DELETE" if re.fullmatch(r"/jobs/[^/]+", path) else "GET, HEAD"


async def _as_problem(request: Request, error: Exception) -> Response:
    """Answer with a problem document, also where FastAPI found no route."""
    path = request.scope["path"]
    headers = {}
    if isinstance(error, HTTPException):
        if takes_post(path) or error.status_code == 405:
            headers["allow"] = _methods_of(path)
            error = RefusalError("method_not_allowed", f"this route takes {headers['allow']}")
        else:
            error = RefusalError("not_found", "there is no such route; /docs lists them")
    result = problem(error, request.state.request_id, path.startswith("/v2"))
    headers |= {name.decode(): value.decode() for name, value in result.http_headers}
    return Response(result.body, result.status, headers)


@cache
def _named_places() -> bytes:
    """Compress what the playground shows of each code: its title, its city and its time zone."""
    places = {
        code: {"title": each.title, "city": each.city, "zone": place(code).zone}
        for code, each in directory().by_code.starting_with("")
    }
    return gzip.compress(msgspec.json.encode(places), 6)


def _from_gzip(request: Request, packed: bytes, media_type: str) -> Response:
    """Send compressed content as it is, or inflated for a client that does not take gzip."""
    headers = {"Vary": "Accept-Encoding", "Cache-Control": "max-age=3600"}
    if "gzip" in request.headers.get("accept-encoding", ""):
        return Response(packed, media_type=media_type, headers=headers | {"Content-Encoding": "gzip"})
    return Response(gzip.decompress(packed), media_type=media_type, headers=headers)


def create_pages(pipeline: Pipeline, recorder: Recorder, jobs: Jobs | None) -> FastAPI:
    """Make the FastAPI app. `App` has checked the key before a request gets here."""
    app = FastAPI(
        title="Skydew",
        version=version("skydew"),
        summary="Object detection in remote-sensing imagery, and flight ranking, within 30 ms.",
        # Relative to the description itself, so that it holds behind any proxy's path prefix.
        servers=[{"url": "."}],
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers={
            HTTPException: _as_problem,
            SkydewError: _as_problem,
            OSError: _as_problem,
            RuntimeError: _as_problem,
        },
    )

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        """Say that the process is alive."""
        return {"status": "ok"}

    @app.get("/readyz", responses=problem_responses(503))
    async def readiness(request: Request) -> dict[str, str]:
        """Say that the models are warm, no worker is stuck and the service is not draining, whatever the load."""
        if request.state.has_stalled:
            raise RefusalError("not_ready", "a worker is stuck, and will be replaced; use another replica")
        if request.state.draining:
            raise RefusalError("not_ready", "the service is shutting down; use another replica")
        return {"status": "ready"}

    @app.get("/metrics", response_class=PlainTextResponse)
    async def prometheus_metrics(request: Request) -> Response:
        """Give the metrics for Prometheus. If the service has a key, only a request with it gets those of feedback."""
        text = await recorder.ask_monitor(GetMetrics(with_feedback=request.state.is_trusted))
        return Response(text, media_type=_PROMETHEUS_TEXT)

    @app.get("/slo", responses=problem_responses(401))
    async def objective() -> dict[str, Any]:
        """Say how many recent eligible requests were answered within the budget."""
        return await recorder.ask_monitor(GetObjective())

    @app.get("/models", responses=problem_responses(401))
    async def models() -> dict[str, dict[str, Any]]:
        """Give each loaded model's manifest, where it runs, and its share of its route."""
        return pipeline.catalogue.describe()

    @app.get("/", include_in_schema=False)
    async def playground() -> Response:
        return FileResponse(_STATIC / "index.html", headers=_OWN_ORIGIN_ONLY)

    @app.get("/docs", include_in_schema=False)
    async def reference() -> Response:
        return FileResponse(_STATIC / "docs.html", headers=_OWN_ORIGIN_ONLY)

    # These three are not `async`, so they run on a thread and leave the event loop to inference.
    @app.get("/static/swagger-ui/{name}", include_in_schema=False)
    def swagger_ui(name: str, request: Request) -> Response:
        if name not in _SWAGGER_UI:
            raise HTTPException(404)
        return _from_gzip(request, (_STATIC / "swagger-ui" / f"{name}.gz").read_bytes(), _SWAGGER_UI[name])

    @app.get("/static/places.json", include_in_schema=False)
    def places(request: Request) -> Response:
        return _from_gzip(request, _named_places(), "application/json")

    @app.get("/static/place-suggestions.json", include_in_schema=False)
    def place_suggestions(start: str = "") -> list[str]:
        return suggestions(start)

    @app.get("/static/sample-tile.jpg", include_in_schema=False)
    async def tile() -> Response:
        return Response(sample_tile(), media_type="image/jpeg")

    app.include_router(open_inference_routes(pipeline, readiness))
    app.include_router(job_routes(jobs))
    app.mount("/static", StaticFiles(directory=_STATIC))
    add_post_routes(app.openapi())
    return app
