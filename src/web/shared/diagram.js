// Draws what `graph::draw::Diagram` has laid out.

import { s } from "./dom.js";

/** @typedef {{label: string, note: string, y: number}} Row */
/**
 * @typedef {{id: string, class: string, title: string, note: string, rows: Row[],
 *   x: number, y: number, width: number, height: number}} Card
 */
/** @typedef {{card: number, row: number | null}} End */
/** @typedef {{from: End, to: End, class: string, path: string}} Arrow */
/** @typedef {{width: number, height: number, cards: Card[], arrows: Arrow[]}} Diagram */
/**
 * The elements are in the order of the diagram's cards, rows and arrows.
 * @typedef {{diagram: Diagram, root: SVGGElement, cards: SVGGElement[], rows: SVGGElement[][], arrows: SVGPathElement[]}} Drawing
 */

const INSET = 14;

/**
 * @param {Diagram} diagram
 * @returns {Drawing}
 */
export function draw(diagram) {
  const arrows = diagram.arrows.map((arrow) => s("path", { class: `arrow ${arrow.class}`, d: arrow.path }));
  const rows = diagram.cards.map((card) => card.rows.map((row) => drawRow(row, card.width)));
  const cards = diagram.cards.map((card, index) => drawCard(card, rows[index]));
  const head = s("path", { d: "M1 1L8 4.5L1 8z", fill: "context-stroke" });
  const size = { markerUnits: "userSpaceOnUse", markerWidth: 9, markerHeight: 9, refX: 7, refY: 4.5 };
  const root = s("g", { class: "diagram" }, s("marker", { id: "arrowhead", ...size }, head), arrows, cards);
  return { diagram, root, cards, rows, arrows };
}

/**
 * @param {Card} card
 * @param {SVGGElement[]} rows
 */
function drawCard({ id, class: kind, title, note, x, y, width, height }, rows) {
  return s(
    "g",
    { class: `card ${kind}`, "data-id": id, transform: `translate(${x} ${y})` },
    s("title", {}, id),
    s("rect", { class: "frame", width, height, rx: 8 }),
    s("rect", { class: "stripe", x: 5, y: 9, width: 3, height: 28, rx: 1.5 }),
    s("text", { class: "title", x: INSET, y: 20 }, title),
    s("text", { class: "note", x: INSET, y: 36 }, note),
    rows,
  );
}

/**
 * @param {Row} row
 * @param {number} width
 */
function drawRow({ label, note, y }, width) {
  return s(
    "g",
    { class: "row", transform: `translate(0 ${y})` },
    s("rect", { x: 4, y: -9, width: width - 8, height: 18, rx: 4 }),
    s("text", { x: INSET, y: 4 }, label),
    s("text", { class: "note", x: width - 10, y: 4, "text-anchor": "end" }, note),
  );
}
