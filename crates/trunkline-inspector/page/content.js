// Drawing what tools, resources and prompts return.

import { badge, button, download, empty, folded, h, link, paged } from "./dom.js";
import { asText, jsonView, objects, textOrJsonView } from "./json.js";
import { request } from "./rpc.js";

/**
 * @param {string} type
 * @param {string} base64
 */
function binaryView(type, base64) {
  // A picture from a data URL can run no script, not even an SVG that is opened in a tab of its own.
  const src = /^(image|audio)\/[\w.+-]+$/.test(type) && `data:${type};base64,${base64}`;
  const size = `${type || "binary"}, ${Math.floor((base64.replace(/=+$/, "").length * 3) / 4).toLocaleString()} bytes`;
  const bytes = () => Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  const save = button("Download", () => download("content", bytes()), "quiet");
  const media =
    src && (type.startsWith("image") ? h("img", { src, alt: size }) : h("audio", { src, controls: true }));
  return h("figure", {}, media, h("figcaption", { class: "row muted" }, size, save));
}

/** @param {Block} resource */
function resourceView({ uri, mimeType, text, blob }) {
  const body = blob === undefined ? textOrJsonView(asText(text)) : binaryView(asText(mimeType), asText(blob));
  return h("div", { class: "stack" }, h("code", { class: "muted" }, asText(uri)), body);
}

/** @param {Block} block */
function linkView({ uri, name, description }) {
  const read = async () => {
    view.append(resultView(await request("resources/read", { uri })));
  };
  const heading = h(
    "div",
    { class: "row" },
    h("b", {}, asText(name)),
    link(asText(uri)),
    button("Read", read, "quiet"),
  );
  const view = h("div", { class: "stack link" }, heading, description && h("small", {}, asText(description)));
  return view;
}

/**
 * One block of content.
 * @param {Block} block
 * @returns {HTMLElement}
 */
export function blockView(block) {
  switch (block.type) {
    case "text":
      return textOrJsonView(asText(block.text));
    case "image":
    case "audio":
      return binaryView(asText(block.mimeType), asText(block.data));
    case "resource":
      return resourceView(block.resource ?? {});
    case "resource_link":
      return linkView(block);
    default:
      return jsonView(block);
  }
}

/**
 * The messages of a prompt, or of a request for sampling.
 * @param {unknown} messages
 */
export function messagesView(messages) {
  const draw = (/** @type {{ role: unknown, content: unknown }} */ { role, content }) =>
    h("div", { class: "stack" }, badge(asText(role)), paged(objects([content].flat()), blockView, 20));
  return paged(objects(messages), draw, 20);
}

/**
 * The result of a call, a read or a prompt.
 * @param {Record<string, unknown>} result
 * @returns {HTMLElement}
 */
export function resultView(result) {
  const structured = result.structuredContent !== undefined;
  const parts = [
    ...paged(objects(result.content), blockView, 20),
    ...paged(objects(result.contents), resourceView, 20),
    ...messagesView(result.messages),
    structured && h("h4", {}, "Structured content"),
    structured && jsonView(result.structuredContent),
  ];
  const raw = folded("Raw result", () => jsonView(result));
  return h("div", { class: "stack" }, parts.some(Boolean) ? parts : empty("The result has no content."), raw);
}
