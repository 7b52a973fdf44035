// A modern MCP client. Its one endpoint also has the inspector's and the gateway's own methods.

import { toast } from "./dom.js";
import { parse } from "./json.js";

const REVISION = "2026-07-28";
const META = {
  "io.modelcontextprotocol/protocolVersion": REVISION,
  "io.modelcontextprotocol/clientInfo": { name: "trunkline-inspector", version: "1" },
  "io.modelcontextprotocol/clientCapabilities": { elicitation: { form: {}, url: {} }, sampling: {} },
  "io.modelcontextprotocol/logLevel": "debug",
};

let lastId = 0;

/** A request's failure. */
export class RpcError extends Error {
  /** @param {{ code?: number, message: string, data?: unknown }} error */
  constructor(error) {
    super(error.message);
    this.error = error;
  }
}

/**
 * Keeps the bearer token for this tab.
 * @param {string} token
 */
export function setToken(token) {
  sessionStorage.setItem("token", token);
}

/** The gateway's sign-in page asks for the token, to know that a link has not been passed on. */
export async function copyToken() {
  await navigator.clipboard.writeText(sessionStorage.getItem("token") ?? "");
  toast("Copied");
}

/** @param {string} value */
function headerValue(value) {
  if (/^[!-~]+$/.test(value) && !value.startsWith("=?")) return value;
  const bytes = Array.from(new TextEncoder().encode(value), (byte) => String.fromCharCode(byte));
  return `=?base64?${btoa(bytes.join(""))}?=`;
}

/**
 * The messages of an event stream. Our server writes each on one line.
 * @param {ReadableStream<Untyped>} body
 */
async function* events(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let partial = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = chunk.value.split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop() ?? "";
    for (const line of lines) if (line.startsWith("data:") && line.length > 6) yield parse(line.slice(5));
  }
}

/**
 * Sends one request. Aborting `signal` closes the stream, which cancels it.
 * @param {string} method
 * @param {Record<string, Untyped>} params
 * @param {{ signal?: AbortSignal, notified?: (notice: Notice) => void }} options
 * @returns {Promise<Untyped>}
 */
export async function request(method, params = {}, { signal, notified } = {}) {
  const id = ++lastId;
  const headers = new Headers({
    "content-type": "application/json",
    accept: "application/json, text/event-stream",
    "mcp-protocol-version": REVISION,
    "mcp-method": method,
  });
  const [token, subject] = [sessionStorage.getItem("token"), params.name ?? params.uri];
  if (token) headers.set("authorization", `Bearer ${token}`);
  if (typeof subject === "string") headers.set("mcp-name", headerValue(subject));
  const _meta = notified ? { ...META, progressToken: id } : META;
  const body = JSON.stringify({ jsonrpc: "2.0", id, method, params: { ...params, _meta } });
  const response = await fetch("api", { method: "POST", headers, body, signal });

  const type = response.headers.get("content-type") ?? "";
  const whole = async () => (type.includes("json") ? [parse(await response.text())] : []);
  const messages = response.body && type.includes("event-stream") ? events(response.body) : await whole();
  let reply;
  for await (const message of messages) {
    if (message.method) notified?.(message);
    else reply = message;
  }
  if (reply?.result) return reply.result;
  throw new RpcError(reply?.error ?? { message: `No reply came (HTTP ${response.status}).` });
}

/**
 * Runs `step` now, and again after each pause, until `signal` is aborted. A hidden tab rests.
 * Only the first failure is shown, since the page's header says when the gateway has gone.
 * @param {() => Promise<unknown>} step
 * @param {number} pause
 * @param {AbortSignal} signal
 */
export async function poll(step, pause, signal) {
  for (let first = true; !signal.aborted; first = false) {
    if (first || !document.hidden) await step().catch(first ? toast : () => {});
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
}
