"""LitServe with a worker for each core and its fast queue. Batching is off: it only adds waiting on a CPU."""

from typing import Annotated, Any

import litserve
from fastapi import Body
from pipeline import WORKERS, Pipeline, arguments


class Detect(litserve.LitAPI):  # type: ignore[misc]
    graph = ""

    def setup(self, device: str) -> None:
        self.pipeline = Pipeline(self.graph)

    def decode_request(self, request: Annotated[bytes, Body()]) -> bytes:
        return request

    def predict(self, body: bytes) -> Any:
        return self.pipeline(body)


if __name__ == "__main__":
    given, api = arguments(), Detect(api_path="/detect")
    api.graph = given.graph
    server = litserve.LitServer(api, accelerator="cpu", workers_per_device=WORKERS, fast_queue=True)
    server.run("127.0.0.1", given.port, num_api_servers=1, log_level="warning", generate_client_file=False)
