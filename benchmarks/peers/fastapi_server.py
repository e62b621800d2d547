"""FastAPI on uvicorn, with a process for each core, and in each a pool of threads for each route."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor

import typer
import uvicorn
from fastapi import FastAPI, Request, Response

from benchmarks.peers import PeerSettings
from benchmarks.peers.pipeline import RankingHandler, TileHandler, give_way_to_tiles


def create_app() -> FastAPI:
    # By default, a finished graph would wait up to 5 ms for a ranking to release the interpreter lock.
    sys.setswitchinterval(0.0003)
    app, settings = FastAPI(), PeerSettings.inherited()
    find, rank = TileHandler(settings), RankingHandler()
    # Connections stay with one process, so each must be able to fill the machine.
    tile_pool = ThreadPoolExecutor(settings.tile_workers)
    ranking_pool = ThreadPoolExecutor(1, initializer=give_way_to_tiles, initargs=(settings,))

    @app.post("/detect")
    async def detect(request: Request) -> Response:
        answer = await asyncio.wrap_future(tile_pool.submit(find, await request.body()))
        return Response(answer, media_type="application/json")

    @app.post("/rank")
    async def ranking(request: Request) -> Response:
        answer = await asyncio.wrap_future(ranking_pool.submit(rank, await request.body()))
        return Response(answer, media_type="application/json")

    return app


def main(port: int = 8000) -> None:
    factory = "benchmarks.peers.fastapi_server:create_app"
    uvicorn.run(factory, factory=True, workers=PeerSettings.inherited().cores, port=port, access_log=False)


if __name__ == "__main__":
    typer.run(main)
