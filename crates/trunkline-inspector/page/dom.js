// Building elements. Text only ever becomes a text node, so nothing from a server is read as markup.

/** @typedef {Node | string | number | false | null | undefined | Children} Child */
/** @typedef {ReadonlyArray<Child>} Children */

/** Controls, and characters that have no shape or that reorder their neighbours. */
const UNSEEN = /[[\p{Cc}\p{Default_Ignorable_Code_Point}]--[\t\n\r\u200c-\u200f\ufe0f]]/gv;

/**
 * Spells out what would otherwise be invisible.
 * @param {string} text
 */
function visible(text) {
  return text.replace(UNSEEN, (found) => `\\u{${found.codePointAt(0)?.toString(16)}}`);
}

/**
 * @param {Child} child
 * @returns {(Node | string)[]}
 */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child === false || child == null || child === "") return [];
  return [child instanceof Node ? child : visible(String(child))];
}

/**
 * Sets attributes, or listeners for keys such as `onclick`, and appends children.
 * @template {Element} E
 * @param {E} element
 * @param {Record<string, unknown>} attributes
 * @param {Child[]} children
 */
function furnish(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), (event) => value(event));
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : `${value}`);
  }
  element.append(...nodes(children));
  return element;
}

/**
 * An HTML element.
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Record<string, unknown>} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return furnish(document.createElement(tag), attributes, children);
}

/**
 * An SVG element.
 * @param {string} tag
 * @param {Record<string, unknown>} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes, ...children) {
  return furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Replaces an element's children.
 * @param {Element} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...nodes(children));
}

/**
 * Says something for a few seconds.
 * @param {unknown} message
 */
export function toast(message) {
  const failed = message instanceof Error;
  const note = h("p", { class: failed ? "toast error" : "toast" }, failed ? message.message : `${message}`);
  document.querySelector("#toasts")?.replaceChildren(note);
  setTimeout(() => note.remove(), failed ? 8000 : 3000);
}

/**
 * A button whose action, if it fails, says why.
 * @param {string} label
 * @param {() => unknown} action
 * @param {string} style
 */
export function button(label, action, style = "") {
  const onclick = () => Promise.resolve().then(action).catch(toast);
  return h("button", { type: "button", class: style, onclick }, label);
}

/**
 * @param {Child} text
 * @param {string} tone
 */
export function badge(text, tone = "") {
  return h("span", { class: `badge ${tone}` }, text);
}

/** @param {Child[]} children */
export function empty(...children) {
  return h("p", { class: "empty" }, ...children);
}

/**
 * @param {string} label
 * @param {() => void} oninput
 */
export function searchBox(label, oninput) {
  return h("input", { type: "search", placeholder: label, "aria-label": label, oninput });
}

/**
 * Whether `text` holds every word of `query`.
 * @param {string} text
 * @param {string} query
 */
export function matches(text, query) {
  const lower = query && text.toLowerCase();
  return query.split(/\s+/).every((word) => lower.includes(word.toLowerCase()));
}

/**
 * A part that is built when it is first opened.
 * @param {Child} title
 * @param {() => Child} build
 */
export function folded(title, build) {
  const details = h("details", {}, h("summary", {}, title));
  details.addEventListener("toggle", () => details.append(...nodes(build())), { once: true });
  return details;
}

/**
 * Draws the first items, and a button for each further batch, so that no list is too long to draw.
 * @template T
 * @param {T[]} items
 * @param {(item: T) => Child} draw
 * @param {number} batch
 * @returns {Child[]}
 */
export function paged(items, draw, batch = 200) {
  const rest = items.slice(batch);
  const reveal = () => {
    const next = nodes(paged(rest, draw, batch));
    more.replaceWith(...next);
    if (next[0] instanceof HTMLElement) next[0].focus();
  };
  const more = button(`Show more (${rest.length.toLocaleString()} left)`, reveal, "more");
  return [...items.slice(0, batch).map((item) => draw(item)), rest.length > 0 && more];
}

/**
 * A link if `url` is a web address, and else its text.
 * @param {string} url
 */
export function link(url) {
  const isWeb = /^https?:\/\//i.test(url);
  return isWeb
    ? h("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, url)
    : h("code", {}, url);
}

/**
 * Saves a file. Its type is one that no browser runs.
 * @param {string} name
 * @param {BlobPart} content
 */
export function download(name, content) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/**
 * Shows a modal dialog until `close` is called. Escape calls `dismiss`.
 * @param {string} title
 * @param {Child} content
 * @param {() => void} dismiss
 */
export function dialog(title, content, dismiss = () => {}) {
  const element = h("dialog", { "aria-label": title, oncancel: dismiss }, h("h2", {}, title), content);
  element.addEventListener("close", () => element.remove());
  document.body.append(element);
  element.showModal();
  return element;
}

/** @param {number} milliseconds */
export function duration(milliseconds) {
  if (milliseconds >= 1000) return `${(milliseconds / 1000).toFixed(2)} s`;
  return `${milliseconds.toFixed(milliseconds < 10 ? 1 : 0)} ms`;
}

/** @param {number | string} time */
export function clock(time) {
  return new Date(time).toLocaleTimeString([], { hourCycle: "h23" });
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
}
