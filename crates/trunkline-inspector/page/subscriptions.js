// One stream for every notice: changes to the lists, and updates of the resources that are subscribed to.

import { button, clock, counted, fill, h, toast } from "./dom.js";
import { request } from "./rpc.js";
import { load } from "./state.js";

const RETRY_MS = 3000;

/**
 * For each subscribed URI: how many updates have come, and what shows that.
 * @type {Map<string, { updates: number, status: HTMLElement }>}
 */
const subscribed = new Map();
let stream = new AbortController();

/** @param {Notice} notice */
function notified({ method, params }) {
  if (method.endsWith("/list_changed")) load().catch(toast);
  for (const [uri, subscription] of subscribed) {
    if (method === "notifications/subscriptions/acknowledged" && subscription.updates === 0) {
      const granted = params?.notifications?.resourceSubscriptions?.includes(uri);
      fill(
        subscription.status,
        granted ? "Waiting for updates" : "The server sends no updates of this resource",
      );
    } else if (method === "notifications/resources/updated" && `${params?.uri}`.startsWith(uri)) {
      fill(
        subscription.status,
        `${counted(++subscription.updates, "update")}, the last at ${clock(Date.now())}`,
      );
    }
  }
}

/** Opens the stream in place of the last one, and keeps it open. */
export async function listen() {
  stream.abort();
  stream = new AbortController();
  const { signal } = stream;
  const lists = { toolsListChanged: true, promptsListChanged: true, resourcesListChanged: true };
  const notifications = { ...lists, resourceSubscriptions: [...subscribed.keys()] };
  while (!signal.aborted) {
    // If the gateway has gone, the page's header says so.
    await request("subscriptions/listen", { notifications }, { signal, notified }).catch(() => {});
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    if (!signal.aborted) await load().catch(() => {});
  }
}

/** @param {string} uri */
export function subscriptionView(uri) {
  const status = subscribed.get(uri)?.status ?? h("span", { class: "muted", role: "status" });
  const label = () => (subscribed.has(uri) ? "Unsubscribe" : "Subscribe");
  const toggle = button(label(), () => {
    if (!subscribed.delete(uri)) subscribed.set(uri, { updates: 0, status });
    fill(status);
    fill(toggle, label());
    listen();
  });
  return h("div", { class: "row" }, toggle, status);
}
