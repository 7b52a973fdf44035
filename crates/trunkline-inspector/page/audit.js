// The audit log, and undoing a call in it.

import { badge, button, clock, counted, dialog, duration, empty, h, paged, toast } from "./dom.js";
import { jsonView, textView } from "./json.js";
import { poll, request } from "./rpc.js";
import { splitView } from "./split.js";

/** @typedef {{ id: string, time: number, user: string, tool: string, outcome: string } & Block} AuditEntry */
/** @typedef {{ path: string, effect: string, diff: string }} Step */

const SHOWN_CALLS = 500;
/** @type {Record<string, string>} */
const TONES = { ok: "good", error: "error", denied: "error", limited: "warning", cancelled: "warning" };

/** @param {string} diff */
function colouredLines(diff) {
  /** @type {Record<string, string>} */
  const styles = { "+": "added", "-": "removed", "@": "muted" };
  return diff.split(/^/m).map((line) => h("span", { class: styles[line[0]] }, line));
}

/** @param {Step} step */
function stepView({ path, effect, diff }) {
  const heading = h("div", { class: "row" }, badge(effect), h("code", {}, path));
  return h("div", { class: "stack" }, heading, diff && textView(diff, colouredLines));
}

/** @param {AuditEntry} call */
async function offerUndo({ id, tool }) {
  /** @type {{ steps: Step[], conflicts: string[] }} */
  const { steps, conflicts } = await request("trunkline/undo/preview", { id });
  const undo = async () => {
    shown.close();
    await request("trunkline/undo", { id });
    toast(`Undid ${tool}`);
  };
  const close = () => {
    shown.close();
  };
  const shown = dialog(`Undo ${tool}`, [
    conflicts.length > 0 &&
      h("p", { class: "finding error prose" }, `It cannot be undone:\n${conflicts.join("\n")}`),
    paged(steps, stepView, 20),
    h(
      "div",
      { class: "row" },
      button("Close", close),
      conflicts.length === 0 && button("Restore these files", undo, "primary"),
    ),
  ]);
}

async function verify() {
  const { calls, faults } = await request("trunkline/audit/verify");
  if (faults.length > 0) throw new Error(`The log has been altered: ${faults.slice(0, 3).join("; ")}`);
  toast(`The chain holds over ${counted(calls, "call")}`);
}

/** @type {View} */
export function auditView(signal) {
  /** @type {AuditEntry[]} */
  let calls = [];
  let head = -1;
  const split = splitView({
    label: `Search the last ${SHOWN_CALLS} calls`,
    items: () => calls,
    key: (call) => call.id,
    stamp: (call) => call.outcome,
    text: (call) => JSON.stringify(Object.values(call)),
    none: empty("No call has been recorded."),
    tools: h("div", { class: "row" }, button("Verify the chain", verify, "quiet")),
    row: (call) => [
      h("span", { class: "name" }, call.tool),
      badge(call.outcome, TONES[call.outcome]),
      h("small", {}, `${clock(call.time)} · ${call.user}`),
      call.durationMs != null && h("small", { class: "aside" }, duration(call.durationMs)),
    ],
    detail: (call) => [
      h(
        "div",
        { class: "row" },
        h("h2", { class: "grow" }, call.tool),
        button("Undo…", () => offerUndo(call)),
      ),
      h("p", { class: "muted" }, `${new Date(call.time).toLocaleString()} · ${call.user}`),
      jsonView(call),
    ],
  });
  const update = async () => {
    let page = await request("trunkline/audit", { last: SHOWN_CALLS });
    if (page.head === head) return;
    const found = [...page.calls];
    while (page.next != null) {
      page = await request("trunkline/audit", { after: page.next, head: page.head });
      found.push(...page.calls);
    }
    [calls, head] = [found.reverse(), page.head];
    split.refresh();
  };
  poll(update, 2000, signal);
  return split.element;
}
