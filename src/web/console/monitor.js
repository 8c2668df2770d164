// Queues, rates and lag, and the state of adaptors and live views.

import { superseding } from "../shared/api.js";
import { counted, h, s } from "../shared/dom.js";
import {
  badge,
  duration,
  empty,
  figure,
  heading,
  muted,
  named,
  panel,
  prose,
  searchField,
  showing,
  table,
} from "./parts.js";
import { get, status } from "./server.js";
import { address } from "./visit.js";

/**
 * The messages that came in and went out in each slot of time, the oldest first.
 * @typedef {[incoming: number[], outgoing: number[]]} Traffic
 */
/** @typedef {{system: string, waiting: number, sent: number, lag: number | null, traffic: Traffic}} Queue */
/**
 * @typedef {{system: string, side: string, place: string, connected: boolean, retries: number, lag: number, stopped: number,
 *   reason: string}} Adaptor
 */
/** @typedef {{name: string, query: string | null, faults: number}} View */
/** @typedef {{view: string, place: string, reason: string, row: string, message: number | null}} Fault */
/**
 * @typedef {{queued: number, lag: number | null, storeBytes: number, slotSeconds: number, traffic: Traffic, queues: Queue[],
 *   queueCount: number, adaptors: Adaptor[], views: View[], faults: Fault[]}} Monitor
 */

/** A rate is the average of so many slots. */
const RECENT = 5;

/** @param {number} value */
function rounded(value) {
  return value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 });
}

/**
 * Messages a second.
 * @param {number[]} slots
 * @param {number} seconds
 */
function rate(slots, seconds) {
  return rounded(slots.slice(-RECENT).reduce((sum, count) => sum + count, 0) / RECENT / seconds);
}

/**
 * @param {Traffic} traffic
 * @param {string} kind
 */
function chart(traffic, kind) {
  const [top, last] = [Math.max(1, ...traffic.flat()), traffic[0].length - 1];
  const curves = traffic.map((slots, index) => {
    const points = slots.map((count, slot) => `${slot},${(99 - (97 * count) / top).toFixed(1)}`).join(" ");
    return s(
      "g",
      { class: index ? "outgoing" : "incoming" },
      s("polygon", { points: `0,100 ${points} ${last},100` }),
      s("polyline", { points }),
    );
  });
  return s(
    "svg",
    { class: `chart ${kind}`, viewBox: `0 0 ${last} 100`, preserveAspectRatio: "none", "aria-hidden": "true" },
    curves,
  );
}

/** The figures that matter most. Each leads to the page that has more. */
export function tiles() {
  const element = h("div", { class: "tiles" });
  const show = showing(element, (/** @type {string[][]} */ all) =>
    all.map(([label, value, note, page, tone]) => {
      const parts = [muted(label), h("strong", {}, value), muted(note)];
      return h("a", { class: `panel tile ${tone}`, href: address([page]), "data-key": label }, parts);
    }),
  );
  /** @param {Monitor} monitor */
  const update = ({ traffic, slotSeconds, queued, lag, adaptors, views }) => {
    const down = adaptors.filter(({ connected, stopped }) => !connected || stopped).length;
    const faulty = views.filter(({ faults }) => faults).length;
    const troubles = [
      down && `${counted(down, "adaptor")} down`,
      faulty && `${counted(faulty, "view")} with faults`,
    ].filter(Boolean);
    show([
      ["Coming in", rate(traffic[0], slotSeconds), "messages a second", "messages", ""],
      ["Going out", rate(traffic[1], slotSeconds), "messages a second", "monitor", ""],
      ["Queued", figure(queued), lag === null ? "all are fetched" : `the oldest for ${duration(lag)}`, "monitor", ""],
      [
        "Parked",
        figure(status.parked),
        `${counted(status.waiting, "instance")} waiting`,
        "parked",
        status.parked ? "bad" : "",
      ],
      [
        "Troubles",
        figure(down + faulty),
        troubles.join(", ") || "in adaptors and views",
        "monitor",
        down + faulty ? "bad" : "",
      ],
    ]);
  };
  return { element, show: update };
}

/** @param {Pick<Monitor, "traffic" | "slotSeconds">} monitor */
function trafficPanel({ traffic, slotSeconds }) {
  const legend = [h("span", { class: "legend incoming" }, "in"), h("span", { class: "legend outgoing" }, "out")];
  const peak = muted(`at most ${rounded(Math.max(...traffic.flat()) / slotSeconds)} a second`);
  const axis = h(
    "div",
    { class: "axis muted" },
    h("span", {}, `${duration(traffic[0].length * slotSeconds)} ago`),
    h("span", {}, "now"),
  );
  return panel("Messages a second", [peak, legend], h("div", { class: "body" }, chart(traffic, "large"), axis));
}

/** @param {Pick<Monitor, "queues" | "queueCount" | "slotSeconds" | "storeBytes">} monitor */
function queuePanel({ queues, queueCount, slotSeconds, storeBytes }) {
  const rows = queues.map(({ system, waiting, sent, lag, traffic }) => [
    named("system", system),
    waiting > 0 ? h("strong", {}, figure(waiting)) : muted("0"),
    lag === null ? muted("–") : duration(lag),
    ...traffic.map((slots) => rate(slots, slotSeconds)),
    h("a", { href: address(["messages"], { to: system }), "data-key": `sent ${system}` }, figure(sent)),
    chart(traffic, "small"),
  ]);
  const extent = queueCount > queues.length ? `the deepest ${queues.length} of ${figure(queueCount)}, ` : "";
  const columns = ["System", "#Waiting", "#Lag", "#Sends a second", "#Gets a second", "#Delivered in all", "Lately"];
  return panel(
    "Queues",
    muted(`${extent}${rounded(storeBytes / 2 ** 20)} MiB in the store`),
    rows.length > 0 ? table(columns, rows) : empty("No system to show."),
  );
}

/** @param {Adaptor[]} adaptors */
function adaptorPanel(adaptors) {
  const rows = adaptors.map(({ system, side, place, connected, retries, lag, stopped, reason }) => {
    const state = connected ? badge("good", "connected") : retries > 0 ? badge("bad", "down") : badge("", "starting");
    const stuck =
      stopped > 0 && h("a", { href: address(["parked"]) }, badge("bad", `${counted(stopped, "table")} stopped`));
    const why = !connected && h("p", { class: "reason" }, prose(reason));
    return [
      named("system", system),
      side,
      h("code", {}, place),
      [state, " ", stuck, why],
      figure(retries),
      side === "source" && duration(lag),
    ];
  });
  return (
    rows.length > 0 && panel("Adaptors", null, table(["System", "Side", "Where", "State", "#Failures", "#Lag"], rows))
  );
}

/** @param {Pick<Monitor, "views" | "faults">} monitor */
function viewPanels({ views, faults }) {
  const states = views.map(({ name, query, faults: count }) => [
    named("view", name, query ?? name),
    named("schema", name),
    count > 0 ? badge("bad", `fails on ${counted(count, "row")}`) : badge("good", "whole"),
  ]);
  const rows = faults.map(({ view, place, reason, row, message }) => [
    named("view", view),
    [h("p", { class: "reason" }, prose(reason)), muted(place)],
    h("code", { class: "brief" }, row),
    message !== null && h("a", { href: address(["message", message]) }, `#${message}`),
  ]);
  return [
    states.length > 0 && panel("Live views", null, table(["View", "Published to", "State"], states)),
    rows.length > 0 &&
      panel(
        "Rows that views fail on",
        muted("A view mends itself once the row is corrected"),
        table(["View", "Why", "Row", "Message"], rows),
      ),
  ];
}

/** @param {import("./visit.js").Visit} visit */
export async function monitorPage(visit) {
  const [figures, loading, parts] = [tiles(), superseding(), [0, 1, 2, 3].map(() => h("div", { class: "contents" }))];
  const [showTraffic, showQueues] = [showing(parts[0], trafficPanel), showing(parts[1], queuePanel)];
  const [showAdaptors, showViews] = [showing(parts[2], adaptorPanel), showing(parts[3], viewPanels)];
  const load = async () => {
    /** @type {Monitor} */
    const monitor = await get("monitor", { search: visit.query.get("search") }, loading());
    const { traffic, slotSeconds, queues, queueCount, storeBytes, views, faults } = monitor;
    figures.show(monitor);
    showTraffic({ traffic, slotSeconds });
    showQueues({ queues, queueCount, slotSeconds, storeBytes });
    showAdaptors(monitor.adaptors);
    showViews({ views, faults });
  };
  await visit.watch(load);
  const about = "What the server is doing now. A rate is the average of the last ten seconds.";
  return [heading("Monitor", about, searchField(visit, "Search systems", load)), figures.element, parts];
}
