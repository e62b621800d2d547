"""A relay on loopback, through which GDAL reads a job's URLs.

GDAL follows any redirect, and has no setting to stop that. The relay follows them in its place, and checks each.
"""

import os
import secrets
import shutil
import threading
from contextlib import suppress
from http.client import HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError

from skydew.detection.imagery.access import ForbiddenError
from skydew.detection.imagery.remote import open_url

_PASSED_BACK = ("Content-Length", "Content-Range", "Accept-Ranges")


class _Handler(BaseHTTPRequestHandler):
    server: "Relay"

    def do_GET(self) -> None:
        if not (url := self.server.urls.get(self.path)):
            self.send_error(404)
            return
        headers = {"Range": self.headers["Range"]} if "Range" in self.headers else {}
        try:
            answer = open_url(url, headers, self.command)
        except ForbiddenError as refusal:
            self.server.refusal = refusal
            self.send_error(403)
        except HTTPError as error:
            error.close()
            # A redirect that was not followed must not reach GDAL as one.
            self.send_error(error.code if error.code >= 400 else 502)
        except (OSError, HTTPException, ValueError):
            self.send_error(502)
        else:
            with answer, suppress(OSError, HTTPException):
                self.send_response(answer.status)
                for name in (name for name in _PASSED_BACK if name in answer.headers):
                    self.send_header(name, answer.headers[name])
                self.end_headers()
                shutil.copyfileobj(answer, self.wfile)

    do_HEAD = do_GET

    def log_message(self, *_: object) -> None:
        """Its requests are the job's own, and need no log."""


class Relay(ThreadingHTTPServer):
    """It serves only the URLs that it has been given, each under a path that cannot be guessed."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.urls: dict[str, str] = {}
        self.refusal: ForbiddenError | None = None
        """The last redirect that it refused."""
        self._paths: dict[str, str] = {}
        os.environ["no_proxy"] = ",".join(
            filter(None, [os.environ.get("no_proxy", os.environ.get("NO_PROXY")), "127.0.0.1"])
        )
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def address_of(self, url: str) -> str:
        path = self._paths.setdefault(url, f"/{secrets.token_hex(16)}")
        self.urls[path] = url
        return f"http://127.0.0.1:{self.server_port}{path}"
