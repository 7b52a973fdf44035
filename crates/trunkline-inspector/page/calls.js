// Making a call, with its progress, questions and result, and remembering it.

import { blockView, resultView } from "./content.js";
import { badge, button, duration, fill, h, toast } from "./dom.js";
import { asText, isObject, jsonView } from "./json.js";
import { ask } from "./questions.js";
import { RpcError, request } from "./rpc.js";
import { state } from "./state.js";

const MAX_ROUNDS = 10;
const MAX_HISTORY = 100;
const MAX_KEPT_CHARACTERS = 64_000_000;
const MAX_NOTICES = 200;

/**
 * The calls of this tab, newest first.
 * @type {Call[]}
 */
export const history = [];

/**
 * Sends a request, and again with answers for as long as it comes back with questions.
 * @param {Call} call
 * @param {AbortController} controller
 * @param {(notice: Notice) => void} notified
 */
async function converse({ method, params }, controller, notified) {
  let retry = {};
  for (let round = 0; round <= MAX_ROUNDS; round++) {
    const result = await request(method, { ...params, ...retry }, { signal: controller.signal, notified });
    if (result.resultType !== "input_required") return result;
    const answers = [];
    for (const [key, question] of Object.entries(result.inputRequests ?? {})) {
      answers.push([key, await ask(params.name ?? params.uri, question, controller)]);
    }
    if (answers.length === 0) await new Promise((resolve) => setTimeout(resolve, 50 << round));
    const inputResponses = answers.length > 0 ? Object.fromEntries(answers) : undefined;
    retry = { inputResponses, requestState: result.requestState };
  }
  throw new Error(`The server still had questions after ${MAX_ROUNDS} rounds.`);
}

/**
 * A word that a POSIX shell takes as it is.
 * @param {string} word
 */
function quoted(word) {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/**
 * The command line that makes the same call.
 * @param {Pick<Call, "method" | "params">} call
 */
function asCommand({ method, params }) {
  const given = Object.entries(params.arguments ?? {});
  const verb = { "tools/call": "call", "prompts/get": "prompt" }[method] ?? "read";
  const options = verb === "call" && given.length > 0 ? ["--args", JSON.stringify(params.arguments)] : [];
  const pairs = verb === "prompt" ? given.map(([key, value]) => `${key}=${asText(value)}`) : [];
  const words = [state.target, params.name ?? params.uri, ...pairs];
  // A terminal acts on control characters even between quotes.
  if ([...words, ...options].some((word) => /[\p{Cc}--\n]/v.test(word))) {
    throw new Error("This call has control characters, which are not safe to paste into a terminal.");
  }
  const ordered = words.some((word) => word.startsWith("-"))
    ? [...options, "--", ...words]
    : [...words, ...options];
  return ["trunkline", verb, ...ordered].map(quoted).join(" ");
}

/** @param {() => Pick<Call, "method" | "params">} call */
export function copyButton(call) {
  const copy = async () => {
    await navigator.clipboard.writeText(asCommand(call()));
    toast("Copied");
  };
  return button("Copy as command", copy, "quiet");
}

/** @param {Call} call */
export function outcomeBadge({ outcome }) {
  return badge(outcome, { ok: "good", running: "", cancelled: "warning" }[outcome] ?? "error");
}

/** Keeps the newest results that fit in memory. The older calls stay, and can be replayed. */
function dropOldResults() {
  let kept = 0;
  for (const call of history.filter(({ size }) => size > 0)) {
    if (kept > 0 && kept + call.size > MAX_KEPT_CHARACTERS) {
      call.view.lastElementChild?.replaceWith(h("p", { class: "muted" }, "The result is no longer kept."));
      call.size = 0;
    }
    kept += call.size;
  }
}

/**
 * Starts a call. Its `view` follows it to the end.
 * @param {string} method
 * @param {Record<string, Untyped>} params
 */
export function startCall(method, params) {
  const controller = new AbortController();
  const [bar, said] = [h("progress", { "aria-label": "Progress" }), h("span", { class: "muted" })];
  const cancel = button("Cancel", () => controller.abort());
  const status = h("div", { class: "row", role: "status" }, bar, cancel, said);
  const notices = h("div", { class: "notices" });
  const view = h("section", { class: "stack outcome", "aria-label": "Result" }, status, notices);
  /** @type {Call} */
  const call = { method, params, view, time: Date.now(), outcome: "running", size: 0 };
  history.unshift(call);
  history.length = Math.min(history.length, MAX_HISTORY);

  const notified = (/** @type {Notice} */ { method, params = {} }) => {
    const chunk = params._meta?.["dev.trunkline/chunk"];
    if (isObject(chunk)) notices.append(blockView(chunk));
    if (method === "notifications/message") {
      notices.append(h("div", {}, badge(asText(params.level)), " ", asText(params.data).slice(0, 2000)));
    } else if (method === "notifications/progress") {
      if (params.total > 0 && params.progress >= 0) bar.value = params.progress / params.total;
      const count = [params.progress, params.total].filter((part) => part != null).map(asText);
      fill(said, count.join(" of "), " ", asText(params.message).slice(0, 200));
    }
    if (notices.childElementCount > MAX_NOTICES) notices.firstElementChild?.remove();
  };
  const finish = (/** @type {string} */ outcome, /** @type {HTMLElement[]} */ ...body) => {
    call.outcome = outcome;
    fill(status, outcomeBadge(call), h("span", { class: "muted" }, duration(Date.now() - call.time)));
    view.append(...body);
    document.dispatchEvent(new Event("called"));
  };
  converse(call, controller, notified).then(
    (result) => {
      call.size = JSON.stringify(result).length;
      finish(result.isError ? "tool error" : "ok", resultView(result));
      dropOldResults();
    },
    (error) => {
      if (controller.signal.aborted) return finish("cancelled");
      finish("failed", error instanceof RpcError ? jsonView(error.error) : h("p", {}, `${error.message}`));
    },
  );
  return call;
}
