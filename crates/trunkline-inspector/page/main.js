// The frame of the page: the token, the theme, and the way between views.

import { approvalsView } from "./approvals.js";
import { auditView } from "./audit.js";
import { promptsView, resourcesView, toolsView } from "./catalogue.js";
import { activityView } from "./charts.js";
import { badge, button, fill, h, toast } from "./dom.js";
import { findingsView } from "./findings.js";
import { historyView } from "./history.js";
import { poll, RpcError, request, setToken } from "./rpc.js";
import { serversView } from "./servers.js";
import { load, state } from "./state.js";
import { listen } from "./subscriptions.js";
import { trafficView } from "./traffic.js";

/** @type {Record<string, { label: string, view: View, heading?: string }>} */
const VIEWS = {
  servers: { label: "Servers", view: serversView },
  tools: { label: "Tools", view: toolsView },
  resources: { label: "Resources", view: resourcesView },
  prompts: { label: "Prompts", view: promptsView },
  findings: { label: "Findings", view: findingsView },
  history: { label: "History", view: historyView },
  traffic: { label: "Traffic", view: trafficView },
  activity: { label: "Activity", view: activityView, heading: "Gateway" },
  audit: { label: "Audit log", view: auditView },
  approvals: { label: "Approvals", view: approvalsView },
};

function themePicker() {
  const options = ["System", "Light", "Dark"].map((label) =>
    h("option", { value: label.toLowerCase() }, label),
  );
  const apply = () => {
    document.documentElement.dataset.theme = picker.value;
    localStorage.setItem("theme", picker.value);
  };
  const picker = h("select", { "aria-label": "Theme", onchange: apply }, options);
  picker.value = localStorage.getItem("theme") ?? "system";
  apply();
  return picker;
}

/** The token comes after the `#`, which no request carries, and leaves the address at once. */
function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token === null) return;
  setToken(token);
  history.replaceState(null, "", location.pathname);
}

/** @param {string} refusal */
function askForToken(refusal) {
  const onkeydown = (/** @type {KeyboardEvent} */ event) => event.key === "Enter" && open.click();
  const input = h("input", { type: "password", "aria-label": "Token", autocomplete: "off", onkeydown });
  const enter = () => {
    setToken(input.value.trim());
    location.reload();
  };
  const open = button("Open", enter, "primary");
  const advice = "Open the address that Trunkline printed, or enter the administrator's token or key.";
  const parts = [
    h("h2", {}, "Trunkline inspector"),
    h("p", {}, advice),
    input,
    open,
    h("small", {}, refusal),
  ];
  fill(document.body, h("main", { class: "card gate" }, parts));
  input.focus();
}

function showFrame() {
  const [main, target, trouble] = [
    h("main"),
    h("code", { class: "muted grow" }),
    h("span", { role: "alert" }),
  ];
  const links = Object.entries(VIEWS).map(([name, { label, heading }]) => {
    const count = h("small");
    return { name, heading, count, anchor: h("a", { href: `#${name}` }, label, count) };
  });
  const logo = h("img", { src: "icon.svg", alt: "", width: 24, height: 24 });
  const nav = links.map(({ heading, anchor }) => [heading && h("h4", {}, heading), anchor]);
  const header = h("header", {}, logo, h("h1", {}, "Trunkline"), target, trouble, theme);
  fill(document.body, header, h("nav", {}, nav), main, h("div", { id: "toasts", role: "status" }));

  let shown = new AbortController();
  const route = () => {
    takeToken();
    const name = Object.hasOwn(VIEWS, location.hash.slice(1)) ? location.hash.slice(1) : "servers";
    shown.abort();
    shown = new AbortController();
    fill(main, VIEWS[name].view(shown.signal));
    for (const link of links) link.anchor.ariaCurrent = link.name === name ? "page" : null;
  };
  addEventListener("hashchange", route);
  route();

  document.addEventListener("loaded", () => {
    fill(target, state.target);
    for (const { name, count } of links) fill(count, Reflect.get(state, name)?.length.toLocaleString());
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || document.activeElement?.matches("input, textarea, select")) return;
    event.preventDefault();
    main.querySelector("input")?.focus();
  });
  const checkHealth = async () => {
    const problem = await request("trunkline/status").then(
      ({ rejectedReload }) => rejectedReload && `The config's last edit is not in force: ${rejectedReload}`,
      (error) => `The gateway does not answer: ${error.message}`,
    );
    if ((problem ?? "") !== trouble.textContent) fill(trouble, problem && badge(problem, "error"));
  };
  poll(checkHealth, 3000, new AbortController().signal);
}

const theme = themePicker();
takeToken();
try {
  await request("trunkline/status");
  showFrame();
  listen();
  load().catch(toast);
} catch (error) {
  askForToken(error instanceof RpcError ? error.message : "The gateway does not answer.");
}
