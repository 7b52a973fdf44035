// Tools, prompts and resources: finding one, reading about it, and trying it.

import { copyButton, startCall } from "./calls.js";
import { badge, button, counted, empty, fill, folded, h } from "./dom.js";
import { findingsBadge, findingsList } from "./findings.js";
import { schemaForm } from "./form.js";
import { asText, jsonView, objects } from "./json.js";
import { splitView } from "./split.js";
import { state } from "./state.js";
import { subscriptionView } from "./subscriptions.js";
import { expand, variablesOf } from "./template.js";

/** @import { Child } from "./dom.js" */

const HINTS = [
  ["readOnlyHint", "read-only", "good"],
  ["destructiveHint", "destructive", "error"],
  ["idempotentHint", "idempotent", ""],
  ["openWorldHint", "open world", ""],
];

/**
 * A form, the button that sends it, and the outcome.
 * @param {string} verb
 * @param {string} method
 * @param {Schema} schema
 * @param {(values: Untyped) => Record<string, unknown>} toParams
 */
function runner(verb, method, schema, toParams) {
  const form = schemaForm(schema);
  const outcome = h("div");
  const params = () => toParams(form.read());
  const run = button(verb, () => fill(outcome, startCall(method, params()).view), "primary");
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) run.click();
  };
  const copy = copyButton(() => ({ method, params: params() }));
  return [
    h(
      "div",
      { class: "stack runner", onkeydown },
      form.element,
      h("div", { class: "row" }, run, form.toggle, copy),
    ),
    outcome,
  ];
}

/**
 * The schema of a prompt's arguments, or of a template's variables.
 * @param {{ name: string, description?: string, required?: boolean }[]} fields
 */
function textSchema(fields) {
  const properties = fields.map(({ name, description }) => [name, { type: "string", description }]);
  const required = fields.filter((field) => field.required).map((field) => field.name);
  return { type: "object", properties: Object.fromEntries(properties), required };
}

/**
 * @param {"tools" | "prompts" | "resources"} list
 * @param {(item: Item) => Child} tryOut
 * @returns {View}
 */
function catalogueView(list, tryOut) {
  return (signal) => {
    const split = splitView({
      label: `Search ${list}`,
      items: () => state[list],
      key: (item) => `${item.server} ${item.name}`,
      stamp: (item) => JSON.stringify([item.withheld, item.definition]),
      text: (item) => `${item.name} ${item.server} ${asText(item.definition.title)} ${item.description}`,
      none: empty(`No server offers any ${list}.`),
      row: (item) => [
        h("span", { class: "name" }, item.name.slice(0, 200)),
        item.withheld ? badge("withheld", "error") : findingsBadge(item.findings),
        h("small", {}, item.description.slice(0, 200)),
        item.kind === "tool" && h("small", { class: "aside" }, counted(item.tokens, "token")),
      ],
      detail: (item) => [
        h("h2", {}, item.name.slice(0, 200)),
        h(
          "div",
          { class: "row" },
          item.server && badge(item.server),
          HINTS.map(
            ([key, label, tone]) => item.definition.annotations?.[key] === true && badge(label, tone),
          ),
          item.kind === "tool" && badge(counted(item.tokens, "token")),
        ),
        h("p", { class: "prose" }, item.description.slice(0, 20_000)),
        item.withheld ? withheldView() : tryOut(item),
        findingsList(item.findings),
        folded("Definition", () => jsonView(item.definition)),
      ],
    });
    document.addEventListener("loaded", split.refresh, { signal });
    return split.element;
  };
}

function withheldView() {
  const advice = [
    "See how with ",
    h("code", {}, "trunkline lock --check"),
    ", and accept it with ",
    h("code", {}, "trunkline lock"),
    ".",
  ];
  return h(
    "p",
    { class: "finding error" },
    h("span", {}, "It differs from the lock, so no client is offered it. ", advice),
  );
}

export const toolsView = catalogueView("tools", ({ name, definition }) =>
  runner("Call", "tools/call", definition.inputSchema, (values) => ({ name, arguments: values })),
);

export const promptsView = catalogueView("prompts", ({ name, definition }) =>
  runner("Get", "prompts/get", textSchema(objects(definition.arguments)), (values) => ({
    name,
    arguments: values,
  })),
);

export const resourcesView = catalogueView("resources", ({ name, definition }) => {
  const isTemplate = "uriTemplate" in definition;
  const schema = textSchema(isTemplate ? variablesOf(name) : []);
  const read = runner("Read", "resources/read", schema, (values) => ({
    uri: isTemplate ? expand(name, values) : name,
  }));
  return [read, !isTemplate && subscriptionView(name)];
});
