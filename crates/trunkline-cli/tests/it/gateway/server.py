"""A legacy stdio server that misbehaves to order. Its first argument is its settings, as JSON."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

SETTINGS: dict[str, Any] = json.loads(sys.argv[1])
NAME: str = SETTINGS.get("name", "mock")
ACTIONS = ["echo", "pid", "env", "crash", "hang", "sleep", "link", "grow", "long", "update", "say"]
TOOLS: list[dict[str, Any]] = [
    {"name": name, "description": f"Does {name}.", "inputSchema": {"type": "object"}}
    for name in SETTINGS.get("tools", ACTIONS)
] + SETTINGS.get("definitions", [])
WRITING = threading.Lock()


def send(**message: object) -> None:
    with WRITING:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def text(value: object) -> dict[str, Any]:
    return {"content": [{"type": "text", "text": str(value)}]}


def call(params: dict[str, Any]) -> dict[str, Any]:
    given = params.get("arguments", {})
    match params["name"]:
        case "pid":
            return text(os.getpid())
        case "env":
            return text(os.environ.get(given["name"], "unset"))
        case "crash":
            print("out of luck", file=sys.stderr, flush=True)
            os._exit(7)
        case "hang":
            os.kill(os.getpid(), signal.SIGSTOP)
            time.sleep(60)
        case "sleep":
            time.sleep(given["seconds"])
        case "link":
            return {"content": [{"type": "resource_link", "uri": given["uri"], "name": "link"}]}
        case "grow":
            TOOLS.append({"name": "grown", "inputSchema": {"type": "object"}})
            send(method="notifications/tools/list_changed")
        case "long":
            return text("".join(f'line {n} "é"\n' for n in range(given["lines"])))
        case "update":
            send(method="notifications/resources/updated", params=given)
        case "say":
            print(given["text"], file=sys.stderr, flush=True)
        case _:
            return {**text(NAME), "structuredContent": params, "_meta": {"x/y": 1}, "novel": [1]}
    return text("done")


def answer(method: str, params: dict[str, Any]) -> dict[str, Any] | None:
    start = int(params.get("cursor", 0))
    match method.lower():
        case "initialize":
            return {
                "protocolVersion": "2025-11-25",
                "capabilities": {"tools": {"listChanged": True}, "resources": {"subscribe": True}},
                "serverInfo": {"name": NAME, "version": "1"},
                "instructions": f"Ask {NAME}.",
            }
        case "tools/list":
            if Path("crash-once").exists():
                Path("crash-once").unlink()
                os._exit(7)
            more = {"nextCursor": str(start + 4)} if start + 4 < len(TOOLS) else {}
            return {"tools": TOOLS[start : start + 4], **more}
        case "tools/call":
            return call(params)
        case "resources/list":
            return {"resources": [{"uri": uri, "name": uri} for uri in SETTINGS.get("uris", [])]}
        case "resources/templates/list":
            templates = SETTINGS.get("templates", [])
            return {"resourceTemplates": [{"uriTemplate": uri, "name": uri} for uri in templates]}
        case "resources/read":
            return {"contents": [{"uri": params["uri"], "text": f"{NAME} {params['uri']}"}]}
        case "ping" | "resources/subscribe" | "resources/unsubscribe":
            return {}
    return None


def serve(request: dict[str, Any]) -> None:
    result = answer(request["method"], request.get("params", {}))
    if result is None:
        send(id=request["id"], error={"code": -32601, "message": "no such method"})
    else:
        send(id=request["id"], result=result)


def main() -> None:
    if "starts" in SETTINGS:
        with Path(SETTINGS["starts"]).open("a") as starts:
            starts.write(f"{os.getpid()}\n")
    if SETTINGS.get("stubborn"):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        child = subprocess.Popen(["sleep", "60"], stdin=subprocess.DEVNULL)
        Path("grandchild").write_text(str(child.pid))
    while "waitsFor" in SETTINGS and not Path(SETTINGS["waitsFor"]).exists():
        time.sleep(0.02)
    print("server v1.2", flush=True)
    for line in sys.stdin:
        if "id" in (request := json.loads(line)):
            threading.Thread(target=serve, args=[request], daemon=True).start()
    time.sleep(60 if SETTINGS.get("stubborn") else 0)


main()
