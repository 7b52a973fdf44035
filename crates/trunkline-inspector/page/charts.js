// Calls, errors and latency over time.

import { clock, duration, fill, h, svg } from "./dom.js";
import { poll, request } from "./rpc.js";

/** @typedef {{ number: number, calls: number, errors: number, p50: number, p99: number }} Period */
/** @typedef {{ label: string, style: string, value: (period: Period) => number }} Series */
/** @typedef {{ seconds: number, first: number, count: number, periods: Period[] }} Span */

const [WIDTH, HEIGHT] = [900, 100];

/**
 * Bars for each period. Later series are drawn over earlier ones.
 * @param {string} title
 * @param {string} headline
 * @param {Span} span
 * @param {Series[]} series
 * @param {(value: number) => string} format
 */
function chart(title, headline, { seconds, first, count, periods }, series, format) {
  const top = Math.max(1, ...periods.map(series[0].value));
  const step = WIDTH / count;
  const bars = series.map(({ label, style, value }) =>
    periods.map((period) => {
      const height = value(period) > 0 ? Math.max(1, (value(period) / top) * HEIGHT) : 0;
      const place = { x: (period.number - first) * step, y: HEIGHT - height, width: step * 0.8, height };
      const tip = `${clock(period.number * seconds * 1000)} ${label}: ${format(value(period))}`;
      return svg("rect", { ...place, class: style }, svg("title", {}, tip));
    }),
  );
  const frame = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img" };
  const legend = series.map(({ label, style }) => h("small", { class: `legend ${style}` }, label));
  return h(
    "section",
    { class: "card chart", "aria-label": title },
    h("div", { class: "row" }, h("h4", {}, title), h("b", { class: "grow" }, headline), legend),
    h("small", {}, format(top)),
    svg("svg", { ...frame, "aria-label": `${title}: ${headline}` }, bars),
    h(
      "div",
      { class: "row" },
      h("small", { class: "grow" }, clock(first * seconds * 1000)),
      h("small", {}, "now"),
    ),
  );
}

/** @param {Span} span */
function charts(span) {
  const { periods, seconds } = span;
  const total = (/** @type {"calls" | "errors"} */ key) =>
    periods.reduce((sum, period) => sum + period[key], 0);
  const whole = (/** @type {number} */ value) => value.toLocaleString();
  const last = periods.at(-1);
  /** @type {Series[]} */
  const [calls, errors, slowest, median] = [
    { label: `calls in ${seconds} s`, style: "main", value: (period) => period.calls },
    { label: `errors in ${seconds} s`, style: "error", value: (period) => period.errors },
    { label: "p99", style: "faint", value: (period) => period.p99 },
    { label: "median", style: "main", value: (period) => period.p50 },
  ];
  return [
    chart("Calls", whole(total("calls")), span, [calls], whole),
    chart("Errors", whole(total("errors")), span, [errors], whole),
    chart("Latency", last ? `${duration(last.p50)} lately` : "no calls", span, [slowest, median], duration),
  ];
}

/** @type {View} */
export function activityView(signal) {
  const slot = h("div", { class: "cards" });
  const draw = async () => {
    /** @type {{ seconds: number, current: number, periods: Period[] }} */
    const { seconds, current, periods } = await request("inspector/activity");
    const count = (Number(minutes.value) * 60) / seconds;
    const first = current - count + 1;
    fill(
      slot,
      charts({ seconds, first, count, periods: periods.filter((period) => period.number >= first) }),
    );
  };
  const options = [10, 60].map((value) => h("option", { value }, `Last ${value} minutes`));
  const minutes = h("select", { "aria-label": "Time span", onchange: draw }, options);
  poll(draw, 2000, signal);
  return h(
    "div",
    { class: "sheet" },
    h("div", { class: "row" }, h("h2", { class: "grow" }, "Activity"), minutes),
    slot,
  );
}
