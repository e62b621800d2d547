"""How the service's processes talk: one connection for each call, made through the other's *inbox*.

An inbox is one end of a socket pair that has no address, so no other program can reach it, and messages can be
pickled. A caller makes a new pair and passes one end through the inbox. To hang up is to cancel.
"""

import asyncio
import logging
import pickle
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Self, TypeVar, cast

from skydew.service.processes.messages import Call

_Reply = TypeVar("_Reply")

_log = logging.getLogger(__name__)
_LENGTH_BYTES = 8
_BUFFER_BYTES = 1 << 20


class Channel:
    """One connection, which carries whole messages. Its methods raise ConnectionError once the other end is gone."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    @classmethod
    async def over(cls, connection: socket.socket) -> Self:
        return cls(*await asyncio.open_unix_connection(sock=connection, limit=_BUFFER_BYTES))

    @classmethod
    async def connect(cls, address: socket.socket) -> Self:
        """Connect to the inbox whose other end is `address`. Raise BlockingIOError if it is full."""
        ours, theirs = socket.socketpair()
        with theirs:
            try:
                socket.send_fds(address, [b"."], [theirs.fileno()])
            except OSError:
                ours.close()
                raise
        return await cls.over(ours)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.abort()

    @property
    def unsent_bytes(self) -> int:
        return self._writer.transport.get_write_buffer_size()

    def send_nowait(self, message: object) -> None:
        """Send a message, or buffer it if the other end is slow."""
        if self._writer.is_closing():
            raise ConnectionResetError
        content = pickle.dumps(message)
        self._writer.writelines((len(content).to_bytes(_LENGTH_BYTES), content))

    async def send(self, message: object) -> None:
        """Send a message, and wait while the other end is slow."""
        self.send_nowait(message)
        await self._writer.drain()

    async def receive(self) -> Any:
        try:
            length = int.from_bytes(await self._reader.readexactly(_LENGTH_BYTES))
            return pickle.loads(await self._reader.readexactly(length))
        except asyncio.IncompleteReadError as error:
            raise ConnectionResetError from error

    def set_reading(self, is_reading: bool) -> None:
        """While it is not reading, messages wait in the kernel and do not wake this process."""
        transport = cast(asyncio.Transport, self._writer.transport)
        if is_reading:
            transport.resume_reading()
        else:
            transport.pause_reading()

    async def wait_for_hang_up(self) -> None:
        with suppress(ConnectionError):
            await self._reader.read()

    def close(self) -> None:
        """Hang up once all is sent."""
        self._writer.close()

    def abort(self) -> None:
        """Hang up at once."""
        self._writer.transport.abort()


def create_inbox() -> tuple[socket.socket, socket.socket]:
    """Make an inbox, and the address through which it is reached."""
    inbox, address = socket.socketpair()
    inbox.setblocking(False)
    address.setblocking(False)
    return inbox, address


async def call(address: socket.socket, message: Call[_Reply]) -> _Reply:
    """Send a message to another process, and wait for its reply."""
    with await Channel.connect(address) as channel:
        await channel.send(message)
        reply: _Reply = await channel.receive()
        return reply


async def answer_calls(inbox: socket.socket, handle: Callable[[Any, Channel], Awaitable[object]]) -> None:
    """Reply to each call with what `handle` returns, until no process holds the inbox's address."""
    loop = asyncio.get_running_loop()
    abandoned = asyncio.Event()
    answering: set[asyncio.Task[None]] = set()

    async def answer(connection: socket.socket) -> None:
        channel = await Channel.over(connection)
        try:
            await channel.send(await handle(await channel.receive(), channel))
        except ConnectionError:
            pass
        except Exception:
            _log.exception("a call between processes failed")
        finally:
            channel.close()

    def accept() -> None:
        with suppress(BlockingIOError):
            sent, descriptors, *_ = socket.recv_fds(inbox, 1, 1)
            if not sent:
                abandoned.set()
            for descriptor in descriptors:
                answering.add(task := loop.create_task(answer(socket.socket(fileno=descriptor))))
                task.add_done_callback(answering.discard)

    loop.add_reader(inbox.fileno(), accept)
    try:
        await abandoned.wait()
    finally:
        loop.remove_reader(inbox.fileno())
