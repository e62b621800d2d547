"""mosec with a worker process for each core. Batching is off: it only adds waiting on a CPU."""

import os
import sys
from typing import Any

from pipeline import WORKERS, Pipeline, arguments

if __name__ == "__main__":
    # mosec reads the command line itself, when it is imported.
    given = arguments()
    os.environ["GRAPH"] = given.graph
    sys.argv[1:] = ["--address", "127.0.0.1", "--port", str(given.port), "--log-level", "error"]

import mosec


class Detect(mosec.Worker):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.pipeline = Pipeline(os.environ["GRAPH"])

    def deserialize(self, data: bytes) -> bytes:
        return data

    def forward(self, data: bytes) -> Any:
        return self.pipeline(data)


if __name__ == "__main__":
    server = mosec.Server()
    server.append_worker(Detect, num=WORKERS, route="/detect")
    server.run()
