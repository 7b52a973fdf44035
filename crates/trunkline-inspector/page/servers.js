// Each server's state, revision and standard error.

import { startCall } from "./calls.js";
import { badge, button, counted, empty, fill, h, toast } from "./dom.js";
import { findingsList } from "./findings.js";
import { copyToken, poll, request } from "./rpc.js";
import { splitView } from "./split.js";
import { state } from "./state.js";

const KEPT_LINES = 1000;
/** @type {Record<string, string>} */
const TONES = {
  running: "good",
  starting: "warning",
  "needs sign-in": "warning",
  failed: "error",
  off: "error",
};

/**
 * Follows a server's standard error.
 * @param {string} server
 * @param {AbortSignal} signal
 */
function logView(server, signal) {
  const pre = h("pre", { tabindex: 0, "aria-label": "Standard error" });
  let after = 0;
  const follow = async () => {
    /** @type {{ lines: string[], last: number }} */
    const { lines, last } = await request("trunkline/logs", { server, after });
    const isAtEnd = pre.scrollTop + pre.clientHeight >= pre.scrollHeight - 4;
    after = last;
    pre.append(...lines.map((line) => h("div", {}, line.slice(0, 2000))));
    while (pre.childElementCount > KEPT_LINES) pre.firstElementChild?.remove();
    if (isAtEnd) pre.scrollTop = pre.scrollHeight;
  };
  poll(follow, 1000, signal);
  return pre;
}

/**
 * @param {ServerStatus} server
 * @param {HTMLElement} outcome Where signing in is shown.
 */
function summary(server, outcome) {
  const restart = async () => {
    await request("trunkline/restart", { server: server.name });
    toast(`${server.name} has restarted`);
  };
  const signIn = () => {
    const tools = state.tools.filter((tool) => /(^|__)sign_in$/.test(tool.name));
    const name = tools.find((tool) => tool.server === server.name)?.name ?? "sign_in";
    fill(outcome, startCall("tools/call", { name, arguments: {} }).view);
  };
  const findings = state.findings.filter(
    ({ kind, server: name }) => kind === "server" && name === server.name,
  );
  return [
    h(
      "div",
      { class: "row" },
      h("h2", { class: "grow" }, server.name),
      server.state === "needs sign-in" && button("Sign in", signIn, "primary"),
      server.state === "needs sign-in" && button("Copy my token", copyToken, "quiet"),
      server.command && button("Restart", restart),
    ),
    h(
      "div",
      { class: "row" },
      badge(server.state, TONES[server.state]),
      server.revision && badge(`revision ${server.revision}`),
      badge(counted(server.tools, "tool")),
      badge(counted(server.tokens, "token")),
    ),
    h("code", { class: "muted" }, server.command),
    server.lastError &&
      h(
        "div",
        { class: "finding error" },
        h("b", {}, "Last error"),
        h("p", { class: "prose" }, server.lastError),
      ),
    findingsList(findings),
  ];
}

/** @type {View} */
export function serversView(signal) {
  /** @type {ServerStatus[]} */
  let servers = [];
  let shown = new AbortController();
  let redraw = () => {};
  const split = splitView({
    label: "Search servers",
    items: () => servers,
    key: (server) => server.name,
    text: (server) => `${server.name} ${server.state}`,
    none: empty("There are no servers. Name some: trunkline inspect TARGET"),
    row: (server) => [
      h("span", { class: "name" }, server.name),
      badge(server.state, TONES[server.state]),
      h("small", {}, `${counted(server.tools, "tool")} · ${counted(server.tokens, "token")}`),
      h("small", { class: "aside" }, server.revision),
    ],
    detail: (chosen) => {
      shown.abort();
      shown = new AbortController();
      const [top, outcome] = [h("div", { class: "cards" }), h("div")];
      redraw = () => fill(top, summary(servers.find(({ name }) => name === chosen.name) ?? chosen, outcome));
      redraw();
      return [
        top,
        outcome,
        h("h4", {}, "Standard error"),
        logView(chosen.name, AbortSignal.any([signal, shown.signal])),
      ];
    },
  });
  const update = async () => {
    const before = servers;
    ({ servers } = await request("trunkline/status"));
    if (JSON.stringify(before) === JSON.stringify(servers)) return;
    if (before.length === 0 && servers.length > 0) split.select(servers[0]);
    split.refresh();
    redraw();
  };
  poll(update, 1000, signal);
  document.addEventListener("loaded", () => redraw(), { signal });
  return split.element;
}
