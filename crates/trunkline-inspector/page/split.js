// A searchable list beside the details of the chosen item.

import { empty, fill, h, matches, paged, searchBox } from "./dom.js";

/** @import { Child } from "./dom.js" */

/**
 * @template T
 * @typedef {object} Source
 * @property {string} label What the search box says.
 * @property {() => T[]} items
 * @property {(item: T) => unknown} key What stays the same when the items are loaded again.
 * @property {(item: T) => string} text What is searched.
 * @property {(item: T) => Child} row
 * @property {(item: T) => Child} detail
 * @property {(item: T) => string} [stamp] When this changes, the open details are drawn again.
 * @property {Child} none What stands in for an empty list.
 * @property {Child} [tools] Further controls, below the search box.
 */

/**
 * @template T
 * @param {Source<T>} source
 */
export function splitView(source) {
  /** @type {unknown} */
  let chosen;
  /** @type {string | undefined} */
  let stamp;
  /** @type {T[]} */
  let found = [];
  /** @type {Map<unknown, HTMLElement>} */
  const rows = new Map();
  const detail = h("article", { class: "detail" }, empty("Choose one from the list."));
  const count = h("small", { role: "status" });

  const showDetail = (/** @type {T} */ item) => {
    stamp = source.stamp?.(item);
    fill(detail, source.detail(item));
  };
  const select = (/** @type {T} */ item) => {
    chosen = source.key(item);
    showDetail(item);
    detail.scrollTop = 0;
    refresh();
  };
  const draw = (/** @type {T} */ item) => {
    const key = source.key(item);
    const onclick = () => select(item);
    const row = h(
      "button",
      { type: "button", class: "entry", "aria-current": `${key === chosen}`, onclick },
      source.row(item),
    );
    // The list is one stop for Tab, and the arrow keys move within it.
    row.tabIndex = -1;
    rows.set(key, row);
    return row;
  };
  const refresh = () => {
    const focused = [...rows].find(([, row]) => row === document.activeElement)?.[0];
    const all = source.items();
    const open = source.stamp && all.find((item) => source.key(item) === chosen);
    if (open && source.stamp?.(open) !== stamp) showDetail(open);
    found = search.value ? all.filter((item) => matches(source.text(item), search.value)) : all;
    const batch = Math.max(200, search.value ? 0 : rows.size);
    rows.clear();
    fill(list, all.length === 0 ? source.none : paged(found, draw, batch));
    fill(count, search.value ? `${found.length.toLocaleString()} of ` : "", all.length.toLocaleString());
    (rows.get(chosen) ?? rows.values().next().value)?.setAttribute("tabindex", "0");
    rows.get(focused)?.focus({ preventScroll: true });
  };
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    const at = event.target instanceof Element && event.target.parentElement === list ? event.target : null;
    const down = at ? at.nextElementSibling : list.firstElementChild;
    const enter = event.target === search ? list.firstElementChild : null;
    const next = { ArrowDown: down, ArrowUp: at?.previousElementSibling ?? search, Enter: enter }[event.key];
    if (!(next instanceof HTMLElement) || event.target instanceof HTMLSelectElement) return;
    event.preventDefault();
    next.focus();
    if (event.key === "Enter") next.click();
  };

  const search = searchBox(source.label, refresh);
  const list = h("div", { class: "entries" });
  const side = h(
    "div",
    { class: "side", onkeydown },
    h("div", { class: "finder" }, search, count, source.tools),
    list,
  );
  /** Follows a change of the items. A row that is replaced while it is pressed would lose its click. */
  const update = () => {
    if (list.matches(":active")) setTimeout(update, 100);
    else refresh();
  };
  refresh();
  return { element: h("div", { class: "split" }, side, detail), refresh: update, select, found: () => found };
}
