// The calls made from this tab.

import { copyButton, history, outcomeBadge, startCall } from "./calls.js";
import { button, clock, empty, h } from "./dom.js";
import { jsonView } from "./json.js";
import { splitView } from "./split.js";

/** @type {View} */
export function historyView(signal) {
  const split = splitView({
    label: "Search history",
    items: () => history,
    key: (call) => call,
    text: (call) => `${call.params.name ?? call.params.uri} ${call.outcome}`,
    none: empty("Calls that you make in this tab appear here."),
    row: (call) => [
      h("span", { class: "name" }, call.params.name ?? call.params.uri),
      outcomeBadge(call),
      h("small", {}, `${clock(call.time)} · ${call.method}`),
    ],
    detail: (call) => {
      const replay = () => {
        split.select(startCall(call.method, call.params));
      };
      const actions = h(
        "div",
        { class: "row" },
        button("Replay", replay, "primary"),
        copyButton(() => call),
      );
      return [h("h2", {}, call.params.name ?? call.params.uri), jsonView(call.params), actions, call.view];
    },
  });
  document.addEventListener("called", split.refresh, { signal });
  return split.element;
}
