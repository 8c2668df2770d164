// The diagram of the script, and the route of a trace on it.

import { draw } from "../shared/diagram.js";
import { counted, fill, h, s, segments, toast } from "../shared/dom.js";
import { Viewer } from "../shared/viewer.js";
import { worker } from "./panel.js";
import { go, here, visit } from "./place.js";
import { ask } from "./server.js";

/** @typedef {import("../shared/diagram.js").Drawing} Drawing */
/** @typedef {import("./place.js").Place} Place */
/** @typedef {import("./side.js").Atlas} Atlas */
/** @typedef {import("./trace.js").Trail} Trail */

/** Below this scale, names can hardly be read. */
const LEGIBLE = 0.75;
/** Among more cards than this a route would be lost, so it is drawn by itself. */
const MANY = 24;
/** @type {{value: Place["zoom"], label: string}[]} */
const ZOOMS = [
  { value: "views", label: "Views" },
  { value: "columns", label: "Columns" },
];

/**
 * Lights up a trace's route and dims the rest, or puts all back. Gives the cards on the route, the traced one first.
 * @param {Drawing} drawing
 * @param {Atlas["views"]} views
 * @param {Trail} [trail]
 * @param {Place} [place]
 */
export function light({ diagram, root, cards, rows, arrows }, views, trail, place) {
  const [stops, numbers] = [trail?.stops ?? [], new Map(diagram.cards.map(({ id }, index) => [id, index]))];
  const homes = stops.map(({ name, isView }) => (isView && numbers.get(views.get(name)?.owner ?? "")) ?? false);
  const links = new Set(
    stops.flatMap(({ next }, from) =>
      next.flatMap((to) => [`${homes[from]} ${homes[to]}`, `${homes[to]} ${homes[from]}`]),
    ),
  );
  root.classList.toggle("traced", stops.length > 0);
  root.querySelectorAll(".count").forEach((badge) => badge.remove());
  cards.forEach((card, index) => {
    const own = stops.filter((_, stop) => homes[stop] === index);
    card.classList.toggle("lit", own.length > 0);
    if (own.length > 0) card.append(badge(own, diagram.cards[index], views));
  });

  // A cell's route goes through the columns that feed it. Arrows come in the order of their starts.
  const column = place?.forward ? -1 : (stops[0]?.table?.columns.findIndex(({ id }) => id === place?.cell) ?? -1);
  const followed = new Set(column < 0 ? [] : [`${homes[0]} ${column}`]);
  rows.flat().forEach((row) => row.classList.remove("lit"));
  for (const [index, { from, to }] of [...diagram.arrows.entries()].reverse()) {
    const isOfCell = column < 0 || from.row === null || followed.has(`${to.card} ${to.row}`);
    if (arrows[index].classList.toggle("lit", links.has(`${from.card} ${to.card}`) && isOfCell) && column >= 0) {
      followed.add(`${from.card} ${from.row}`);
      for (const end of [from, to]) rows[end.card][end.row ?? -1]?.classList.add("lit");
    }
  }
  return homes.filter((home) => typeof home === "number");
}

/**
 * @param {import("./server.js").Stop[]} stops Those on one card.
 * @param {import("../shared/diagram.js").Card} card
 * @param {Atlas["views"]} views
 */
function badge(stops, { width }, views) {
  /** @param {boolean} rejected */
  const most = (rejected) =>
    Math.max(
      0,
      ...stops.filter(({ name }) => (views.get(name)?.kind === "rejects") === rejected).map(({ count }) => count),
    );
  const text = [most(false) && counted(most(false), "row"), most(true) && `${most(true).toLocaleString("en")} rejected`]
    .filter(Boolean)
    .join(", ");
  const length = 14 + 6.3 * text.length;
  const label = s("text", { x: length / 2, y: 12, "text-anchor": "middle" }, text);
  return s(
    "g",
    { class: "count", transform: `translate(${width - length + 8} -10)` },
    s("rect", { width: length, height: 17, rx: 8.5 }),
    label,
  );
}

export class MapPanel {
  #viewer = new Viewer("The script's views", {
    choose: (card) => visit(this.#id(card)),
    overshoot: (direction, card) => {
      const zoom = direction === "in" ? "columns" : "views";
      if (zoom === here().zoom) return;
      this.#centre = this.#id(card);
      go({ zoom });
    },
  });
  /** The choice between views and columns, which goes in the page's bar. */
  zooms = h("div", { class: "zooms line" });
  element = h("section", { id: "map", "aria-label": "Graph" }, this.#viewer.element);
  #work = worker(this.element, ({ message }) => toast(message));
  /** @type {[Place, Atlas] | undefined} */
  #shown;
  /** @type {[Trail?, Place?]} */
  #lit = [];
  /** The card that was zoomed into, or else the chosen one. */
  #centre = "";
  #chosen = "";
  /** Which cards are drawn. While that stays the same, so does the user's view of them. */
  #drawn = "";

  /** @param {number} card */
  #id(card) {
    return this.#viewer.drawing?.diagram.cards[card]?.id ?? "";
  }

  /** @param {string} id */
  #card(id) {
    return this.#viewer.drawing?.diagram.cards.findIndex((card) => card.id === id) ?? -1;
  }

  /**
   * @param {Place} place
   * @param {Atlas} atlas
   */
  show(place, atlas) {
    const [{ zoom }, chosen] = [place, atlas.views.get(place.view)?.owner ?? ""];
    if (chosen !== this.#chosen || !atlas.views.has(this.#centre)) this.#centre = chosen;
    if (chosen !== this.#chosen || atlas !== this.#shown?.[1]) this.#lit = [];
    [this.#shown, this.#chosen] = [[place, atlas], chosen];
    fill(
      this.zooms,
      zoom === "columns" && legend(),
      segments("Zoom", ZOOMS, zoom, (next) => go({ zoom: next })),
    );
    this.#update();
  }

  /**
   * @param {Trail} [trail]
   * @param {Place} [place]
   */
  light(trail, place) {
    this.#lit = [trail, place];
    this.#update();
  }

  async #update() {
    if (!this.#shown) return;
    const [{ zoom }, { views, diagram, version }] = this.#shown;
    const route = diagram.cards.length > MANY ? viewsOn(this.#lit[0]) : [];
    const question = { views: route.length > 0 ? route : [this.#centre], columns: zoom === "columns" };
    await this.#work([this.#chosen, question, version], async (signal) => {
      const isWhole = !this.#centre || (route.length === 0 && !question.columns);
      const next = isWhole ? diagram : await ask("diagram", question, signal);
      const drawn = JSON.stringify(next.cards.map(({ id, rows }) => [id, rows.length]));
      this.element.setAttribute("data-zoom", zoom);
      this.#viewer.show(draw(next));
      if (drawn === this.#drawn) this.#viewer.reveal(this.#card(this.#centre));
      else this.#viewer.fit([this.#card(this.#centre), ...next.cards.keys()], LEGIBLE);
      this.#drawn = drawn;
      this.#viewer.drawing?.cards[this.#card(this.#chosen)]?.classList.add("chosen");
      this.#viewer.enterAt(Math.max(0, this.#card(this.#chosen)));
    });
    const lit = this.#viewer.drawing ? light(this.#viewer.drawing, views, ...this.#lit) : [];
    if (!lit.every((card) => this.#viewer.isInView(card))) this.#viewer.fit(lit, LEGIBLE);
  }
}

function legend() {
  /** @type {(kind: string, text: string) => HTMLElement} */
  const key = (kind, text) => {
    const line = s("path", { class: `arrow ${kind}`, d: "M0 4h24" });
    return h("span", {}, s("svg", { class: "diagram", width: 24, height: 8 }, line), text);
  };
  const keys = [key("", "copies"), key("computes", "computes"), key("decides", "joins, filters or groups")];
  return h("span", { class: "legend line" }, keys);
}

/** @param {Trail} [trail] */
export function viewsOn(trail) {
  return trail?.stops.filter(({ isView }) => isView).map(({ name }) => name) ?? [];
}
