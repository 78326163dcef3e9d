"""The HTTP side: routing, keys, the script, and the ways in which a stream can end."""

import json
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.provider import chat, messages, responses
from tests.support.provider.rules import Rejected, require
from tests.support.provider.script import Fail, Turn

KEY = "sk-test-0123456789abcdef"
FORMATS = {"/v1/chat/completions": chat, "/v1/responses": responses, "/v1/messages": messages}


class Provider:
    """Answers from `script`: a list of turns, or a function from a `Seen` to a turn.

    A token is four bytes of the request. A rejected request takes no turn and is not in `requests`.
    With `key=None`, any key will do, as on a private server.
    """

    def __init__(self, script, window=None, key=KEY):
        self.window = window
        self.key = key
        self.requests = []
        self.rejected = []
        self.connections = []
        self.hung_up = threading.Event()
        self._script = script if callable(script) else self._from_list(list(script))

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.env = {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OLLAMA_BASE_URL": f"{self.url}/v1",
            "VLLM_BASE_URL": f"{self.url}/v1",
            "ANTHROPIC_BASE_URL": self.url,
            **{f"{name}_API_KEY": KEY for name in ("OPENAI", "OLLAMA", "VLLM", "ANTHROPIC")},
            **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1"),
        }
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()
        for connection in self.connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def take_turn(self, seen):
        self.requests.append(seen)
        turn = self._script(seen)
        return Turn(turn) if isinstance(turn, str) else turn

    @staticmethod
    def _from_list(turns):
        def script(seen):
            require(turns, "the script has no turn left")
            return turns.pop(0)

        return script


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.provider.connections.append(self.connection)
        with suppress(ConnectionError):
            super().handle()
        self.server.provider.hung_up.set()

    def log_message(self, *arguments):
        """Keeps the tests' stderr clean."""

    def do_POST(self):
        provider = self.server.provider
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        wire = FORMATS.get(self.path.partition("?")[0])
        if wire is None:
            return self._send(404, {"error": {"message": f"Unknown path {self.path}"}})
        if provider.key and (key := wire.key(self.headers)) != provider.key:
            return self._send(*wire.error(Fail(401, message=f"Incorrect API key provided: {key}"), None))
        try:
            body = json.loads(raw)
            require(body["model"] and body["stream"], "only streamed requests are served")
            seen = wire.read(body)
            seen.raw, seen.organization = raw, self.headers["OpenAI-Organization"]
            if provider.window and seen.tokens > provider.window:
                provider.rejected.append(f"context overflow: {seen.tokens} tokens > {provider.window}")
                return self._send(400, wire.overflow(seen.tokens, provider.window))
            turn = provider.take_turn(seen)
        except Exception as error:
            # A malformed body and a failing script both land here, so that the test sees why.
            reason = str(error) if isinstance(error, Rejected) else repr(error)
            provider.rejected.append(reason)
            return self._send(*wire.error(Fail(400, message=reason), None))
        if isinstance(turn, Fail):
            return self._send(*wire.error(turn, body["model"]), turn.retry_after)
        return self._stream(wire, turn, seen)

    def _send(self, status, body, retry_after=None):
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        if retry_after is not None:
            self.send_header("Retry-After", f"{retry_after:g}")
        self.end_headers()
        self.wfile.write(data)

    def _stream(self, wire, turn, seen):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        events = list(wire.events(turn, seen))
        last_delta = max((index for index, (_, is_delta) in enumerate(events) if is_delta), default=1)
        self.wfile.write(
            b"".join(_chunk(event) for event, _ in (events[:last_delta] if turn.cut else events))
        )
        while turn.cut == "endless":
            self.wfile.write(_chunk(events[last_delta][0]))
        if turn.cut == "stall":
            self.rfile.read(1)
        if turn.cut == "error":
            self.wfile.write(_chunk(wire.STREAM_ERROR))
        if turn.cut == "garbled":
            self.wfile.write(_chunk(events[last_delta][0], length=20))
        if turn.cut in (True, "stall"):
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")


def _chunk(event, length=None):
    data = event if isinstance(event, str) else json.dumps(event)[:length]
    name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
    text = f"{name}data: {data}\n\n"
    return b"%x\r\n%s\r\n" % (len(text), text.encode())
