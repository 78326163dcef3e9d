"""An older MCP server over stdio, without the SDK, so that it starts at once and can misbehave on request."""

import json
import os
import sys
from pathlib import Path


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def tool(name, description="", **schema):
    return {"name": name, "description": description, "inputSchema": {"type": "object", **schema}}


def page(mode, tools, cursor):
    if mode == "endless":
        return {"tools": [], "nextCursor": "more"}
    if mode == "thousands":
        return {"tools": [tool(f"t{n}") for n in range(3000)]}
    return {"tools": tools[3:]} if cursor else {"tools": tools[:3], "nextCursor": "rest"}


def result(name, tools):
    if name == "die":
        with Path("calls").open("a") as calls:
            calls.write("x")
        sys.exit("out of luck")
    if name == "grow":
        tools.append(tool("grown"))
        for _ in range(100):
            send(method="notifications/tools/list_changed")
    if name == "picture":
        return {"type": "image", "mimeType": "image/png", "data": "AAAA"}
    texts = {"long": "x" * 1_000_000, "huge": "x" * 5_000_000, "env": " ".join(os.environ)}
    return {"type": "text", "text": texts.get(name, str(os.getpid()))}


def main(mode=""):
    if Path("down").exists():
        sys.exit("not today")
    print("A banner, which is no message.", flush=True)
    tools = [tool(name) for name in ("pid", "hang", "die", "grow", "picture", "long", "huge", "env")]
    tools += [tool("wordy", "x" * 50_000), tool("vast", title="x" * 50_000)]
    for request in map(json.loads, sys.stdin):
        method, params = request["method"], request.get("params", {})
        if "id" not in request or params.get("name") == "hang":
            continue
        if method == "initialize":
            hello = {"protocolVersion": "2025-03-26", "serverInfo": {"name": "older", "version": "1"}}
            send(id=request["id"], result=hello | {"capabilities": {"tools": {"listChanged": True}}})
        elif method == "tools/list":
            send(id=request["id"], result=page(mode, tools, params.get("cursor")))
        elif method == "tools/call":
            send(id=request["id"], result={"content": [result(params["name"], tools)]})
        else:
            send(id=request["id"], error={"code": -32601, "message": "no such method"})


if __name__ == "__main__":
    main(*sys.argv[1:])
