// What the servers offer. The event `loaded` on the document says that it has changed.

import { asText } from "./json.js";
import { request } from "./rpc.js";

/** @type {{ target: string, tools: Item[], prompts: Item[], resources: Item[], findings: Finding[] }} */
export const state = { target: "", tools: [], prompts: [], resources: [], findings: [] };

async function fetchCatalogue() {
  /** @type {{ target: string, items: Item[], findings: Finding[] }} */
  const { target, items, findings } = await request("inspector/catalogue");
  const byPlace = Map.groupBy(findings, ({ server, kind, name }) => JSON.stringify([server, kind, name]));
  for (const item of items) {
    item.description = asText(item.definition.description ?? "");
    item.findings = byPlace.get(JSON.stringify([item.server, item.kind, item.original])) ?? [];
  }
  const of = (/** @type {string[]} */ ...kinds) => items.filter((item) => kinds.includes(item.kind));
  const lists = { tools: of("tool"), prompts: of("prompt"), resources: of("resource", "template") };
  Object.assign(state, { target, findings, ...lists });
  document.dispatchEvent(new Event("loaded"));
}

/** @type {Promise<unknown>} */
let running = Promise.resolve();
/** @type {Promise<void> | undefined} */
let queued;

/** Loads it again. However many ask while a load runs, one more follows it. */
export function load() {
  queued ??= running.then(() => {
    queued = undefined;
    return fetchCatalogue();
  });
  running = queued.catch(() => {});
  return queued;
}
