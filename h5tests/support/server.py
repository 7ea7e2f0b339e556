"""An HTTP server on this machine, for one folder. It takes ranges, and can be slow or go wrong."""

import contextlib
import http.server
import re
import threading
import time
from pathlib import Path


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 256
    latency = 0.0
    fault = None
    """One of "ignores ranges", "short" and "fails"."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.url = Path(folder), f"http://127.0.0.1:{self.server_port}"
        self.replies = []
        """The size of each body that has been sent."""

    def handle_error(self, *_):
        """Clients hang up on replies that they do not want."""


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        server, path = self.server, self.server.folder / Path(self.path).name
        time.sleep(server.latency)
        if not path.is_file() or (server.fault == "fails" and self.command == "GET"):
            return self.send_error(503 if path.is_file() else 404)
        status = path.stat()
        wanted = server.fault != "ignores ranges" and re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        start, end = (int(wanted[1]), min(int(wanted[2]) + 1, status.st_size)) if wanted else (0, status.st_size)
        end -= bool(wanted) and server.fault == "short"
        self.send_response(206 if wanted else 200)
        self.send_header("Content-Length", end - start)
        self.send_header("ETag", f'"{status.st_mtime_ns}"')
        if wanted:
            self.send_header("Content-Range", f"bytes {start}-{end - 1}/{status.st_size}")
        self.end_headers()
        if self.command == "GET":
            server.replies.append(end - start)
            with path.open("rb") as file:
                self.connection.sendfile(file, start, end - start)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(folder):
    with Server(folder) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
