"""A web site on loopback, which remembers what it was asked."""

import ssl
import threading
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass(frozen=True)
class Request:
    """`path` includes the query. `headers` ignores case."""

    method: str
    path: str
    headers: Message
    body: bytes


class Site:
    """`pages` maps a path, with or without its query, to text, bytes or a function of the request.

    The function returns `(status, headers, body)`. A body that is an iterator of bytes is sent as it comes.
    """

    def __init__(self, pages=None, tls: ssl.SSLContext | None = None):
        self.pages = {} if pages is None else pages
        self.requests: list[Request] = []
        self._tls = tls

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.site = self
        if self._tls:
            self._server.socket = self._tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.host = f"127.0.0.1:{self.port}"
        self.url = f"{'https' if self._tls else 'http'}://{self.host}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *details):
        self._server.shutdown()
        self._server.server_close()

    def answer(self, request: Request):
        self.requests.append(request)
        page = self.pages.get(request.path, self.pages.get(request.path.partition("?")[0]))
        if page is None:
            return 404, {}, "No such page."
        if callable(page):
            return page(request)
        kind = "text/html; charset=utf-8" if isinstance(page, str) else "application/octet-stream"
        return 200, {"Content-Type": kind}, page


class _Handler(BaseHTTPRequestHandler):
    def serve(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, headers, body = self.server.site.answer(Request(self.command, self.path, self.headers, sent))
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in headers.items() if isinstance(headers, dict) else headers:
            self.send_header(name, value)
        if isinstance(body, bytes):
            self.send_header("Content-Length", str(len(body)))
            body = [body]
        with suppress(OSError):  # a client may hang up on a long reply
            self.end_headers()
            for chunk in () if self.command == "HEAD" else body:
                self.wfile.write(chunk)

    do_CONNECT = do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = serve

    def log_message(self, *args):
        """`Site.requests` is the log."""
