// What lint found.

import { badge, empty, h, paged } from "./dom.js";
import { splitView } from "./split.js";
import { state } from "./state.js";

const ORDER = ["error", "warning", "note"];

/** @param {string} text */
function withCode(text) {
  return text.split(/`([^`]*)`/).map((piece, index) => (index % 2 ? h("code", {}, piece) : piece));
}

/** @param {Finding} finding */
function findingView({ severity, rule, pointer, message, fix }) {
  const heading = h(
    "div",
    { class: "row" },
    badge(severity, severity),
    h("b", {}, rule),
    h("code", { class: "muted" }, pointer),
  );
  return h(
    "div",
    { class: `finding ${severity}` },
    heading,
    h("p", { class: "prose" }, withCode(message)),
    h("small", {}, withCode(fix)),
  );
}

/** @param {Finding[]} findings */
export function findingsList(findings) {
  return (
    findings.length > 0 &&
    h("div", { class: "stack" }, h("h4", {}, "Findings"), paged(findings, findingView, 20))
  );
}

/**
 * The number of findings, in the colour of the worst.
 * @param {Finding[]} findings
 */
export function findingsBadge(findings) {
  const worst = ORDER.find((severity) => findings.some((finding) => finding.severity === severity));
  return worst && badge(`${findings.length} ${findings.length === 1 ? "finding" : "findings"}`, worst);
}

/** @type {View} */
export function findingsView(signal) {
  const rank = (/** @type {Finding} */ finding) => ORDER.indexOf(finding.severity);
  const split = splitView({
    label: "Search findings",
    items: () => state.findings.toSorted((a, b) => rank(a) - rank(b)),
    key: (finding) => finding,
    text: (finding) => Object.values(finding).join(" "),
    none: empty("Lint has found nothing."),
    row: ({ server, name, rule, severity }) => [
      h("span", { class: "name" }, name || server),
      badge(severity, severity),
      h("small", {}, `${rule} · ${server}`),
    ],
    detail: (finding) => [
      h("h2", {}, finding.name || finding.server),
      h("p", { class: "muted" }, `${finding.kind} · ${finding.server}`),
      findingView(finding),
      h(
        "p",
        { class: "muted" },
        "To silence it: ",
        h("code", {}, `${finding.rule}:${finding.name || finding.server}`),
      ),
    ],
  });
  document.addEventListener("loaded", split.refresh, { signal });
  return split.element;
}
