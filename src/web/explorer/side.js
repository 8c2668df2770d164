// The panel beside the rows: a trace, why a row is missing, or else how to begin.

import { codeBlock } from "../shared/code.js";
import { button, fill, h, toast } from "../shared/dom.js";
import { explanation, form } from "./missing.js";
import { problem, worker } from "./panel.js";
import { UNTRACED, go } from "./place.js";
import { save } from "./save.js";
import { ask } from "./server.js";
import { controls, question, report } from "./trace.js";

/** @typedef {import("./place.js").Place} Place */
/** @typedef {import("./trace.js").Trail} Trail */
/** @typedef {{views: Map<string, import("./server.js").View>, diagram: import("./server.js").Diagram, script: string, version: number}} Atlas */

/** How many rows of each stop a page has, and a saved trace. */
const [PAGE, SAVED] = [10, 1000];

export class SidePanel {
  #header = h("header");
  #body = h("div", { class: "body stack scroll" });
  #footer = h("footer");
  element = h(
    "section",
    { id: "trace", class: "panel", "aria-label": "Trace" },
    this.#header,
    this.#body,
    this.#footer,
  );
  #work = worker(this.element, ({ message }) => this.#fail(message));
  /**
   * Looking closer at a row needs no new trace.
   * @type {{asked: string, trail: Trail} | undefined}
   */
  #last;
  #light;

  /** @param {(trail?: Trail, place?: Place) => unknown} light Takes the trace that is on show. */
  constructor(light) {
    this.#light = light;
  }

  /** @param {import("./server.js").View} view */
  invite({ isSource, isLight }) {
    return this.#work([isSource, isLight], () => {
      this.#untrace();
      fill(this.#header, h("h2", {}, "Trace"));
      const asking = isSource ? "Click a row to see where it goes." : "Click a cell to see where it comes from.";
      const more = [
        !isSource && "A row's number traces the whole row.",
        isLight && "Pointing is enough for a first look.",
      ];
      const picture = h("img", { src: "assets/shared/icon.svg", alt: "", width: 44, height: 44 });
      fill(
        this.#body,
        h(
          "div",
          { class: "empty invitation" },
          picture,
          h("h3", {}, asking),
          h("p", {}, more.filter(Boolean).join(" ")),
        ),
      );
    });
  }

  /**
   * @param {Place} place
   * @param {Atlas} atlas
   * @param {boolean} isPreview Whether the row is only pointed at, and so not in the address.
   */
  trace(place, atlas, isPreview) {
    const asked = question(place, PAGE);
    const tracing = {
      place,
      views: atlas.views,
      size: PAGE,
      move: (/** @type {Partial<Place>} */ change) => go({ ...place, ...change }),
    };
    return this.#work([asked, place.stop, place.at, atlas.version, isPreview], async (signal) => {
      const saver = button("Save", () => this.#save(place, atlas), {
        class: "small",
        title: "Save this trace as one HTML file",
        "data-key": "save",
      });
      const end = isPreview ? h("span", { class: "badge" }, "Click to keep it") : [saver, closer()];
      fill(this.#header, h("h2", {}, "Trace"), controls(tracing), h("span", { class: "line push" }, end));
      const key = JSON.stringify([asked, atlas.version]);
      if (this.#last?.asked !== key) this.#last = { asked: key, trail: await ask("trace", asked, signal) };
      const { trail } = this.#last;
      this.#light(trail, place);
      const parts = await report(trail, tracing, signal);
      if (signal.aborted) return;
      fill(this.#body, parts);
      fill(this.#footer, trail.statement && codeBlock(trail.statement));
      if (!place.stop && Object.keys(place.pages).length === 0) this.#body.scrollTop = 0;
      // In a narrow window, all of this is below the rows.
      if (!isPreview)
        (this.#body.querySelector(".closer") ?? this.#body.firstElementChild)?.scrollIntoView({ block: "nearest" });
    });
  }

  /**
   * @param {Place} place
   * @param {import("./server.js").Column[]} columns
   * @param {number} version
   */
  missing(place, columns, version) {
    const asked = { view: place.view, values: place.wanted };
    return this.#work([asked, columns, version], async (signal) => {
      this.#untrace();
      fill(this.#header, h("h2", {}, "Why is a row missing?"), h("span", { class: "push" }, closer()));
      fill(this.#body, form(place, columns));
      if (Object.keys(place.wanted).length === 0) return this.#body.querySelector("input")?.focus();
      const answer = await ask("missing", asked, signal);
      this.#body.append(...explanation(answer));
      fill(this.#footer, codeBlock(answer.statement));
    });
  }

  #untrace() {
    this.#light();
    fill(this.#footer);
  }

  /** @param {string} message */
  #fail(message) {
    this.#untrace();
    const asking = this.#body.querySelector("form");
    if (asking && this.#header.querySelector(".segments") === null) this.#body.append(problem(message));
    else fill(this.#body, problem(message));
  }

  /**
   * @param {Place} place
   * @param {Atlas} atlas
   */
  async #save(place, atlas) {
    try {
      const pages = Object.fromEntries((this.#last?.trail.stops ?? []).map(({ name }) => [name, "0"]));
      const trail = await ask("trace", question({ ...place, pages }, SAVED));
      const parts = await report(trail, { place, views: atlas.views, size: SAVED, move: () => {} });
      await save([...parts, trail.statement && codeBlock(trail.statement)], trail, place, atlas);
    } catch (error) {
      toast(`It could not be saved: ${error instanceof Error ? error.message : error}`);
    }
  }
}

function closer() {
  return button("✕", () => go(UNTRACED), { class: "quiet small", "aria-label": "Close", title: "Close (Esc)" });
}
