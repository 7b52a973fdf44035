// Opens the page in Chromium. A script is run as: node SCRIPT CHROMIUM URL [ARGUMENT].
// With SCREENSHOTS set to a folder, it leaves pictures there.

import assert from "node:assert/strict";
import { chromium } from "playwright-core";

const [executablePath, url] = process.argv.slice(2);
const args = [
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-quic",
  "--no-proxy-server",
];
const browser = await chromium.launch({ executablePath, args });
const context = await browser.newContext({
  viewport: { width: 1280, height: 800 },
  permissions: ["clipboard-read", "clipboard-write"],
});
context.setDefaultTimeout(90_000);

export const page = await context.newPage();
export const result = page.getByRole("region", { name: "Result" });
export const dialog = page.getByRole("dialog");
export const entries = page.locator(".entry");

const problems = [];
page.on("console", (message) => message.type() === "error" && problems.push(message.text()));
page.on("pageerror", (error) => problems.push(error.stack));
page.on("dialog", (alert) => problems.push(`a script ran: ${alert.message()}`));

export const press = (name, scope = page) => scope.getByRole("button", { name, exact: true }).click();
export const type = (name, text, scope = page) => scope.getByLabel(name, { exact: true }).fill(text);
export const see = (text, scope = page.locator("main")) => scope.filter({ hasText: text }).first().waitFor();

export async function visit(view) {
  await page.getByRole("navigation").getByRole("link", { name: view }).click();
  await page.locator("nav [aria-current=page]", { hasText: view }).waitFor();
}

/** Finds the entry of a view by its name, and opens it. */
export async function choose(view, name) {
  await visit(view);
  await page.getByRole("searchbox").fill(name);
  await entries.filter({ hasText: name }).first().click();
}

export async function callTool(name, values = {}) {
  await choose("Tools", name);
  for (const [key, text] of Object.entries(values)) await type(key, text);
  await press("Call");
}

export async function screenshot(name) {
  if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png` });
}

/** Runs the steps in order, and fails on the first that does or that leaves an error in the console. */
export async function run(steps) {
  try {
    await page.goto(url);
    for (const [name, step] of Object.entries(steps)) {
      console.error(`step: ${name}`);
      await step();
      assert.deepEqual(problems, []);
    }
  } catch (error) {
    console.error(problems, (await page.locator("body").innerText()).slice(0, 4000));
    throw error;
  } finally {
    await browser.close();
  }
}
