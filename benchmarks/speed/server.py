"""A scripted Chat Completions server that notes when each request arrives and each reply leaves."""

import asyncio
import json
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

Answer = str | tuple[str, dict[str, Any]]


@dataclass
class Exchange:
    arrived: float
    parameters: dict[str, dict[str, Any]]
    messages: list[dict[str, Any]]
    replied: float = 0.0

    @property
    def tools(self) -> list[str]:
        return list(self.parameters)


class Server:
    def __init__(self) -> None:
        self.script: Callable[[Exchange], Answer] = lambda exchange: "Done."
        self.exchanges: list[Exchange] = []
        self.answers: asyncio.Queue[Exchange] = asyncio.Queue()

    async def start(self) -> str:
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        return f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}/v1"

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                raw = await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
                arrived, body = time.perf_counter(), json.loads(raw)
                functions = [tool["function"] for tool in body.get("tools", [])]
                tools = {each["name"]: each["parameters"].get("properties", {}) for each in functions}
                exchange = Exchange(arrived, tools, body["messages"])
                self.exchanges.append(exchange)
                answer = self.script(exchange)
                kind, text = _encode(answer, f"call_{len(self.exchanges)}", body.get("stream"))
                exchange.replied = time.perf_counter()
                writer.write(
                    f"HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\ncontent-length: {len(text)}\r\n\r\n{text}".encode()
                )
                if isinstance(answer, str):
                    self.answers.put_nowait(exchange)
        writer.close()


def _encode(answer: Answer, call_id: str, stream: bool) -> tuple[str, str]:
    message: dict[str, Any] = {"role": "assistant", "content": answer}
    if not isinstance(answer, str):
        function = {"name": answer[0], "arguments": json.dumps(answer[1])}
        message |= {
            "content": None,
            "tool_calls": [{"index": 0, "id": call_id, "type": "function", "function": function}],
        }
    choice = {"index": 0, "finish_reason": "stop" if isinstance(answer, str) else "tool_calls"}
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    body = {"id": call_id, "created": 1, "model": "gpt-4.1-mini", "usage": usage}
    if not stream:
        return "application/json", json.dumps(
            body | {"object": "chat.completion", "choices": [choice | {"message": message}]}
        )
    chunk = body | {"object": "chat.completion.chunk", "choices": [choice | {"delta": message}]}
    return "text/event-stream", f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
