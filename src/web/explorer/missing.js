// Why a row is not there.

import { highlighted } from "../shared/code.js";
import { counted, h } from "../shared/dom.js";
import { notices } from "./panel.js";
import { entry, go } from "./place.js";
import { head, rows } from "./table.js";

/** @typedef {import("./server.js").Reason} Reason */

/**
 * @param {import("./place.js").Place} place
 * @param {import("./server.js").Column[]} columns
 */
export function form({ view, wanted }, columns) {
  const inputs = columns.map(({ id }) =>
    h("input", { value: entry(wanted, id), placeholder: "anything", spellcheck: "false", "data-key": `wanted ${id}` }),
  );
  /** @param {SubmitEvent} event */
  const submit = (event) => {
    event.preventDefault();
    go({ wanted: Object.fromEntries(columns.map(({ id }, index) => [id, inputs[index].value])) });
  };
  return h(
    "form",
    { class: "stack", on: { submit } },
    h("p", {}, "Fill in what you know of the row that you expected in ", h("b", { class: "mono" }, view), "."),
    h(
      "div",
      { class: "wanted" },
      columns.map((column, index) => h("label", { class: "field" }, column.hint ?? column.heading, inputs[index])),
    ),
    h("div", {}, h("button", { class: "primary", "data-key": "explain" }, "Explain")),
  );
}

/** @param {import("./server.js").Answer<"missing">} answer */
export function explanation({ present, reasons, notes }) {
  const verdict =
    present > 0
      ? `It is not missing: the view has ${counted(present, "such row")}.`
      : `It is missing for ${counted(reasons.length, "reason")}.`;
  return [
    h("p", { class: present > 0 ? "notice good" : "verdict", role: "status" }, verdict),
    ...notices(notes),
    ...reasons.map(reason),
  ];
}

/** @param {Reason} reason */
function reason({ why, place, code, side, table }) {
  const dropped = counted(table.count, "row");
  /** @type {Record<string, string>} */
  const stories = {
    condition: `A condition drops ${dropped}`,
    no_partner: `A join finds no partner in ${side} for ${dropped}`,
    no_source_row: `No row of ${side} fits`,
    subtracted: `A subtraction takes ${dropped} away`,
    cut_off: `A limit cuts off ${dropped}`,
    other_value: `The key is there with another value, in ${dropped}`,
  };
  return h(
    "section",
    { class: "stop reason" },
    h("h3", { class: "line" }, stories[why], h("span", { class: "muted mono push" }, place)),
    why !== "no_source_row" && h("pre", { class: "code" }, highlighted(code)),
    table.count > 0 &&
      h("div", { class: "scroll", tabindex: 0 }, h("table", {}, head(table), h("tbody", {}, rows(table, place)))),
    table.rows.length < table.count && h("div", { class: "pager" }, `The first ${table.rows.length} of ${dropped}`),
  );
}
