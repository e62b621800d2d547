"""What a front process and the bulk process say to each other, over one connection for each request.

The front sends an `Errand`, the body in pieces, and the time of its arrival. The bulk process names the model that it
chose, gets its bundle if it lacks it, and sends the outcome. Only the service's own processes can reach these sockets.
"""

import asyncio
import pickle
from typing import Any, NamedTuple

from skydew.service.served.job import Order
from skydew.service.served.model import Tensors


class Errand(NamedTuple):
    order: Order
    identities: dict[str, str]
    """Of each model that may answer."""
    live: Tensors | None = None
    """For a shadow: what the live model answered. The outcome is then their agreement."""


class Chosen(NamedTuple):
    name: str
    needs_bundle: bool


class Fault(NamedTuple):
    code: str
    detail: str


class Line(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def send(self, message: object) -> None:
        content = pickle.dumps(message)
        if self.writer.is_closing():
            raise ConnectionResetError
        self.writer.writelines((len(content).to_bytes(8), content))
        await self.writer.drain()

    async def receive(self) -> Any:
        return pickle.loads(await self.reader.readexactly(int.from_bytes(await self.reader.readexactly(8))))
