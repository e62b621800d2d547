"""mosec, with worker processes for each route. Batching is off: it only adds waiting on a CPU."""

import os
from collections.abc import Callable

import mosec

from benchmarks.peers import PeerSettings
from benchmarks.peers.pipeline import RankingHandler, TileHandler, give_way_to_tiles


class BytesWorker(mosec.Worker):  # type: ignore[misc]
    """Leaves both bodies to its handler."""

    handler: Callable[[bytes], bytes]

    def deserialize(self, data: bytes) -> bytes:
        return bytes(data)

    def forward(self, data: bytes) -> bytes:
        return self.handler(data)

    def serialize(self, data: bytes) -> bytes:
        return data


class TileWorker(BytesWorker):
    """Answers /detect."""

    def __init__(self) -> None:
        super().__init__()
        self.handler = TileHandler(PeerSettings.inherited())


class RankingWorker(BytesWorker):
    """Answers /rank."""

    def __init__(self) -> None:
        super().__init__()
        self.handler = RankingHandler()
        give_way_to_tiles(PeerSettings.inherited())


def main() -> None:
    # It reads --port from the command line itself.
    os.environ |= {"MOSEC_ADDRESS": "127.0.0.1", "MOSEC_LOG_LEVEL": "error"}
    server, settings = mosec.Server(), PeerSettings.inherited()
    tiles, rankings = mosec.Runtime(TileWorker, settings.tile_workers), mosec.Runtime(RankingWorker, settings.cores)
    server.register_runtime({"/detect": [tiles], "/rank": [rankings]})
    server.run()


if __name__ == "__main__":
    main()
