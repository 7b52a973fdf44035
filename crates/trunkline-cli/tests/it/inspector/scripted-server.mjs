// A legacy stdio server that does what a JSON file says, and announces each change of the file:
// { tools, banner?, version?, stderr? }. It writes each call that it gets to FILE.calls.

import { appendFileSync, readFileSync, watchFile } from "node:fs";
import { createInterface } from "node:readline";

const file = process.argv[2];
const script = () => JSON.parse(readFileSync(file, "utf8"));
const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
const text = (text) => ({ type: "text", text });

/** A tenth of a second of silence. */
function wave() {
  const header = "524946464403000057415645666d74201000000001000100401f0000401f0000010008006461746120030000";
  return Buffer.concat([Buffer.from(header, "hex"), Buffer.alloc(800, 128)]).toString("base64");
}

function call({ name }, line) {
  appendFileSync(`${file}.calls`, `${line}\n`);
  const { stderr } = script();
  const results = {
    fail: () => ({ content: [text("It failed")], isError: true }),
    large: () => ({ content: [text("0123456789".repeat(3_000_000))] }),
    audio: () => ({ content: [{ type: "audio", mimeType: "audio/wav", data: wave() }] }),
    markup: () => ({
      content: [text(stderr), { type: "resource_link", name: stderr, uri: "javascript:alert(1)" }],
    }),
  };
  // The line as it came, since parsing it here would round its numbers.
  return results[name]?.() ?? { content: [text(line)] };
}

const methods = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion: script().version ?? protocolVersion,
    capabilities: { tools: { listChanged: true } },
    serverInfo: { name: "scripted", version: "1" },
  }),
  "tools/list": () => script().tools && { tools: script().tools },
  "tools/call": call,
};

if (script().banner) console.log(script().banner);
if (script().stderr) console.error(script().stderr);
watchFile(file, { interval: 50, persistent: false }, () =>
  send({ method: "notifications/tools/list_changed" }),
);
for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) continue;
  const result = methods[method]?.(params, line);
  send(result ? { id, result } : { id, error: { code: method in methods ? -32603 : -32601, message: "no" } });
}
