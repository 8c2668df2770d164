// The panel with a view's rows.

import { codeBlock, highlighted } from "../shared/code.js";
import { button, fill, h, segments } from "../shared/dom.js";
import { notices, problem, worker } from "./panel.js";
import { UNTRACED, entry, go, here, visit } from "./place.js";
import { ask } from "./server.js";
import { heading, navigable, pager, rows } from "./table.js";

/** @typedef {import("./place.js").Place} Place */
/** @typedef {import("./server.js").Column} Column */
/** @typedef {import("./server.js").View} View */

const PAGE = 50;
/** How long typing pauses before it filters, in milliseconds. */
const PAUSE = 250;

export class RowsPanel {
  /** @type {import("./server.js").Table | undefined} */
  table;
  /** @type {View | undefined} */
  #view;
  #header = h("header");
  #definition = h("details", { class: "definition" });
  #messages = h("div", { class: "messages" });
  #headings = h("tr");
  #filters = h("tr", { class: "filters" });
  #body = h("tbody");
  #empty = h("div", { class: "empty", hidden: true });
  #scroller = h(
    "div",
    { class: "scroll" },
    h("table", { role: "grid", "aria-label": "Rows" }, h("thead", {}, this.#headings, this.#filters), this.#body),
    this.#empty,
  );
  #footer = h("footer");
  element = h(
    "section",
    { id: "rows", class: "panel", "aria-label": "Rows" },
    this.#header,
    this.#definition,
    this.#messages,
    this.#scroller,
    this.#footer,
  );
  #work = worker(this.element, ({ message }) => this.#fail(message));
  /** The columns that the head was made for. It stays while they do, so that typing is not disturbed. */
  #shape = "";
  #typing = 0;

  /** @param {(picked?: Partial<Place>) => unknown} preview Takes what a click would pick, or nothing once the pointer has left. */
  constructor(preview) {
    /** @type {(row: number, column: Column | undefined) => Partial<Place>} */
    const picked = (row, column) => {
      const forward = this.#view?.isSource ?? false;
      return {
        ...UNTRACED,
        view: this.#view?.id,
        row: this.table?.rows[row].key,
        cell: (!forward && column?.id) || "",
        forward,
      };
    };
    navigable(this.#body, () => this.table?.columns ?? [], {
      choose: (row, column) => go(picked(row, column)),
      point: (row, column) => preview(picked(row, column)),
    });
    this.#body.onpointerleave = () => preview();
  }

  /**
   * @param {Place} place
   * @param {View} view
   * @param {View[]} sides The views on its card.
   * @param {number} version
   */
  async show(place, view, sides, version) {
    const { filters, sort, descending, start } = place;
    const question = { view: view.id, filters, sort: sort || null, descending, start, size: PAGE };
    await this.#work([question, version], async (signal) => {
      if (view.id !== this.#view?.id) this.#clear();
      this.#view = view;
      this.#entitle(view, sides);
      const answer = await ask("rows", question, signal);
      if (answer.table.start !== this.table?.start) this.#scroller.scrollTop = 0;
      this.table = answer.table;
      fill(
        this.#definition,
        h("summary", { "data-key": "definition" }, `Defined at ${answer.place}`),
        h("pre", { class: "code", tabindex: 0 }, highlighted(answer.definition)),
      );
      fill(this.#messages, notices(answer.notes));
      this.#head(place, answer.table.columns, view);
      fill(this.#body, rows(answer.table, "rows"));
      this.#empty.hidden = answer.table.count > 0;
      fill(this.#empty, Object.keys(filters).length > 0 ? "No row passes the filters." : "It has no rows.");
      fill(
        this.#footer,
        !view.isSingle && pager(answer.table, PAGE, "rows", (to) => go({ start: to })),
        codeBlock(answer.statement),
      );
    });
  }

  /**
   * Marks the traced row with its copies, and the traced cell.
   * @param {Place} place
   */
  mark({ row, cell }) {
    const column = this.table?.columns.findIndex(({ id }) => id === cell) ?? -1;
    this.table?.rows.forEach(({ key }, index) => {
      const element = this.#body.rows[index];
      element.setAttribute("aria-selected", String(key === row));
      [...element.cells].forEach((it, at) => it.classList.toggle("marked", key === row && at === column + 1));
    });
  }

  #clear() {
    clearTimeout(this.#typing);
    [this.table, this.#shape, this.#empty.hidden] = [undefined, "", true];
    for (const part of [this.#definition, this.#messages, this.#headings, this.#filters, this.#body, this.#footer])
      fill(part);
    fill(this.#definition, h("summary", {}, "Defined at"));
  }

  /** @param {string} message */
  #fail(message) {
    const { filters, sort } = here();
    const reset = button("Clear the filters and the order", () => go({ filters: {}, sort: "", start: 0 }), {
      class: "small",
    });
    this.table &&= { ...this.table, rows: [] };
    fill(this.#messages, problem(message), (sort || Object.keys(filters).length > 0) && reset);
    for (const part of [this.#body, this.#footer]) fill(part);
  }

  /**
   * @param {View} view
   * @param {View[]} sides
   */
  #entitle(view, sides) {
    const choices = sides.map(({ id }) => ({ value: id, label: id }));
    const missing = () => go({ ...UNTRACED, view: view.id, missing: true });
    fill(
      this.#header,
      h("h2", { class: "mono" }, view.owner),
      h("span", { class: `badge kind ${sides[0].kind}`, title: sides[0].location }, sides[0].kind),
      sides.length > 1 && segments("Its rows", choices, view.id, visit),
      !view.isSingle && button("Why is a row missing?", missing, { class: "quiet small push", "data-key": "missing" }),
    );
  }

  /**
   * @param {Place} place
   * @param {Column[]} columns
   * @param {View} view
   */
  #head({ filters, sort, descending }, columns, view) {
    const headings = columns.map((column) => {
      const isSorted = column.id === sort;
      const next = {
        view: view.id,
        sort: isSorted && descending ? "" : column.id,
        descending: isSorted && !descending,
        start: 0,
      };
      const sorter = button(heading(column), () => go(next), {
        title: `Sort by this ${column.type}`,
        "data-key": `sort ${column.id}`,
      });
      return h(
        "th",
        {
          scope: "col",
          class: column.isNumber && "number",
          "aria-sort": isSorted && (descending ? "descending" : "ascending"),
        },
        sorter,
      );
    });
    fill(this.#headings, h("th", { scope: "col" }, view.isSource ? "at" : ""), headings);
    if (this.#shape !== JSON.stringify(columns)) {
      this.#shape = JSON.stringify(columns);
      fill(
        this.#filters,
        !view.isSingle && [
          h("td"),
          ...columns.map((column) => h("td", { class: column.isNumber && "number" }, this.#filter(column, view))),
        ],
      );
    }
    this.#filters.querySelectorAll("input").forEach((input, index) => {
      if (!this.#typing) input.value = entry(filters, columns[index].id);
    });
  }

  /**
   * @param {Column} column
   * @param {View} view
   */
  #filter(column, view) {
    const example = column.type === "string" ? "a part of the text, = exactly, != null" : "a value, > 10, 1..5, null";
    const input = h("input", {
      type: "text",
      size: 4,
      placeholder: "filter",
      spellcheck: "false",
      title: `Filter: ${example}`,
      "aria-label": `Filter ${column.heading}`,
    });
    const apply = () => {
      clearTimeout(this.#typing);
      this.#typing = 0;
      const typed = [...this.#filters.querySelectorAll("input")].map(({ value }, index) => [
        this.table?.columns[index].id,
        value,
      ]);
      // A filter that is being typed is one step of the history.
      go(
        { view: view.id, filters: Object.fromEntries(typed), start: 0 },
        entry(here().filters, column.id) ? "replace" : "push",
      );
    };
    input.onchange = apply;
    input.oninput = () => {
      clearTimeout(this.#typing);
      // A comparison waits for its value.
      this.#typing = /^\s*[<>=!-]+\s*$/.test(input.value) ? -1 : setTimeout(apply, PAUSE);
    };
    return input;
  }
}
