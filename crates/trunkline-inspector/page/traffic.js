// The messages on both sides of the gateway, as they pass.

import { badge, button, clock, download, duration, empty, h } from "./dom.js";
import { textOrJsonView } from "./json.js";
import { poll, request } from "./rpc.js";
import { splitView } from "./split.js";

const MAX_ENTRIES = 2000;
/** @type {Record<string, string>} */
const TONES = { ok: "good", error: "error", noise: "error", cancelled: "warning" };

/** @type {Map<number, Exchange>} */
const entries = new Map();
let version = 0;

/** Fetches what has changed, and says whether anything has. */
async function update() {
  const news = await request("inspector/traffic", { since: version });
  if (news.version < version) entries.clear();
  version = news.version;
  for (const entry of news.entries) entries.set(entry.id, entry);
  for (const id of entries.keys()) if (entries.size > MAX_ENTRIES) entries.delete(id);
  return news.entries.length > 0;
}

/** @param {Exchange} entry */
function route({ side, peer, sent }) {
  if (side === "client") return `${peer} ${sent ? "←" : "→"} gateway`;
  return `gateway ${sent ? "→" : "←"} ${peer}`;
}

/**
 * @param {string} title
 * @param {Excerpt | null} body
 */
function bodyView(title, body) {
  if (!body) return [];
  const size = `${body.bytes.toLocaleString()} bytes${body.cut ? ", of which only the start is kept" : ""}`;
  return [h("h4", {}, `${title} · ${size}`), textOrJsonView(body.text)];
}

/** @type {View} */
export function trafficView(signal) {
  const options = ["Both sides", "Clients", "Servers"].map((label) => h("option", {}, label));
  const side = h("select", { "aria-label": "Side", onchange: () => split.refresh() }, options);
  const pause = button(
    "Pause",
    () => pause.setAttribute("aria-pressed", `${pause.ariaPressed !== "true"}`),
    "quiet",
  );
  pause.ariaPressed = "false";
  const save = () => {
    const lines = split.found().map((entry) => `${JSON.stringify(entry)}\n`);
    download("traffic.jsonl", lines.reverse().join(""));
  };
  const clear = () => {
    entries.clear();
    split.refresh();
  };
  const items = () => {
    const wanted = [undefined, "client", "server"][side.selectedIndex];
    return [...entries.values()].filter((entry) => entry.side === (wanted ?? entry.side)).reverse();
  };
  const split = splitView({
    label: "Filter traffic",
    items,
    key: (entry) => entry.id,
    stamp: (entry) => entry.status,
    text: (entry) => `${entry.peer} ${entry.status} ${entry.message.text} ${entry.reply?.text}`,
    none: empty("Messages appear here as they pass."),
    tools: h(
      "div",
      { class: "row" },
      side,
      pause,
      button("Clear", clear, "quiet"),
      button("Export", save, "quiet"),
    ),
    row: (entry) => [
      h("span", { class: "name" }, entry.method, " ", h("span", { class: "muted" }, entry.subject)),
      badge(entry.status, TONES[entry.status]),
      h("small", {}, `${clock(entry.time)} · ${route(entry)}`),
      entry.milliseconds !== null && h("small", { class: "aside" }, duration(entry.milliseconds)),
    ],
    detail: (entry) => [
      h("h2", {}, entry.method),
      h("p", { class: "muted" }, `${route(entry)} · ${entry.time}`),
      bodyView("Message", entry.message),
      bodyView(`Reply after ${duration(entry.milliseconds ?? 0)}`, entry.reply),
    ],
  });
  split.element.classList.add("wide");
  poll(async () => pause.ariaPressed !== "true" && (await update()) && split.refresh(), 500, signal);
  return split.element;
}
