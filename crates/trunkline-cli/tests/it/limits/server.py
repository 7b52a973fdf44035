"""A stdio server that goes as far as each call tells it to. Its one argument is its settings, as JSON."""

import json
import sys
import threading
import time
from pathlib import Path
from typing import Any

SETTINGS: dict[str, Any] = json.loads(sys.argv[1])
TOOLS = ["echo", "text", "long", "deep", "hold", "tick", "flood", "ask", "rounds"]
QUESTION = {"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}}
WRITING = threading.Lock()


def write(*pieces: str) -> None:
    with WRITING:
        sys.stdout.writelines([*pieces, "\n"])
        sys.stdout.flush()


def send(**message: object) -> None:
    write(json.dumps({"jsonrpc": "2.0", **message}))


def text(value: str) -> dict[str, Any]:
    return {"content": [{"type": "text", "text": value}]}


def call(request_id: int, params: dict[str, Any]) -> dict[str, Any] | None:
    count: int = params.get("arguments", {}).get("count", 0)
    progress = {"progressToken": params.get("_meta", {}).get("progressToken")}
    reply = f'{{"jsonrpc":"2.0","id":{request_id},"result":{{'
    match params["name"]:
        case "text":
            return text("x" * count)
        case "long":
            start = reply + '"content":[{"type":"text","text":"'
            end = '"}]}}'
            blocks, rest = divmod(count - len(start) - len(end), 4096)
            write(start, *["x" * 4096] * blocks, "x" * rest, end)
            return None
        case "deep":
            write(reply, '"content":[],"x":', "[" * count, "]" * count, "}}")
            return None
        case "hold":
            with WRITING, Path("held").open("a") as held:
                held.write("x")
            while not Path("released").exists():
                time.sleep(0.02)
        case "tick" | "flood":
            for done in range(count):
                filler = "x" * 16_000 if params["name"] == "flood" else ""
                send(
                    method="notifications/progress", params={**progress, "progress": done, "message": filler}
                )
                time.sleep(0 if filler else 0.05)
            Path("flooded").touch()
        case "ask":
            send(id=f"about {request_id}", method="elicitation/create", params=QUESTION)
            return None
        case "rounds" if (done := int(params.get("requestState", 0))) < count:
            asked = range(params["arguments"].get("questions", 1))
            questions = {str(key): {"method": "elicitation/create", "params": QUESTION} for key in asked}
            return {"resultType": "input_required", "inputRequests": questions, "requestState": str(done + 1)}
    return text("done")


def page(cursor: int) -> dict[str, Any]:
    """With `endless`, each page has that many bytes and another behind it."""
    if "endless" in SETTINGS:
        return {"tools": [], "filler": "x" * SETTINGS["endless"], "nextCursor": str(cursor + 1)}
    return {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in TOOLS]}


def serve(request: dict[str, Any]) -> None:
    params, result = request.get("params", {}), None
    opening = {"capabilities": {"tools": {}}, "serverInfo": {"name": "far", "version": "1"}}
    match request["method"]:
        case "server/discover" if SETTINGS.get("modern"):
            result = {**opening, "supportedVersions": ["2026-07-28"]}
        case "initialize":
            result = {**opening, "protocolVersion": "2025-11-25"}
        case "tools/list":
            result = page(int(params.get("cursor", 0)))
        case "tools/call":
            result = call(request["id"], params)
        case "ping":
            result = {}
        case _:
            send(id=request["id"], error={"code": -32601, "message": "no such method"})
    if result is not None:
        send(id=request["id"], result={"resultType": "complete", **result})


def main() -> None:
    for line in sys.stdin:
        message = json.loads(line)
        if SETTINGS.get("mute") or "id" not in message:
            continue
        if "method" in message:
            threading.Thread(target=serve, args=[message], daemon=True).start()
        else:
            send(id=int(message["id"].removeprefix("about ")), result=text("done"))


main()
