"""uvicorn's server, on the socket that all fronts share."""

from types import FrameType

import uvicorn
from starlette.types import ASGIApp

from skydew.service.http.connection import Connection
from skydew.service.settings import BACKLOG, Settings

# Longer than the 60 s of common proxies, so that it is they who close idle connections.
_KEEP_ALIVE_SECONDS = 75


class Server(uvicorn.Server):
    """Serves until `should_exit` is set, and then lets requests under way finish."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        class LimitedConnection(Connection):
            patience = settings.upload_timeout_seconds

        config = uvicorn.Config(
            app,
            http=LimitedConnection,
            interface="asgi3",
            lifespan="off",
            ws="none",
            backlog=BACKLOG,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
        )
        super().__init__(config)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Ignore signals: the supervisor says when to stop."""
