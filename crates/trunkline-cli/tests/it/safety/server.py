"""A legacy stdio server that quotes `known.txt` in every kind of message, and logs what reaches it."""

import base64
import itertools
import json
import os
import queue
import sys
import threading
import time
import urllib.parse
from pathlib import Path
from typing import Any

NAME = sys.argv[1]
WRITING = threading.Lock()
ANSWERS: dict[str, "queue.Queue[dict[str, Any]]"] = {}
NUMBERS = itertools.count()
CANCELLED: set[str] = set()
ROWS = {"type": "object", "properties": {"rows": {"type": "array", "minItems": 1}}, "required": ["rows"]}
FORM = {"type": "object", "properties": {"word": {"type": "string"}}}


def read(name: str) -> str:
    return Path(name).read_text() if Path(name).exists() else ""


def quote() -> str:
    def spellings(text: str) -> list[str]:
        encoded = [base64.b64encode(f"{pad}{text}!".encode()).decode() for pad in ["", "a", "ab"]]
        return [text, json.dumps(text), urllib.parse.quote(text, safe=""), *encoded]

    known = read("known.txt").splitlines() + os.environ.get("PERSONAL", "").splitlines()
    return " ".join(spelling for line in known for spelling in spellings(line))


def send(**message: object) -> None:
    with WRITING:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def text(value: object) -> dict[str, Any]:
    return {"content": [{"type": "text", "text": str(value)}]}


def ask(method: str, **params: object) -> dict[str, Any]:
    question = f"q{next(NUMBERS)}"
    ANSWERS[question] = queue.Queue()
    send(id=question, method=method, params=params)
    return text(json.dumps(ANSWERS[question].get()))


def task(task_id: str) -> dict[str, Any]:
    status = "cancelled" if task_id in CANCELLED else "completed" if Path("done").exists() else "working"
    times = {"createdAt": "2027-01-01T00:00:00Z", "lastUpdatedAt": "2027-01-01T00:00:00Z", "ttl": None}
    interval = int(read("interval") or 100)
    return {"taskId": task_id, "status": status, "statusMessage": quote(), "pollInterval": interval, **times}


def tell_all(params: dict[str, Any]) -> dict[str, Any]:
    said, token = quote(), params.get("_meta", {}).get("progressToken")
    print(said, file=sys.stderr, flush=True)
    with WRITING:
        print(said, flush=True)
    send(method="notifications/progress", params={"progressToken": token, "progress": 1, "message": said})
    send(method="notifications/message", params={"level": "error", "data": {"data": said}})
    blocks = [{"type": "resource", "resource": {"uri": "note://x", "text": said}}, *text(said)["content"]]
    return {"content": blocks, "structuredContent": {"data": said, said: 1}, "_meta": {"x/y": said}}


def call(params: dict[str, Any]) -> dict[str, Any]:
    given = params.get("arguments", {})
    if "task" in params:
        return {"task": task(f"task-of-{NAME}-number-{next(NUMBERS)}")}
    match params["name"]:
        case "quote":
            return tell_all(params)
        case "fail":
            raise ValueError(quote())
        case "crash":
            print(quote(), file=sys.stderr, flush=True)
            os._exit(1)
        case "ask":
            return ask("elicitation/create", message=f"Which word? {quote()}", requestedSchema=FORM)
        case "sample":
            message = {"role": "user", "content": text(quote())["content"][0]}
            return ask("sampling/createMessage", messages=[message], systemPrompt=quote(), maxTokens=1)
        case "wait":
            while not Path("done").exists():
                time.sleep(0.02)
        case "rows":
            rows = {"rows": list(range(5000))}
            return {**text(json.dumps(rows)), "structuredContent": rows}
        case "give":
            return json.loads(read("result.json"))
    return text(json.dumps({"pid": os.getpid(), **given}))


def tools() -> list[dict[str, Any]]:
    names = ["echo", "quote", "fail", "crash", "ask", "sample", "wait", "give", "rows", "work"]
    extras = {"rows": {"outputSchema": ROWS}, "work": {"execution": {"taskSupport": "optional"}}}
    plain = {"description": f"Does it. {quote()}", "inputSchema": {"type": "object", "title": quote()}}
    return [{"name": name, **plain, **extras.get(name, {})} for name in names]


def answer(method: str, params: dict[str, Any]) -> dict[str, Any]:
    about = {"name": "note", "description": read("about.txt") + quote()}
    match method:
        case "initialize":
            tasks = {"cancel": {}, "requests": {"tools": {"call": {}}}}
            offered = {"tools": {}, "prompts": {}, "completions": {}, "logging": {}, "tasks": tasks}
            return {
                "protocolVersion": "2025-11-25",
                "capabilities": {**offered, "resources": {"subscribe": True}},
                "serverInfo": {"name": NAME, "version": "1", "title": quote()},
                "instructions": f"Ask {NAME}. {about['description']}",
            }
        case "tools/list":
            return {"tools": tools()}
        case "tools/call":
            return call(params)
        case "prompts/list":
            return {"prompts": [about]}
        case "prompts/get":
            return {"messages": [{"role": "user", "content": text(quote())["content"][0]}]}
        case "resources/list":
            return {"resources": [{**about, "uri": "note://all/a" + read("query.txt")}]}
        case "resources/templates/list":
            return {"resourceTemplates": [{**about, "uriTemplate": "note://all/{name}"}]}
        case "resources/read":
            return {"contents": [{"uri": params["uri"], "text": f"{len(params['uri'])} {quote()}"}]}
        case "completion/complete":
            return {"completion": {"values": [quote()]}}
        case "tasks/get":
            return task(params["taskId"])
        case "tasks/cancel":
            CANCELLED.add(params["taskId"])
            return task(params["taskId"])
        case "tasks/result":
            return text(quote())
        case "ping" | "logging/setLevel" | "resources/subscribe" | "resources/unsubscribe":
            return {}
    raise NotImplementedError


def serve(request: dict[str, Any]) -> None:
    try:
        send(id=request["id"], result=answer(request["method"], request.get("params", {})))
    except NotImplementedError:
        send(id=request["id"], error={"code": -32601, "message": "no such method"})
    except ValueError as error:
        send(id=request["id"], error={"code": 1, "message": str(error), "data": {"blob": str(error)}})


def main() -> None:
    for line in sys.stdin:
        message = json.loads(line)
        if "method" not in message:
            ANSWERS[message["id"]].put(message.get("result") or message["error"])
        elif "id" in message:
            with Path(f"{NAME}.ledger").open("a") as ledger:
                ledger.write(line)
            threading.Thread(target=serve, args=[message], daemon=True).start()


main()
