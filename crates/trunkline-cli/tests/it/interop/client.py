"""Takes steps with the official Python client, and prints what it saw. `interop.rs` writes the order."""

import asyncio
import json
import sys
from typing import Any

from mcp import Client, StdioServerParameters, types
from mcp.client.oauth import BearerAuth


async def sample(_context: object, params: types.CreateMessageRequestParams) -> types.CreateMessageResult:
    asked = params.messages[0].content.text
    text = types.TextContent(type="text", text=asked.upper())
    return types.CreateMessageResult(role="assistant", model="shouter", content=text)


async def elicit(_context: object, _params: types.ElicitRequestParams) -> types.ElicitResult:
    return types.ElicitResult(action="accept", content={"name": "Ada"})


async def take(client: Client, step: dict[str, Any]) -> dict[str, Any]:
    if "tool" in step:
        result = await client.call_tool(step["tool"], step["arguments"])
    elif "prompt" in step:
        result = await client.get_prompt(step["prompt"], step["arguments"])
    elif "resource" in step:
        result = await client.read_resource(step["resource"])
    else:
        result = await client.list_tools()
    return result.model_dump(mode="json", by_alias=True, exclude_none=True)


async def main(order: dict[str, Any]) -> None:
    target = order["target"]
    over_http = "url" in target
    async with Client(
        target["url"] if over_http else StdioServerParameters(**target),
        auth=BearerAuth(target["token"]) if over_http else None,
        mode="auto" if order["modern"] else "legacy",
        sampling_callback=sample,
        elicitation_callback=elicit,
    ) as client:
        results = [await take(client, step) for step in order["steps"]]
        print(json.dumps({"revision": client.protocol_version, "results": results}))


asyncio.run(main(json.loads(sys.argv[1])))
