// Signing in to a server through a real OpenID provider.

import { callTool, dialog, page, press, result, run, see, visit } from "./browser.mjs";

await run({
  async "the page leads through OAuth, and then has the server's tools"() {
    await visit("Servers");
    await press("Copy my token");
    await press("Sign in");
    const [tab] = await Promise.all([page.context().waitForEvent("page"), dialog.getByRole("link").click()]);
    await tab.locator("[name=key]").fill(await tab.evaluate(() => navigator.clipboard.readText()));
    await tab.getByRole("button").click();
    await tab.locator("[name=login]").fill("ada");
    await tab.getByRole("button").click();
    await see("is now connected", tab.locator("body"));
    await tab.close();
    await press("Continue", dialog);
    await see("running");
    await callTool("whoami");
    await see("ada", result);
  },
});
