// Tables of rows, which the arrow keys go through, and what pages them.

import { button, counted, h } from "../shared/dom.js";

/** @typedef {import("./server.js").Column} Column */
/** @typedef {import("./server.js").Row} Row */
/** @typedef {import("./server.js").Table} Table */
/**
 * Takes a row's number on its page, and a cell's column unless the row is meant as a whole.
 * @typedef {(row: number, column: Column | undefined) => unknown} Pointing
 */

const LONGEST_PLACE = 30;

/** @param {Column} column */
export function heading({ heading: text, hint }) {
  return hint ? [h("span", { class: "ordinal" }, text), hint] : [text];
}

/** @param {string | null} cell */
export function shown(cell) {
  return cell ? cell : h("span", { class: "nothing" }, cell === null ? "null" : "empty");
}

/**
 * A place without the start of a long path.
 * @param {string} place
 */
function shortened(place) {
  const cut = place.indexOf("/", place.length - LONGEST_PLACE);
  const from = cut < 0 ? place.lastIndexOf("/") : cut;
  return place.length > LONGEST_PLACE && from > 0 ? `…${place.slice(from)}` : place;
}

/**
 * The head of a table whose columns cannot be sorted.
 * @param {Table} table
 */
export function head({ columns, rows }) {
  const cells = columns.map((column) =>
    h("th", { scope: "col", class: column.isNumber && "number", title: column.type }, heading(column)),
  );
  return h("thead", {}, h("tr", {}, h("th", { scope: "col" }, rows[0]?.place ? "at" : ""), cells));
}

/**
 * Each row starts with its place in a source, or else with its number.
 * @param {Table} table
 * @param {string} name Tells its cells from those of other tables.
 */
export function rows({ columns, rows: all, start }, name) {
  return all.map(({ cells, place, marks }, index) => {
    const first = {
      scope: "row",
      class: place ? "place" : "ordinal",
      tabindex: index === 0 ? 0 : -1,
      "data-key": `${name} ${index}`,
    };
    const values = cells.map((cell, column) => {
      const classes = [columns[column].isNumber && "number", marks.includes(column) && "marked"]
        .filter(Boolean)
        .join(" ");
      const title = (cell?.length ?? 0) > 40 && cell;
      return h(
        "td",
        { class: classes || null, title, tabindex: -1, "data-key": `${name} ${index} ${column}` },
        shown(cell),
      );
    });
    return h(
      "tr",
      {},
      h(
        "th",
        { ...first, title: place?.text },
        place ? shortened(place.text) : (start + index + 1).toLocaleString("en"),
      ),
      values,
    );
  });
}

/**
 * Makes the body of a table answer to the pointer and to the keys. Tab stops at one of its cells.
 * @param {HTMLTableSectionElement} body
 * @param {() => Column[]} columns
 * @param {{choose: Pointing, point?: Pointing}} take
 */
export function navigable(body, columns, { choose, point }) {
  /** @param {Event} event */
  const locate = ({ target }) => {
    const cell = target instanceof Element ? target.closest("td, th") : null;
    if (!(cell instanceof HTMLTableCellElement && cell.parentElement instanceof HTMLTableRowElement)) return undefined;
    return { cell, row: cell.parentElement.sectionRowIndex, column: columns()[cell.cellIndex - 1] };
  };
  /** @type {(take: Pointing | undefined) => (event: Event) => unknown} */
  const telling = (take) => (event) => {
    const found = locate(event);
    return found && take?.(found.row, found.column);
  };
  // Dragging over a cell is for copying its text.
  body.onclick = (event) =>
    void (getSelection()?.type === "Range" && event.detail === 1 ? null : telling(choose)(event));
  body.onpointermove = (event) => void telling(point)(event);
  body.addEventListener("focusin", (event) => {
    body.querySelector('[tabindex="0"]')?.setAttribute("tabindex", "-1");
    locate(event)?.cell.setAttribute("tabindex", "0");
    if (body.querySelector(":focus-visible")) telling(point)(event);
  });
  body.onkeydown = (event) => {
    const found = locate(event);
    if (!found || event.altKey || event.metaKey) return;
    const [row, column, last] = [found.row, found.cell.cellIndex, body.rows.length - 1];
    /** @type {Record<string, [number, number] | undefined>} */
    const moves = {
      ArrowUp: [row - 1, column],
      ArrowDown: [row + 1, column],
      ArrowLeft: [row, column - 1],
      ArrowRight: [row, column + 1],
      Home: [event.ctrlKey ? 0 : row, 0],
      End: [event.ctrlKey ? last : row, columns().length],
      PageUp: [Math.max(0, row - 10), column],
      PageDown: [Math.min(last, row + 10), column],
    };
    const move = moves[event.key];
    if (move) body.rows[move[0]]?.cells[move[1]]?.focus();
    else if (event.key === "Enter" || event.key === " ") choose(row, found.column);
    else return;
    event.preventDefault();
  };
  return body;
}

/**
 * @param {Table} table
 * @param {number} size
 * @param {string} name
 * @param {(start: number) => unknown} turn
 */
export function pager({ count, start, rows: { length } }, size, name, turn) {
  if (length === count) return h("div", { class: "pager" }, counted(count, "row"));
  const last = Math.floor((count - 1) / size) * size;
  /** @type {(sign: string, page: string, to: number) => HTMLElement} */
  const turner = (sign, page, to) => {
    const attributes = { "aria-label": `${page} page`, title: `${page} page`, "aria-disabled": String(to === start) };
    return button(sign, () => turn(to), { class: "quiet small", "data-key": `${name} ${page}`, ...attributes });
  };
  const from = h("input", {
    value: start + 1,
    size: String(count).length,
    inputmode: "numeric",
    "aria-label": "First row shown",
    "data-key": `${name} from`,
  });
  from.onchange = () => turn(Math.max(0, (Number.parseInt(from.value.replaceAll(/\D/g, "")) || 0) - 1));
  return h(
    "div",
    { class: "pager" },
    h("span", { class: "control" }, turner("«", "First", 0), turner("‹", "Previous", Math.max(0, start - size)), from),
    h("span", { class: "saved" }, start + 1),
    h("span", {}, `to ${(start + length).toLocaleString("en")} of ${counted(count, "row")}`),
    h(
      "span",
      { class: "control" },
      turner("›", "Next", start + length < count ? start + size : start),
      turner("»", "Last", last),
    ),
  );
}
