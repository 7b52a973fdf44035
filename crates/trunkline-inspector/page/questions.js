// Answering what a server asks in the middle of a call.

import { messagesView } from "./content.js";
import { button, dialog, h, link } from "./dom.js";
import { schemaForm } from "./form.js";
import { asText, isObject, textView } from "./json.js";

/** @typedef {(answer: object) => void} Settle */

/**
 * @param {Record<string, Untyped>} params
 * @param {Settle} settle
 */
function elicitation({ mode, message, url, requestedSchema }, settle) {
  const properties = Object.entries(requestedSchema?.properties ?? {});
  const defaults = properties.filter(([, schema]) => isObject(schema) && "default" in schema);
  const preset = Object.fromEntries(defaults.map(([name, schema]) => [name, schema.default]));
  const form = mode === "url" ? undefined : schemaForm(requestedSchema, preset);
  const accept = () => settle({ action: "accept", content: form?.read() });
  return [
    h("p", { class: "prose" }, asText(message).slice(0, 20_000)),
    form?.element ?? h("p", {}, "Open this page, and continue when you are done: ", link(asText(url))),
    h(
      "div",
      { class: "row answers" },
      button(form ? "Accept" : "Continue", accept, "primary"),
      button("Decline", () => settle({ action: "decline" })),
      button("Cancel", () => settle({ action: "cancel" })),
      form?.toggle,
    ),
  ];
}

/**
 * @param {Record<string, Untyped>} params
 * @param {Settle} settle
 * @param {() => void} refuse
 */
function sampling({ systemPrompt, messages }, settle, refuse) {
  const reply = h("textarea", { "aria-label": "Reply", placeholder: "Reply as the model would" });
  const send = () => {
    const content = { type: "text", text: reply.value };
    settle({ role: "assistant", content, model: "trunkline-inspector", stopReason: "endTurn" });
  };
  return [
    systemPrompt && [h("h4", {}, "System prompt"), textView(asText(systemPrompt))],
    messagesView(messages),
    reply,
    h("div", { class: "row answers" }, button("Send", send, "primary"), button("Cancel the call", refuse)),
  ];
}

/**
 * Asks the person one question of `caller`'s.
 * @param {string} caller
 * @param {Notice} question
 * @param {AbortController} call
 * @returns {Promise<object>}
 */
export function ask(caller, { method, params }, call) {
  return new Promise((resolve, reject) => {
    /** @type {Settle} */
    const settle = (answer) => {
      shown.close();
      resolve(answer);
    };
    const abort = () => call.abort();
    const isForm = method === "elicitation/create";
    if (!isForm && method !== "sampling/createMessage") throw new Error(`The page cannot answer ${method}.`);
    const shown = isForm
      ? dialog(`${caller} asks`, elicitation(params ?? {}, settle), () => settle({ action: "cancel" }))
      : dialog(`${caller} asks a model`, sampling(params ?? {}, settle, abort), abort);
    call.signal.addEventListener("abort", () => {
      shown.close();
      reject(call.signal.reason);
    });
  });
}
