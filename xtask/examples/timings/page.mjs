// Prints how many milliseconds the inspector's page takes to show its tools: node page.mjs CHROMIUM URL

import { chromium } from "playwright-core";

const [executablePath, url] = process.argv.slice(2);
const args = ["--disable-background-networking", "--disable-component-update", "--no-proxy-server"];
const browser = await chromium.launch({ executablePath, args });
const times = [];
for (let run = 0; run < 3; run++) {
  const page = await browser.newPage();
  const started = performance.now();
  await page.goto(url);
  await page.getByRole("navigation").getByRole("link", { name: "Tools" }).dispatchEvent("click");
  await page.waitForFunction(() => document.querySelector(".entry")?.textContent.includes("echo"));
  times.push(performance.now() - started);
  await page.close();
}
console.log(times.sort((a, b) => a - b)[1]);
await browser.close();
