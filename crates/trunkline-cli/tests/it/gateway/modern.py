"""A modern stdio server that gives every task the same id, and dies at the fifth poll.

`pay` runs only as a task, and `greet` asks a question and keeps no state. Given `after`, it asks that many
seconds late, and only the same process takes the answer.
"""

import json
import os
import sys
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

TASKS = "io.modelcontextprotocol/tasks"
TIME = datetime.now(UTC).isoformat()
TASK = {"taskId": "t", "status": "working", "createdAt": TIME, "lastUpdatedAt": TIME, "ttlMs": 60_000}
QUESTION = {"method": "sampling/createMessage", "params": {"messages": [], "maxTokens": 1}}


def greet(params: dict[str, Any]) -> dict[str, Any]:
    after = params.get("arguments", {}).get("after")
    state = {"requestState": str(os.getpid())} if after else {}
    if "inputResponses" not in params:
        time.sleep(after or 0)
        return {"result": {"resultType": "input_required", "inputRequests": {"name": QUESTION}, **state}}
    if params.get("requestState") != state.get("requestState"):
        return {"error": {"code": -32602, "message": "another process asked that"}}
    return {"result": {"content": [params["inputResponses"]["name"]["content"]]}}


def call(params: dict[str, Any]) -> dict[str, Any]:
    if params["name"] == "greet":
        return greet(params)
    if TASKS not in json.dumps(params["_meta"]):
        needed = {"requiredCapabilities": {"extensions": {TASKS: {}}}}
        return {"error": {"code": -32021, "message": "only as a task", "data": needed}}
    with Path("ledger").open("a") as ledger:
        ledger.write("paid\n")
    return {"result": {"resultType": "task", **TASK}}


def answer(request: dict[str, Any]) -> dict[str, Any]:
    match request["method"]:
        case "server/discover":
            capabilities = {"tools": {}, "extensions": {TASKS: {}}}
            return {"result": {"supportedVersions": ["2026-07-28"], "capabilities": capabilities}}
        case "tools/list":
            tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ["pay", "greet"]]
            return {"result": {"tools": tools}}
        case "tools/call":
            return call(request["params"])
        case "tasks/get":
            return {"result": TASK}
    return {"error": {"code": -32601, "message": "no such method"}}


def main() -> None:
    polls = 0
    for line in sys.stdin:
        if "id" in (request := json.loads(line)):
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer(request)}), flush=True)
            polls += request["method"] == "tasks/get"
            # By now the polls are far enough apart for its end to be seen before the next.
            if polls == 5:
                os._exit(1)


main()
