// Calls that wait for an administrator.

import { badge, button, clock, empty, h, toast } from "./dom.js";
import { jsonView } from "./json.js";
import { poll, request } from "./rpc.js";

/**
 * @typedef {object} Waiting
 * @property {string} id
 * @property {string} user
 * @property {string} tool
 * @property {unknown} arguments
 * @property {string} rule
 * @property {string | null} reason
 * @property {number} expires
 */

const MAX_CARDS = 500;

/** @param {Waiting} call */
function card(call) {
  const decide = (/** @type {string} */ method, /** @type {string} */ done) => async () => {
    await request(method, { id: call.id });
    toast(`${done} ${call.tool}`);
  };
  return h(
    "section",
    { class: "card", "aria-label": call.tool },
    h(
      "div",
      { class: "row" },
      h("h3", { class: "grow" }, call.tool),
      badge(call.user),
      badge(`until ${clock(call.expires)}`),
    ),
    h("p", { class: "muted" }, call.reason ?? `Asked for by ${call.rule}`),
    jsonView(call.arguments),
    h(
      "div",
      { class: "row" },
      button("Approve", decide("trunkline/approve", "Approved"), "primary"),
      button("Decline", decide("trunkline/decline", "Declined")),
    ),
  );
}

/** @type {View} */
export function approvalsView(signal) {
  const slot = h("div", { class: "cards" });
  /** @type {Map<string, HTMLElement>} */
  const cards = new Map();
  const none = empty("No call is waiting for approval.");
  const update = async () => {
    /** @type {{ waiting: Waiting[] }} */
    const { waiting } = await request("trunkline/waiting");
    const ids = new Set(waiting.map((call) => call.id));
    for (const [id, element] of [...cards].filter(([id]) => !ids.has(id))) {
      element.inert = true;
      // It keeps its place while the pointer is here, or another call's Approve would slide under it.
      if (!slot.matches(":hover") && cards.delete(id)) element.remove();
    }
    for (const call of waiting.filter(({ id }) => !cards.has(id)).slice(0, MAX_CARDS - cards.size)) {
      cards.set(call.id, slot.appendChild(card(call)));
    }
    none.hidden = waiting.length > 0;
  };
  poll(update, 1000, signal);
  return h("div", { class: "sheet" }, h("h2", {}, "Approvals"), slot, none);
}
