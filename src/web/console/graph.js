// The graphs of routes, and of systems with what flows between them.

import { draw } from "../shared/diagram.js";
import { counted, fill, h } from "../shared/dom.js";
import { Viewer } from "../shared/viewer.js";
import { empty, figure, muted, panel } from "./parts.js";
import { get } from "./server.js";
import { address, go } from "./visit.js";

/** @typedef {import("./types.js").Diagram} Diagram */

/** Below this scale a card cannot be read, so a larger graph is shown from its start. */
const READABLE = 0.75;

/** About how much of the window's width is not the graph's. */
const MARGINS = 290;

export class Graph {
  /** @type {Diagram | undefined} */
  diagram;
  #shown = "";
  #viewer;
  #caption = h("p", { class: "caption mono", hidden: true, role: "status" });
  #vacancy;

  /**
   * @param {string} label
   * @param {import("../shared/dom.js").Child} vacancy What stands in for a graph without cards.
   */
  constructor(label, vacancy) {
    this.#viewer = new Viewer(label, { choose: (card) => this.#choose(card) });
    this.#viewer.element.hidden = true;
    // The page scrolls past it, unless Control is held.
    this.#viewer.element.addEventListener("wheel", (event) => event.ctrlKey || event.stopPropagation(), {
      capture: true,
    });
    this.#vacancy = h("div", { class: "vacancy" }, empty(vacancy));
    this.element = h("div", { class: "graph" }, this.#viewer.element, this.#vacancy, this.#caption);
  }

  /** @param {Diagram | null | undefined} diagram */
  show(diagram) {
    const isVacant = !diagram?.cards.length;
    this.element.classList.remove("stale");
    [this.#viewer.element.hidden, this.#vacancy.hidden] = [isVacant, !isVacant];
    if (!diagram || this.#shown === (this.#shown = JSON.stringify(diagram))) return;
    [this.diagram, this.#caption.hidden] = [diagram, true];
    const scale = Math.max(Math.min((innerWidth - MARGINS) / diagram.width, 1), READABLE);
    this.#viewer.element.style.height = `${Math.min(Math.max(diagram.height * scale + 56, 130), 2600)}px`;
    this.#viewer.show(draw(diagram));
    this.#viewer.fit([...diagram.cards.keys()], READABLE);
  }

  /** Dims it until it is next shown. */
  outdate() {
    this.element.classList.add("stale");
  }

  /**
   * Gives these cards a class, and takes the others' away.
   * @param {Map<number, "passed" | "stopped" | "failed">} outcomes
   */
  mark(outcomes) {
    this.#viewer.drawing?.cards.forEach((card, index) => (card.dataset.outcome = outcomes.get(index) ?? ""));
  }

  /**
   * A card of a map leads to what it stands for, and one of a route tells all that it says.
   * @param {number} index
   */
  #choose(index) {
    const id = this.diagram?.cards[index].id ?? "";
    const [kind, name] = [id.slice(0, id.indexOf(" ")), id.slice(id.indexOf(" ") + 1)];
    if (!this.diagram?.tools)
      return go(kind === "dependencies" ? address([kind], { search: `${name}.` }) : address([kind, name]));
    this.#viewer.drawing?.cards.forEach((card, own) => card.classList.toggle("chosen", own === index));
    fill(this.#caption, name).hidden = false;
  }
}

/**
 * The systems and the flows between them: all, or those that some parameters pick.
 * @param {string} title
 * @param {Element | null} beside
 * @param {import("../shared/dom.js").Child} vacancy
 */
export function mapPanel(title, beside, vacancy) {
  const [graph, extent] = [new Graph(title, vacancy), muted()];
  /**
   * @param {import("./server.js").Parameters} parameters
   * @param {AbortSignal} signal
   */
  const load = async (parameters, signal) => {
    /** @type {{diagram: Diagram, shown: number, total: number}} */
    const { diagram, shown, total } = await get("map", parameters, signal);
    graph.show(diagram);
    fill(extent, shown < total && `${figure(shown)} of ${counted(total, "flow")}`);
  };
  return { element: panel(title, [extent, beside], graph.element), load };
}
