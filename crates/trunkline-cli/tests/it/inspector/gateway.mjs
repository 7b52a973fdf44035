// What an administrator does on a running gateway, given the folder that its server writes in and an agent's token.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { choose, dialog, entries, page, press, run, screenshot, see, visit } from "./browser.mjs";

const [address, folder, agentsToken] = process.argv.slice(3);
const [origin, token] = address.split("#token=");
const written = () => readFileSync(`${folder}/list.md`, "utf8");

// The official client, with no way to ask its user: its calls wait for an administrator.
const client = new Client({ name: "agent", version: "1" });
const requestInit = { headers: { authorization: `Bearer ${agentsToken}` } };
await client.connect(new StreamableHTTPClientTransport(new URL("mcp", origin), { requestInit }));
const call = (name, given) => client.callTool({ name, arguments: given }, undefined, { timeout: 300_000 });

await run({
  async "a waiting call is approved, and another declined"() {
    await visit("Approvals");
    for (const [content, decision] of [
      ["coffee\n", "Approve"],
      ["milk\n", "Decline"],
    ]) {
      const calling = call("notes__write_file", { path: "list.md", content }).catch(() => ({
        isError: true,
      }));
      const card = page.locator(".card", { hasText: content.trim() });
      await card.waitFor();
      await screenshot("approvals");
      await press(decision, card);
      assert.equal((await calling).isError ?? false, decision === "Decline");
      assert.equal(written(), "coffee\n");
    }
  },

  async "another client's calls are in the traffic and the charts"() {
    await call("notes__read_file", { path: "list.md" });
    await visit("Traffic");
    await see("agent (local) → gateway", entries);
    await visit("Activity");
    await see(/^Calls3/, page.getByRole("region", { name: "Calls" }));
    await see(/^Errors1/, page.getByRole("region", { name: "Errors" }));
    await page.getByRole("region", { name: "Latency" }).locator("rect").first().waitFor();
    await screenshot("activity");
  },

  async "the audit log is verified, and a call undone after its diff is shown"() {
    await choose("Audit log", "denied");
    await see("milk");
    await press("Verify the chain");
    await see("The chain holds", page.locator(".toast"));
    await page.getByRole("searchbox").fill("coffee");
    await entries.filter({ hasText: "ok" }).click();
    await press("Undo…");
    await see("-coffee", dialog.locator(".removed"));
    await see("+tea", dialog.locator(".added"));
    await screenshot("undo");
    await press("Restore these files", dialog);
    await see("Undid", page.locator(".toast"));
    assert.equal(written(), "tea\n");
  },

  async "a tool that is not in the lock shows as withheld"() {
    await choose("Tools", "read_file");
    writeFileSync(`${folder}/../mcp.lock`, JSON.stringify({ version: 1, servers: {} }));
    await see("It differs from the lock");
  },

  async "a tab without the token is asked for it"() {
    const tab = await page.context().newPage();
    await tab.goto(origin);
    await tab.getByLabel("Token").fill(token);
    await tab.keyboard.press("Enter");
    await see("notes", tab.locator(".entry"));
  },
}).finally(() => client.close());
