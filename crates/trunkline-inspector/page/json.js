// JSON in which long numbers keep every digit, and its drawing.

import { button, download, h } from "./dom.js";

const LONG_NUMBER = /(?:^|[:,[])\s*-?(?:\d{16}|[\d.]{18})/;
const TOKEN = /("(?:[^"\\\n]|\\.)*"(?::)?|-?\d[\d.eE+-]*|\b(?:true|false|null)\b)/;
/** How many characters are drawn at a time. */
const SCREENFUL = 20_000;

/**
 * Parses JSON. A number that a double would change stays as its text, which `JSON.stringify` writes back.
 * @param {string} text
 * @returns {Untyped}
 */
export function parse(text) {
  if (!LONG_NUMBER.test(text)) return JSON.parse(text);
  /** @type {(key: string, value: unknown, context?: { source: string }) => unknown} */
  const keep = (_, value, context) => {
    const source = typeof value === "number" ? (context?.source ?? "") : "";
    const changes = source.length > 15 && (source !== String(value) || !source.includes("."));
    return changes ? JSON.rawJSON(source) : value;
  };
  return JSON.parse(text, keep);
}

/** @param {unknown} value */
export function pretty(value) {
  return JSON.stringify(value, null, 2) ?? "";
}

/**
 * A string as it is, and anything else as JSON.
 * @param {unknown} value
 */
export function asText(value) {
  return typeof value === "string" ? value : (JSON.stringify(value) ?? "");
}

/**
 * @param {unknown} value
 * @returns {value is Record<string, Untyped>}
 */
export function isObject(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !JSON.isRawJSON?.(value);
}

/**
 * The objects in what should be an array of them.
 * @param {unknown} value
 * @returns {Untyped[]}
 */
export function objects(value) {
  return Array.isArray(value) ? value.filter(isObject) : [];
}

/** @param {string} text */
function highlighted(text) {
  return text.split(TOKEN).map((piece, index) => {
    if (index % 2 === 0) return piece;
    const kind = piece.endsWith(":") ? "key" : piece.startsWith('"') ? "string" : "literal";
    return h("span", { class: kind }, piece);
  });
}

/**
 * Text of any length: a screenful, and buttons for the rest.
 * @param {string} text
 * @param {(piece: string) => (Node | string)[]} draw
 */
export function textView(text, draw = (piece) => [piece]) {
  const pre = h("pre", { tabindex: 0 });
  const left = h("span", { class: "muted" });
  const save = button("Download all", () => download("result.txt", text));
  let shown = 0;
  const showMore = () => {
    pre.append(h("span", {}, draw(text.slice(shown, shown + SCREENFUL))));
    shown += SCREENFUL;
    left.textContent = `${(text.length - shown).toLocaleString()} more characters`;
    if (shown >= text.length) rest.remove();
  };
  const rest = h("div", { class: "row" }, button("Show more", showMore), save, left);
  const view = h("div", { class: "text" }, pre, rest);
  showMore();
  return view;
}

/** @param {unknown} value */
export function jsonView(value) {
  return textView(pretty(value), highlighted);
}

/**
 * Text that is drawn as JSON if it is an object or an array.
 * @param {string} text
 */
export function textOrJsonView(text) {
  try {
    if (text.length < 1_000_000 && /^\s*[[{]/.test(text)) return jsonView(parse(text));
  } catch {
    // It only began like JSON.
  }
  return textView(text);
}
