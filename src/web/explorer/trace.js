// A trace: the traced row, the views on its way, and the rows that it reaches in each.

import { button, counted, fill, h, segments } from "../shared/dom.js";
import { notices, problem, sentence } from "./panel.js";
import { UNTRACED, go, visit } from "./place.js";
import { ask } from "./server.js";
import { head, navigable, pager, rows, shown } from "./table.js";

/** @typedef {import("./place.js").Place} Place */
/** @typedef {import("./server.js").Row} Row */
/** @typedef {import("./server.js").Stop} Stop */
/** @typedef {import("./server.js").View} View */
/** @typedef {import("./server.js").Answer<"trace">} Trail */
/**
 * @typedef {object} Tracing
 * @property {Place} place
 * @property {Map<string, View>} views
 * @property {number} size How many rows a page has.
 * @property {(change: Partial<Place>) => unknown} move
 */

/** @type {{value: Place["mode"], label: string, title: string}[]} */
const MODES = [
  { value: "origin", label: "Origin", title: "Follow only what rows are made from" },
  { value: "affect", label: "Affect", title: "Follow all that has a say in rows, such as the losers of a max" },
];
/** @type {{value: "back" | "forward", label: string, title: string}[]} */
const DIRECTIONS = [
  { value: "back", label: "Backward", title: "Where does it come from?" },
  { value: "forward", label: "Forward", title: "Where does it go?" },
];

/**
 * What the server is asked for a place's trace.
 * @param {Place} place
 * @param {number} size
 */
export function question({ view, row, cell, mode, forward, pages }, size) {
  const starts = Object.entries(pages).map(([name, start]) => [name, /^\d{1,15}$/.test(start) ? Number(start) : null]);
  return { view, row, cell: cell || null, mode, forward, pages: Object.fromEntries(starts), size };
}

/** @param {Tracing} tracing */
export function controls({ place, views, move }) {
  const reset = { pages: {}, stop: "", at: 0 };
  /** @param {"back" | "forward"} direction */
  const turn = (direction) => move({ ...reset, forward: direction === "forward" });
  return [
    !views.get(place.view)?.isSource && segments("Direction", DIRECTIONS, place.forward ? "forward" : "back", turn),
    segments("Mode", MODES, place.mode, (mode) => move({ ...reset, mode })),
  ];
}

/**
 * The parts of the panel, once the lines that it quotes have come.
 * @param {Trail} trail
 * @param {Tracing} tracing
 * @param {AbortSignal} [signal]
 */
export async function report(trail, tracing, signal) {
  const [{ place }, [traced, ...others]] = [tracing, trail.stops];
  if (!traced) {
    const why = button("Why is a row missing?", () => go({ ...UNTRACED, missing: true }));
    return [h("div", { class: "empty stack" }, `This row is not in ${place.view} now.`, h("div", {}, why))];
  }
  const ends = others.filter(({ next }) => next.length === 0);
  // Back to the sources, they come in the script's order.
  if (!place.forward) ends.reverse();
  const between = others.filter(({ next }) => next.length > 0);
  /** @param {Stop} stop */
  const told = (stop) => section(stop, tracing, signal);
  const own = traced.table?.rows[0];
  return Promise.all([
    summary(traced, ends, tracing),
    ...notices(trail.notes),
    own?.place && lines(traced, own, signal),
    trail.note && !(own?.place && !place.forward) && h("div", { class: "notice" }, sentence(trail.note)),
    ...ends.map(told),
    between.length > 0 && h("h3", { class: "muted" }, "On the way"),
    Promise.all(between.map(told)).then((sections) => sections.length > 0 && h("div", { class: "way" }, sections)),
  ]);
}

/**
 * @param {Stop} traced
 * @param {Stop[]} ends
 * @param {Tracing} tracing
 */
function summary({ name, count, table }, ends, { place: { cell, mode, forward }, views }) {
  const cells = table?.columns.map((column, index) => {
    const label = h("span", { class: "muted" }, column.hint ?? column.heading);
    return h(
      "span",
      { class: column.id === cell && !forward ? "cell marked" : "cell" },
      label,
      h("b", {}, shown(table.rows[0].cells[index])),
    );
  });
  const what =
    cell && !forward ? "This cell" : count > 1 ? `These ${count.toLocaleString("en")} equal rows` : "This row";
  const verbs = forward
    ? { origin: "goes into", affect: "affects" }
    : { origin: "comes from", affect: "is affected by" };
  const plural = forward ? { origin: "go into", affect: "affect" } : { origin: "come from", affect: "are affected by" };
  const reached = counted(
    ends.reduce((sum, end) => sum + end.count, 0),
    "row",
  );
  const names = [...new Set(ends.map((end) => (forward ? end.name : (views.get(end.name)?.owner ?? end.name))))];
  const where =
    names.length > 3 ? counted(names.length, forward ? "view" : "source") : new Intl.ListFormat("en-GB").format(names);
  const story = ends.length > 0 && [
    ` ${(what.startsWith("These") ? plural : verbs)[mode]} `,
    h("b", {}, reached),
    ` of ${where}`,
  ];
  return h(
    "div",
    { class: "traced" },
    h("p", { role: "status" }, `${what} of `, h("b", { class: "mono" }, name), story, "."),
    h("div", { class: "cells" }, cells),
  );
}

/**
 * @param {Stop} stop
 * @param {Tracing} tracing
 * @param {AbortSignal} [signal]
 */
async function section(stop, tracing, signal) {
  const [{ name, count, table }, { place, size, move }] = [stop, tracing];
  /** @param {number | string} start */
  const turn = (start) => move({ pages: { ...place.pages, [name]: String(start) } });
  const title = [h("span", { class: "mono" }, name), h("span", { class: "badge lit" }, counted(count, "row"))];
  const toggle = button(title, () => turn(table ? "closed" : 0), {
    class: "toggle",
    "aria-expanded": String(Boolean(table)),
    "data-key": `stop ${name}`,
  });
  const element = h("section", { class: "stop", "data-name": name }, h("h3", {}, toggle));
  if (!table) return element;

  const chosen = place.stop === name ? place.at - table.start : -1;
  const body = navigable(h("tbody", {}, rows(table, name)), () => table.columns, {
    choose: (row) => move(row === chosen ? { stop: "", at: 0 } : { stop: name, at: table.start + row }),
  });
  body.rows[chosen]?.setAttribute("aria-selected", "true");
  element.append(h("div", { class: "scroll" }, h("table", { role: "grid", "aria-label": name }, head(table), body)));
  if (table.rows.length < count) element.append(pager(table, size, name, turn));
  if (table.rows[chosen]) element.append(await closer(stop, table.rows[chosen], tracing, signal));
  return element;
}

/**
 * A row of a stop in its file, and the traces that can start from it.
 * @param {Stop} stop
 * @param {Row} row
 * @param {Tracing} tracing
 * @param {AbortSignal} [signal]
 */
async function closer(stop, row, { views }, signal) {
  /** @type {(label: string, forward: boolean) => HTMLElement} */
  const from = (label, forward) => button(label, () => visit(stop.name, { row: row.key, forward }), { class: "small" });
  const onward = stop.isView && [
    !views.get(stop.name)?.isSource && from("← Where does it come from?", false),
    from("Where does it go? →", true),
  ];
  return h(
    "div",
    { class: "closer stack" },
    row.place && (await lines(stop, row, signal)),
    onward && h("div", { class: "line control" }, onward),
  );
}

/**
 * @param {Stop} stop
 * @param {Row} row
 * @param {AbortSignal} [signal]
 */
async function lines({ name, isView }, { place }, signal) {
  if (!place?.line) return h("p", { class: "muted" }, "At ", h("span", { class: "mono" }, place?.text));
  const excerpt = h("figure", { class: "excerpt" });
  try {
    const answer = await ask("lines", { view: isView ? name : null, file: place.file, line: place.line }, signal);
    const quoted = answer.lines.map(([number, text], index) => {
      const isAfterGap = index > 0 && answer.lines[index - 1][0] < number - 1;
      const classes = [number === place.line && "marked", isAfterGap && "after-gap"].filter(Boolean).join(" ");
      return h(
        "div",
        { class: classes || null },
        h("span", { class: "ordinal" }, number),
        h("span", { class: "text" }, text),
      );
    });
    return fill(
      excerpt,
      h("figcaption", {}, `${place.file}, line ${place.line}`),
      h("div", { class: "scroll mono", tabindex: 0 }, quoted),
    );
  } catch (error) {
    if (signal?.aborted || !(error instanceof Error)) throw error;
    return problem(error.message);
  }
}
