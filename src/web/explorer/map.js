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
  /** @type {Atlas["views"]} */
  #views = new Map();
  /** @type {[Trail?, Place?]} */
  #lit = [];
  /** The card that was zoomed into, or else the chosen one. */
  #centre = "";
  #chosen = "";
  #drawn = "";
  #zoom = "";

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
  show({ view, zoom }, { views, diagram, version }) {
    const chosen = views.get(view)?.owner ?? "";
    return this.#work([chosen, zoom, version], async (signal) => {
      if (chosen !== this.#chosen || !views.has(this.#centre)) this.#centre = chosen;
      [this.#chosen, this.#views] = [chosen, views];
      const key = [
        ["", "copies"],
        ["computes", "computes"],
        ["decides", "joins, filters or groups"],
      ];
      const legend = key.map(([kind, text]) =>
        h(
          "span",
          {},
          s("svg", { class: "diagram", width: 24, height: 8 }, s("path", { class: `arrow ${kind}`, d: "M0 4h24" })),
          text,
        ),
      );
      fill(
        this.zooms,
        zoom === "columns" && h("span", { class: "legend line" }, legend),
        segments("Zoom", ZOOMS, zoom, (next) => go({ zoom: next })),
      );

      const next = zoom === "columns" && chosen ? await ask("columns", { view: this.#centre }, signal) : diagram;
      const drawn = JSON.stringify(next.cards.map(({ id, rows }) => [id, rows.length]));
      this.element.setAttribute("data-zoom", zoom);
      this.#viewer.show(draw(next));
      const [centre, all] = [this.#card(this.#centre), [...next.cards.keys()]];
      if (zoom !== this.#zoom || drawn !== this.#drawn) this.#viewer.fit([centre, ...all], LEGIBLE);
      else this.#viewer.reveal(centre);
      [this.#zoom, this.#drawn] = [zoom, drawn];
      this.#viewer.drawing?.cards[this.#card(chosen)]?.classList.add("chosen");
      this.#viewer.enterAt(Math.max(0, this.#card(chosen)));
      this.light(...this.#lit);
    });
  }

  /**
   * @param {Trail} [trail]
   * @param {Place} [place]
   */
  light(trail, place) {
    this.#lit = [trail, place];
    const route = this.#viewer.drawing ? light(this.#viewer.drawing, this.#views, trail, place) : [];
    if (!route.every((card) => this.#viewer.isInView(card))) this.#viewer.fit(route, LEGIBLE);
  }
}
