// Everyday use, against server-everything. Tools are called by name: two of its others reach outside the test.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import {
  callTool,
  choose,
  dialog,
  entries,
  page,
  press,
  result,
  run,
  screenshot,
  see,
  type,
  visit,
} from "./browser.mjs";

await run({
  async "servers show their state, revision and stderr"() {
    await visit("Servers");
    await see("2025-11-25");
    await see("Starting default (STDIO) server");
    await screenshot("servers");
    assert.ok(!page.url().includes("token"));
  },

  async "a tool is found and called by keyboard"() {
    await visit("Tools");
    await see("everything__get-sum");
    await page.keyboard.press("/");
    await page.keyboard.type("sum two");
    await page.keyboard.press("Enter");
    await page.keyboard.press("Tab");
    await page.keyboard.type("2");
    await page.keyboard.press("Tab");
    await page.keyboard.type("40");
    await page.keyboard.press("Control+Enter");
    await see("is 42", result);
    await see(/\d+ tokens/, entries);
  },

  async "the form and the raw JSON are one value"() {
    await press("Raw JSON");
    assert.deepEqual(JSON.parse(await page.getByLabel("arguments").inputValue()), { a: 2, b: 40 });
    await type("arguments", '{"a": 1, "b": 5}');
    await press("Raw JSON");
    assert.equal(await page.getByLabel("b", { exact: true }).inputValue(), "5");
    await type("b", "five");
    await press("Call");
    await see("b must be a number", page.locator(".toast"));
  },

  async "history replays a call and copies it as a command"() {
    await callTool("echo", { message: "it's me" });
    await see("Echo: it's me", result);
    await choose("History", "echo");
    await press("Replay");
    await entries.nth(1).waitFor();
    await see("Echo: it's me", result);
    await press("Copy as command");
    await see("Copied", page.locator(".toast"));
    const command = await page.evaluate(() => navigator.clipboard.readText());
    assert.match(
      command,
      /^trunkline call \S*mcp\.json everything__echo --args '\{"message":"it'\\''s me"\}'$/,
    );
  },

  async "results are drawn as images, links and JSON"() {
    await callTool("get-tiny-image");
    await result.locator("img").evaluate((image) => image.decode());
    await callTool("get-resource-links", { count: "2" });
    await press("Read", result.locator(".link").last());
    await see("This is a plaintext resource", result);
    await choose("Tools", "get-structured-content");
    await page.getByLabel("location").selectOption("Chicago");
    await press("Call");
    await see('"temperature":', result.locator(".key"));
    await page.getByRole("searchbox").fill("");
    await screenshot("tools");
  },

  async "a call shows progress, and is cancelled"() {
    await callTool("trigger-long-running-operation", { duration: "300", steps: "3000" });
    await see(/\d+ of 3000/, result);
    await press("Cancel");
    await see("cancelled", result);
    await choose("Traffic", "notifications/cancelled");
  },

  async "elicitation is answered, and untouched fields are left out"() {
    await callTool("trigger-elicitation-request");
    await type("name", "Ada", dialog);
    await dialog.getByLabel("titledSingleSelectEnum", { exact: true }).selectOption("Wonder Woman");
    await screenshot("elicitation");
    await press("Accept", dialog);
    await see('"titledSingleSelectEnum": "hero-3"', result);
    assert.match(await result.innerText(), /Name: Ada\n- Favorite Integer: 42/);
    assert.doesNotMatch(await result.innerText(), /email/);
  },

  async "sampling is answered"() {
    await callTool("trigger-sampling-request", { prompt: "Name a colour" });
    await see("Name a colour", dialog);
    await type("Reply", "Teal", dialog);
    await press("Send", dialog);
    await see('"text": "Teal"', result);
  },

  async "prompts and templates take arguments"() {
    await choose("Prompts", "args-prompt");
    await type("city", "Lagos");
    await press("Get");
    await see("weather in Lagos", result);
    await choose("Resources", "dynamic/text/{resourceId}");
    await type("resourceId", "7");
    await press("Read");
    await see("Resource 7", result);
  },

  async "a subscription shows updates"() {
    await choose("Resources", "architecture.md");
    await press("Subscribe");
    await see("Waiting for updates");
    await callTool("toggle-subscriber-updates");
    await see("Started", result);
    await choose("Resources", "architecture.md");
    await see(/\d+ updates?, the last at/);
    await press("Unsubscribe");
  },

  async "traffic is paired, timed, filtered and exported"() {
    await visit("Traffic");
    await page.getByRole("searchbox").fill("tools/call 42 get-sum");
    await see("→ gateway", entries);
    await entries.filter({ hasText: "gateway → everything" }).click();
    await see(/Reply after [\d.]+ m?s.*is 42/s);
    const [download] = await Promise.all([page.waitForEvent("download"), press("Export")]);
    const exported = readFileSync(await download.path(), "utf8")
      .trim()
      .split("\n")
      .map(JSON.parse);
    assert.deepEqual(
      exported.map((entry) => entry.side),
      ["client", "server"],
    );
    await page.getByLabel("Side").selectOption("Clients");
    assert.equal(await entries.count(), 1);
    await page.getByLabel("Side").selectOption("Both sides");
    await page.getByRole("searchbox").fill("");
  },

  async "the theme changes"() {
    const background = () => page.locator("html").evaluate((root) => getComputedStyle(root).backgroundColor);
    const light = await background();
    await page.getByLabel("Theme").selectOption("Dark");
    assert.notEqual(await background(), light);
    await screenshot("traffic");
  },

  async "findings are listed with their fix"() {
    await choose("Findings", "name-case");
    await see("Use snake_case throughout");
    await screenshot("findings");
  },
});
