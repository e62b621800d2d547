"""A front process's share of the connections to the one port."""

import asyncio
import logging
import socket
from email.utils import formatdate
from time import perf_counter

from starlette.types import ASGIApp
from uvicorn import Config
from uvicorn.server import ServerState

from skydew.service.board import FIRST_FRONT, Board, Gauge
from skydew.service.http.connection import Connection

_log = logging.getLogger(__name__)
# Longer than the 60 s of common proxies, so that it is they who close idle connections.
_KEEP_ALIVE_SECONDS = 75
_GIVE_WAY_SECONDS, _SWEEP_SECONDS = 0.002, 0.5
# A front whose last heartbeat is older gets no turn at new connections.
_ALIVE_SECONDS = 0.2


class Server:
    """The kernel would give most connections to whichever process asks first, so one that has more gives way."""

    def __init__(self, app: ASGIApp, listener: socket.socket, board: Board, patience: float) -> None:
        self._config = Config(
            app,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        )
        self._listener, self._board, self._patience = listener, board, patience
        self._loop, self._state = asyncio.get_running_loop(), ServerState()
        self._open: dict[Connection, asyncio.Task[None]] = {}
        listener.setblocking(False)
        self._listen()
        self._sweep()

    def _listen(self) -> None:
        if self._listener.fileno() >= 0:
            self._loop.add_reader(self._listener.fileno(), self._on_knock)

    def _on_knock(self) -> None:
        board, now = self._board, perf_counter()
        fronts = zip(*(board.column(g, FIRST_FRONT) for g in (Gauge.CONNECTIONS, Gauge.HEARTBEAT)), strict=True)
        if any(count < len(self._open) and now - beat < _ALIVE_SECONDS for count, beat in fronts):
            self._pause(_GIVE_WAY_SECONDS)
        else:
            self._accept()

    def _pause(self, seconds: float) -> None:
        self._loop.remove_reader(self._listener.fileno())
        self._loop.call_later(seconds, self._accept)
        self._loop.call_later(seconds, self._listen)

    def _accept(self) -> bool:
        try:
            accepted, _ = self._listener.accept()
        except (BlockingIOError, ConnectionError):
            return False
        except OSError as error:
            if self._listener.fileno() >= 0:
                _log.error("cannot accept a connection: %s", error)
                self._loop.remove_reader(self._listener.fileno())
                self._loop.call_later(_SWEEP_SECONDS, self._listen)
            return False
        connection = Connection(self._config, self._state, accepted)
        self._open[connection] = self._loop.create_task(self._keep(connection, accepted))
        self._board.own[Gauge.CONNECTIONS] = len(self._open)
        return True

    async def _keep(self, connection: Connection, accepted: socket.socket) -> None:
        try:
            await self._loop.connect_accepted_socket(lambda: connection, accepted)
            await connection.gone
        except OSError:
            accepted.close()
        finally:
            del self._open[connection]
            self._board.own[Gauge.CONNECTIONS] = len(self._open)

    def _connected(self) -> list[Connection]:
        return [each for each in self._open if each.transport and not each.gone.done()]

    def _sweep(self) -> None:
        self._loop.call_later(_SWEEP_SECONDS, self._sweep)
        self._state.default_headers = [(b"date", formatdate(usegmt=True).encode())]
        for connection in self._connected():
            connection.close_if_stalled(_SWEEP_SECONDS, self._patience)

    async def close(self, seconds: float) -> None:
        """Requests under way get that long to finish."""
        self._loop.remove_reader(self._listener.fileno())
        # Closing would reset the connections that wait to be accepted.
        while self._accept():
            pass
        self._listener.close()
        deadline = perf_counter() + seconds
        while self._open and perf_counter() < deadline:
            await asyncio.sleep(0.1)
            for connection in self._connected():
                connection.shutdown()
