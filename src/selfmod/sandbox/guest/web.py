"""HTTP through the host, by way of a stand-in for the socket under `http.client`.

urllib, urllib3, requests and pandas all build on that module, so their redirects, cookies and errors stay theirs.
"""

import base64
import functools
import io
from collections.abc import Iterator
from typing import Any

from .host import ask_host

MAX_BYTES = 5_900_000  # In base64 it still fits in a message to the host.


class Refused(Exception):
    """Carries a refusal through urllib3, which would retry an `OSError` and bury its text."""


class _Socket:
    """Collects a request, and asks the host when its reply is first wanted."""

    def __init__(self, origin: str, refusal: type[Exception]) -> None:
        self._origin = origin
        self._refusal = refusal
        self._sent = bytearray()

    def sendall(self, data: bytes) -> None:
        self._sent += memoryview(data)

    def makefile(self, *args: object, **kwargs: object) -> io.BytesIO:
        if len(self._sent) > MAX_BYTES:
            raise self._refusal(f"An HTTP request may hold {MAX_BYTES:,} bytes. Send less at once.")
        try:
            reply = ask_host("http", self._take_request())
        except PermissionError as error:
            raise self._refusal(str(error)) from None
        if "error" in reply:
            raise (TimeoutError if reply["kind"] == "timeout" else ConnectionError)(reply["error"])
        lines = [f"HTTP/1.1 {reply['status']} {reply['reason']}"]
        lines += [f"{name}: {value}" for name, value in reply["headers"]]
        head = "\r\n".join([*lines, "Connection: close", "", ""])  # so that no library keeps this socket
        return io.BytesIO(head.encode("latin-1", "replace") + base64.b64decode(reply["body"]))

    def _take_request(self) -> dict[str, Any]:
        head, _, body = bytes(self._sent).partition(b"\r\n\r\n")
        self._sent.clear()
        first, *lines = head.decode("latin-1").split("\r\n")
        method, target, _ = first.split(" ")
        headers = [[name, value.strip()] for name, _, value in (line.partition(":") for line in lines)]
        if any(name.lower() == "transfer-encoding" and "chunked" in value for name, value in headers):
            body = b"".join(_chunks(io.BytesIO(body)))
        url = self._origin + target if target.startswith("/") else target
        return {"method": method, "url": url, "headers": headers, "body": base64.b64encode(body).decode()}

    def settimeout(self, seconds: float | None) -> None:
        """The host keeps the time."""

    def close(self) -> None:
        self._sent.clear()


def _chunks(body: io.BytesIO) -> Iterator[bytes]:
    while size := int(body.readline().strip() or b"0", 16):
        yield body.read(size)
        body.readline()


def _patch_connections(module: Any, refusal: type[Exception]) -> None:
    def connect(self: Any, scheme: str) -> None:
        # A proxy that the code names is passed by.
        host, port = (self._tunnel_host, self._tunnel_port) if self._tunnel_host else (self.host, self.port)
        origin = f"{scheme}://[{host.strip('[]')}]" if ":" in host else f"{scheme}://{host}"
        self.sock = _Socket(origin if port == self.default_port else f"{origin}:{port}", refusal)
        self.is_verified = True  # by the host; urllib3 would warn otherwise

    module.HTTPConnection.connect = functools.partialmethod(connect, "http")
    if hasattr(module, "HTTPSConnection"):
        module.HTTPSConnection.connect = functools.partialmethod(connect, "https")


def patch_http_client(module: Any) -> None:
    _patch_connections(module, PermissionError)
    module.HTTPResponse.fp = None  # A refusal comes before it is set, and the finalizer reads it.


def patch_urllib3(module: Any) -> None:
    _patch_connections(module, Refused)


def patch_urllib(module: Any) -> None:
    original = module.AbstractHTTPHandler.do_open

    def do_open(*args: Any, **kwargs: Any) -> Any:
        try:
            return original(*args, **kwargs)
        except (ConnectionError, TimeoutError) as error:  # urllib wraps only what fails while it sends
            raise module.URLError(error) from None

    module.AbstractHTTPHandler.do_open = do_open


def patch_requests(module: Any) -> None:
    original = module.HTTPAdapter.send

    def send(self: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return original(self, request, *args, **kwargs)
        except Refused as refusal:
            raise PermissionError(str(refusal)) from None
        except (module.ConnectionError, module.ReadTimeout) as error:
            # The host's words, without the layers of urllib3's around them.
            cause: BaseException = error
            while cause.__context__ and type(cause) not in (ConnectionError, TimeoutError):
                cause = cause.__context__
            raise type(error)(str(cause), request=request) from None

    module.HTTPAdapter.send = send
