// A scripted server with markup in every text, 10,000 tools and a 30 MB result.

import assert from "node:assert/strict";
import {
  callTool,
  choose,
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

const SHOWN = "<img src=x onerror=alert(1)><script>alert(2)</script>";

async function assertInert() {
  assert.equal(await page.locator("main :is(img, script, a[href^=javascript])").count(), 0);
}

await run({
  async "markup in logs, names, descriptions and results stays text"() {
    await visit("Servers");
    await see(SHOWN);
    await assertInert();
    await callTool("markup");
    await see(`${SHOWN}\\u{1b}[2J\\u{202e}`, result);
    await see(SHOWN, page.locator(".detail > .prose"));
    await see("hidden-characters");
    await assertInert();
    await choose("Findings", "<img");
    await assertInert();
    await choose("Traffic", "markup");
    await see(SHOWN);
    await assertInert();
  },

  async "a configured secret is not in the traffic"() {
    await page.getByRole("searchbox").fill("the key is");
    await entries.first().click();
    await see("the key is [trunkline:masked:");
  },

  async "only a screenful of 10,000 tools is drawn, and all are searched"() {
    await visit("Tools");
    await see(/Show more \(9,8\d\d left\)/);
    assert.equal(await entries.count(), 200);
    await callTool("filler_9999");
    await see("filler_9999", result);
  },

  async "only a screenful of a 30 MB result is drawn"() {
    await callTool("large");
    await see("29,980,000 more characters", result);
    assert.ok((await result.innerText()).length < 30_000);
  },

  async "audio plays"() {
    await callTool("audio");
    await result.locator("audio").waitFor();
    await page.waitForFunction(() => document.querySelector("audio").duration === 0.1);
  },

  async "a form follows references, unions and lists, and keeps every digit"() {
    await choose("Tools", "shapes");
    await type("id", "9007199254740993");
    await page.getByLabel("Form of size").selectOption({ index: 1 });
    await type("size", "3");
    await press("Add to children");
    await page.getByLabel("label", { exact: true }).last().fill("leaf");
    await press("Raw JSON");
    await press("Raw JSON");
    await press("Call");
    await see("9007199254740993", result);
    await screenshot("form");
    const received = (await result.locator("pre").first().innerText()).replace(/\s/g, "");
    assert.ok(
      received.includes('{"id":9007199254740993,"size":3,"tree":{"children":[{"label":"leaf"}]}}'),
      received,
    );
  },
});
