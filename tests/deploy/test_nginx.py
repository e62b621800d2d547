"""The shipped nginx.conf, before two stand-ins for the service."""

import socket
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from tests.serving import nginx

pytestmark = pytest.mark.slow


class Replica(BaseHTTPRequestHandler):
    """It notes each request, and then fails as the query says."""

    def do_POST(self):
        self.server.seen.append(self.headers)
        if self.path.endswith("?hang-up"):
            self.rfile.read(int(self.headers["Content-Length"]))
        else:
            self.send_response(503)
            self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    seen = []
    with ExitStack() as stack:
        replicas = [stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Replica)) for _ in range(2)]
        for replica in replicas:
            replica.seen = seen
            threading.Thread(target=replica.serve_forever, args=(0.02,)).start()
            stack.callback(replica.shutdown)
        with nginx(tmp_path_factory.mktemp("nginx"), [each.server_port for each in replicas]) as url:
            yield httpx.URL(url), seen


@pytest.mark.parametrize("query", ["", "?hang-up"])
@pytest.mark.parametrize(
    ("path", "times"),
    [("/jobs", 1), ("/other", 1), ("/detect", 2), ("/rank", 2), ("/feedback", 2), ("/v2/models/a/versions/1/infer", 2)],
)
def test_only_a_post_that_is_safe_to_repeat_is_sent_twice(proxy, path, query, times):
    url, seen = proxy
    seen.clear()
    httpx.post(url.join(path + query), content=b"{}", trust_env=False)
    assert [headers["Host"] for headers in seen] == [url.netloc.decode()] * times
    assert [headers["X-Forwarded-Host"] for headers in seen] == [url.netloc.decode()] * times


@pytest.mark.parametrize(("path", "status"), [("/jobs", b"503"), ("/detect", b"413")])
def test_a_scene_of_any_size_streams_to_the_service(proxy, path, status):
    url, _ = proxy
    with socket.create_connection((url.host, url.port), timeout=30) as client:
        client.sendall(f"POST {path} HTTP/1.1\r\nHost: x\r\nContent-Length: {10 << 30}\r\n\r\nII*".encode())
        assert client.recv(100).split()[1] == status
