// Where the user is. All of it is in the address, so back, forward and a copied link work.

/**
 * @typedef {object} Place
 * @property {string} view Empty for the script's first result.
 * @property {"views" | "columns"} zoom
 * @property {Record<string, string>} filters By column.
 * @property {string} sort
 * @property {boolean} descending
 * @property {number} start
 * @property {string} row The key of the traced row.
 * @property {string} cell
 * @property {"origin" | "affect"} mode
 * @property {boolean} forward
 * @property {Record<string, string>} pages Where the page of a stop of the trace starts, or `closed`.
 * @property {string} stop The stop with the row that is looked at more closely.
 * @property {number} at That row's number there, from 0.
 * @property {boolean} missing
 * @property {Record<string, string>} wanted The cells of the missing row.
 */

/** @type {Pick<Place, "row" | "cell" | "forward" | "pages" | "stop" | "at" | "missing" | "wanted">} */
export const UNTRACED = { row: "", cell: "", forward: false, pages: {}, stop: "", at: 0, missing: false, wanted: {} };
/** @type {Place} */
const START = {
  view: "",
  zoom: "views",
  filters: {},
  sort: "",
  descending: false,
  start: 0,
  mode: "origin",
  ...UNTRACED,
};

/** @returns {Place} */
export function here() {
  const given = new URLSearchParams(location.hash.slice(1));
  /** @param {string} name */
  const text = (name) => given.get(name) ?? "";
  /** @param {string} name */
  const number = (name) => (/^\d{1,15}$/.test(text(name)) ? Number(text(name)) : 0);
  /** @param {string} name */
  const record = (name) => {
    const own = [...given].filter(([key]) => key.startsWith(`${name}.`));
    return Object.fromEntries(own.map(([key, value]) => [key.slice(name.length + 1), value]));
  };
  return {
    view: text("view"),
    zoom: text("zoom") === "columns" ? "columns" : "views",
    filters: record("filters"),
    sort: text("sort"),
    descending: given.has("descending"),
    start: number("start"),
    row: text("row"),
    cell: text("cell"),
    mode: text("mode") === "affect" ? "affect" : "origin",
    forward: given.has("forward"),
    pages: record("pages"),
    stop: text("stop"),
    at: number("at"),
    missing: given.has("missing"),
    wanted: record("wanted"),
  };
}

/** @param {Place} place */
function address(place) {
  const [given, usual] = [new URLSearchParams(), new Map(Object.entries(START))];
  for (const [name, value] of Object.entries(place)) {
    if (typeof value === "object")
      Object.entries(value).forEach(([key, text]) => text && given.set(`${name}.${key}`, text));
    else if (value !== usual.get(name)) given.set(name, String(value));
  }
  return `#${given}`;
}

/**
 * @param {Partial<Place>} change
 * @param {"push" | "replace"} [how] Whether going back undoes just this.
 */
export function go(change, how = "push") {
  const next = address({ ...here(), ...change });
  if (next === location.hash) return;
  history[how === "push" ? "pushState" : "replaceState"](null, "", next);
  dispatchEvent(new PopStateEvent("popstate"));
}

/**
 * Goes to another view, and keeps only the zoom and the mode.
 * @param {string} view
 * @param {Partial<Place>} [change]
 */
export function visit(view, change = {}) {
  const { zoom, mode } = here();
  go({ ...START, zoom, mode, view, ...change });
}

/**
 * A column may be called `constructor`.
 * @param {Record<string, string>} record
 * @param {string} name
 */
export function entry(record, name) {
  return Object.hasOwn(record, name) ? record[name] : "";
}
