"""A web server for a folder, with ranges and with faults on demand.

It has a process of its own, because GDAL makes some requests while it holds the interpreter's lock.
"""

import json
import re
import subprocess
import sys
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote
from urllib.request import urlopen


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", cut=None, **headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.server.sent += len(body[:cut])
            self.wfile.write(body[:cut])
        self.close_connection = cut is not None

    def do_POST(self):
        sent, left = self.server.sent, len(self.server.faults)
        self.server.faults = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.answer(200, json.dumps({"sent": sent, "faults_left": left}).encode())
        self.server.sent = 0

    def do_GET(self):
        fault = self.server.faults.pop(0) if self.server.faults else None
        name, _, query = self.path.partition("?")
        path = Path(unquote(name).lstrip("/"))
        if path.is_dir():  # It stands for a service that picks the file by the first parameter.
            path /= query.partition("&")[0].partition("=")[2]
        if fault in ("drop", "hang"):
            threading.Event().wait(30 if fault == "hang" else 0)
            self.close_connection = True
        elif "X-Amz-Signature=" in self.path and self.command != "GET":
            self.answer(403)  # As S3 does, since the method is part of what is signed.
        elif path.suffix == ".moved" or fault == "move":
            self.answer(302, Location=(path if path.suffix == ".moved" else Path("moved-to")).read_text())
        elif fault == "busy" or not path.is_file():
            self.answer(503 if fault == "busy" else 404)
        else:
            self.send_file(path, fault)

    def send_file(self, path, fault):
        content = path.read_bytes()
        # Not every server tells a file's version.
        headers = {"ETag": f'"{zlib.crc32(content)}"'} if path.stem.startswith("tagged") else {}
        if (wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))) and fault != "whole":
            first = int(wanted[1])
            part = content[first : int(wanted[2]) + 1]
            headers["Content-Range"] = f"bytes {first}-{first + len(part) - 1}/{len(content)}"
            self.answer(206, part, fault, **headers)
        else:
            self.answer(200, content, None if fault == "whole" else fault, **headers)

    do_HEAD = do_GET


class FileServer:
    def __init__(self, folder):
        self.folder = folder
        self._process = subprocess.Popen([sys.executable, "-I", __file__], cwd=folder, stdout=subprocess.PIPE)
        self.url = f"http://127.0.0.1:{int(self._process.stdout.readline())}"

    def plan(self, *faults):
        """One for each coming request: None, busy, drop, hang, whole, move, or the bytes to send before hanging up.

        A move leads to the URL in the file `moved-to`. A file named `*.moved` always leads to the URL that it holds.
        Returns what was `sent` since the last plan, and its `faults_left`.
        """
        with urlopen(self.url, json.dumps(faults).encode()) as answer:
            return json.load(answer)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.sent, server.faults, server.handle_error = 0, [], lambda *_: None
    print(server.server_port, flush=True)
    server.serve_forever()
