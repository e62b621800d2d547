"""A front: it takes connections, and answers all but large requests on its share of the workers."""

import asyncio
import socket

from skydew.service.gauges import Gauges
from skydew.service.http.app import App
from skydew.service.http.cors import with_cors
from skydew.service.http.inference import Inference
from skydew.service.http.pages import create_pages
from skydew.service.http.server import Server
from skydew.service.jobs.routes import Jobs
from skydew.service.jobs.store import JobStore
from skydew.service.monitoring.logs import JsonLog
from skydew.service.monitoring.recorder import Recorder
from skydew.service.pipeline import Pipeline
from skydew.service.processes.bulk_client import BulkClient
from skydew.service.processes.messages import Setup


class Front:
    """Puts a front's parts together, and starts and stops them."""

    def __init__(self, setup: Setup, gauges: Gauges, pipeline: Pipeline, log: JsonLog) -> None:
        self._listener = socket.socket(fileno=setup.listener)
        self._recorder = Recorder(setup.settings, gauges, socket.socket(fileno=setup.supervisor), log)
        bulk = BulkClient(socket.socket(fileno=setup.bulk), self._recorder)
        jobs = None
        if setup.settings.jobs:
            jobs = Jobs(JobStore(setup.settings.jobs, setup.settings), setup.settings, gauges, pipeline, bulk)
        pages = create_pages(pipeline, self._recorder, jobs)
        self._app = App(setup.settings, gauges, Inference(pipeline, bulk), self._recorder, pages)
        self._server = Server(with_cors(self._app, setup.settings.cors_origins), setup.settings)

    async def start(self) -> None:
        await self._recorder.connect()
        self._serving = asyncio.create_task(self._server.serve([self._listener]))
        while not self._server.started:
            if self._serving.done():
                raise RuntimeError("uvicorn did not start") from self._serving.exception()
            await asyncio.sleep(0.001)

    def drain(self) -> None:
        self._app.draining = True

    async def stop(self, seconds: float) -> None:
        self._server.should_exit = True
        await asyncio.wait([self._serving], timeout=seconds)
        self._recorder.close()


create = Front
