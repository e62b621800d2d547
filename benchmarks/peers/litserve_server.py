"""LitServe with its fast queue, and worker processes for each route. Batching is off: it only adds waiting on a CPU."""

from collections.abc import Callable
from typing import Annotated, Any

import litserve
import typer
from fastapi import Body, Response

from benchmarks.peers import PeerSettings
from benchmarks.peers.pipeline import RankingHandler, TileHandler, give_way_to_tiles


class BytesApi(litserve.LitAPI):  # type: ignore[misc]
    """Leaves both bodies to its handler."""

    handler: Callable[[bytes], bytes]

    def decode_request(self, request: Annotated[bytes, Body()]) -> bytes:
        return request

    def predict(self, body: bytes) -> Any:
        return Response(self.handler(body), media_type="application/json")


class TileApi(BytesApi):
    """Answers /detect."""

    def setup(self, device: str) -> None:
        self.handler = TileHandler(PeerSettings.inherited())


class RankingApi(BytesApi):
    """Answers /rank."""

    def setup(self, device: str) -> None:
        self.handler = RankingHandler()
        give_way_to_tiles(PeerSettings.inherited())


class RawBodies:
    """Keeps FastAPI from parsing a ranking's JSON, which the worker does much faster."""

    def __init__(self, app: Any) -> None:
        self._app = app

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "http":
            headers = dict(scope["headers"]) | {b"content-type": b"application/octet-stream"}
            scope["headers"] = list(headers.items())
        await self._app(scope, receive, send)


def main(port: int = 8000) -> None:
    settings = PeerSettings.inherited()
    server = litserve.LitServer(
        [TileApi(api_path="/detect"), RankingApi(api_path="/rank")],
        accelerator="cpu",
        workers_per_device=[settings.tile_workers, settings.cores],
        fast_queue=True,
        middlewares=[RawBodies],
    )
    server.run("127.0.0.1", port, num_api_servers=1, log_level="warning", generate_client_file=False)


if __name__ == "__main__":
    typer.run(main)
