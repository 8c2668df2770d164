// The explorer's page. Whatever changes the place or the script ends in `show`, which has each panel catch up.

import { Refusal } from "../shared/api.js";
import { button, counted, fill, h } from "../shared/dom.js";
import { MapPanel } from "./map.js";
import { notices, problem } from "./panel.js";
import { UNTRACED, go, here, visit } from "./place.js";
import { RowsPanel } from "./rows.js";
import { ask, status } from "./server.js";
import { SidePanel } from "./side.js";

/** @typedef {import("./place.js").Place} Place */

/** In milliseconds: how often the server is asked for news, and how long the pointer rests before it is followed. */
const [POLL, REST] = [400, 60];
const KEYS = [
  ["/", "Find a view"],
  ["g, r, t", "Go to the graph, the rows, the trace"],
  ["Arrows", "Move among cards or cells"],
  ["Enter", "Open the view, or trace the cell"],
  ["Esc", "Close the trace"],
  ["+, -, 0", "Zoom the graph; past its end, between views and columns"],
  ["Shift + arrows", "Move the graph"],
];

/** @type {import("./side.js").Atlas & {first: string, notes: string[]} | undefined} */
let atlas;
/** What is pointed at, and the timer that waits for the pointer to rest there. */
let [pointed, resting] = ["", 0];

const map = new MapPanel();
const rows = new RowsPanel(preview);
const side = new SidePanel((trail, place) => map.light(trail, place));
const [title, progress, names] = [
  h("h1", { class: "mono" }),
  h("span", { class: "muted progress" }),
  h("datalist", { id: "views" }),
];
const finder = h("input", {
  type: "search",
  list: "views",
  placeholder: "Find a view  /",
  "aria-label": "Find a view",
  on: { change: find },
});
const banner = h("div", { class: "banner stack" });
const lost = h("div", { class: "empty", hidden: true });
const panels = h("div", { class: "panels" }, rows.element, side.element);
const main = h("main", { hidden: true }, map.element, divider(), panels, lost);
const keys = h(
  "table",
  {},
  h(
    "tbody",
    {},
    KEYS.map(([key, what]) => h("tr", {}, h("td", {}, h("kbd", {}, key)), h("td", {}, what))),
  ),
);
const help = h("dialog", { class: "help", "aria-label": "Keys" });
fill(
  help,
  h(
    "div",
    { class: "line" },
    h("h2", {}, "Keys"),
    button("Close", () => help.close(), { class: "small push" }),
  ),
  keys,
);

/** The place, with the view that stands for none. */
function current() {
  const place = here();
  return { ...place, view: place.view || (atlas?.first ?? "") };
}

async function show() {
  clearTimeout(resting);
  pointed = "";
  if (!atlas) return;
  const [known, place] = [atlas, current()];
  const view = known.views.get(place.view);
  document.title = [place.view, known.script, "iql"].filter(Boolean).join(" · ");
  map.show(place, known);
  [panels.hidden, lost.hidden] = [!view, Boolean(view)];
  fill(
    lost,
    place.view
      ? `The script has no view ${place.view} now. Pick one above.`
      : "The script has no source and no view yet.",
  );
  if (!view) return map.light();

  const sides = [...known.views.values()].filter(({ owner }) => owner === view.owner);
  const listed = rows.show(place, view, sides, known.version);
  rows.mark(place);
  if (place.row) side.trace(place, known, false);
  else if (!place.missing) side.invite(view);
  await listed;
  rows.mark(current());
  if (current().missing && rows.table) side.missing(current(), rows.table.columns, known.version);
}

/**
 * Traces what is pointed at, if that is quick and nothing else is on show.
 * @param {Partial<Place>} [picked]
 */
function preview(picked) {
  const [known, place] = [atlas, current()];
  if (JSON.stringify(picked ?? "") === pointed) return;
  pointed = JSON.stringify(picked ?? "");
  clearTimeout(resting);
  if (!picked || place.row || place.missing || !known?.views.get(place.view)?.isLight) return;
  resting = setTimeout(() => {
    rows.mark({ ...place, ...picked });
    side.trace({ ...place, ...picked }, known, true);
  }, REST);
}

function find() {
  const [typed, ids] = [finder.value.trim().toLowerCase(), [...(atlas?.views.keys() ?? [])]];
  const found = atlas?.views.has(finder.value) ? finder.value : ids.find((id) => id.toLowerCase().includes(typed));
  finder.setAttribute("aria-invalid", String(!found));
  if (!typed || !found) return;
  finder.value = "";
  visit(found);
}

/** Sets the height of the graph, by dragging or by the arrow keys. */
function divider() {
  const bar = h("div", {
    class: "divider",
    role: "separator",
    tabindex: 0,
    "aria-label": "Height of the graph",
    "aria-valuenow": 32,
  });
  /** @param {number} height */
  const set = (height) => {
    const share = Math.round(Math.max(10, Math.min(80, (100 * height) / innerHeight)));
    map.element.style.height = `${share}vh`;
    bar.setAttribute("aria-valuenow", String(share));
  };
  bar.onpointerdown = ({ pointerId }) => bar.setPointerCapture(pointerId);
  bar.onpointermove = ({ pointerId, clientY }) =>
    void (bar.hasPointerCapture(pointerId) && set(clientY - map.element.getBoundingClientRect().top));
  bar.onkeydown = ({ key }) =>
    void (/^Arrow(Up|Down)$/.test(key) && set(map.element.clientHeight + (key === "ArrowUp" ? -40 : 40)));
  return bar;
}

/** @param {KeyboardEvent} event */
function shortcut(event) {
  if (help.open || event.ctrlKey || event.metaKey || event.altKey) return;
  /** @type {(panel: HTMLElement, ...selectors: string[]) => void} */
  const enter = (panel, ...selectors) => {
    const [target] = selectors.flatMap((selector) => panel.querySelector(selector) ?? []);
    if (target instanceof HTMLElement || target instanceof SVGElement) target.focus();
  };
  /** @type {Record<string, (() => unknown) | undefined>} */
  const actions = {
    Escape: () => (here().row || here().missing ? go(UNTRACED) : show()),
    "/": () => finder.focus(),
    "?": () => help.showModal(),
    g: () => enter(map.element, '.card[tabindex="0"]'),
    r: () => enter(rows.element, 'tbody [tabindex="0"]', "button"),
    t: () => enter(side.element, 'tbody [tabindex="0"]', "input", "button"),
  };
  const action = event.target instanceof HTMLInputElement && event.key !== "Escape" ? undefined : actions[event.key];
  if (action && event.key !== "Escape") event.preventDefault();
  action?.();
}

/**
 * Shows a new version of the script. If the traced row has changed, the one row that starts as it did takes its place.
 * @param {string} script
 * @param {number} version
 */
async function load(script, version) {
  const { views, first, diagram, notes } = await ask("outline", {});
  const { row } = here();
  const old = rows.table?.rows.find(({ key }) => key === row);
  atlas = { views: new Map(views.map((view) => [view.id, view])), first: first ?? "", diagram, notes, script, version };
  fill(
    names,
    views.map(({ id, kind }) => h("option", { value: id }, kind)),
  );
  main.hidden = false;
  // The address names the first view, so that it stays the one shown when the script prints another.
  go({ view: current().view }, "replace");
  show().then(() => {
    const heirs =
      rows.table?.rows.filter(({ cells }) =>
        cells.length === 1 ? rows.table?.count === 1 : cells[0] === old?.cells[0],
      ) ?? [];
    if (old && heirs.length === 1 && here().row === row) go({ row: heirs[0].key }, "replace");
  });
}

async function watch() {
  for (let told = ""; ; await new Promise((resume) => setTimeout(resume, POLL))) {
    if (document.hidden && atlas) continue;
    let trouble;
    try {
      const { script, version, problem: errors, doing, rowsRead } = await status();
      fill(title, script);
      fill(progress, main.querySelector("[aria-busy]") && rowsRead > 0 && `${doing}: ${counted(rowsRead, "row")} read`);
      if (version !== (atlas?.version ?? 0)) await load(script, version);
      const meanwhile = atlas ? "Below is the last version that loaded." : "This page shows it once they are mended.";
      trouble = errors ? [`The script has errors. ${meanwhile}`, errors] : [];
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      trouble = ["The explorer cannot be reached.", error.message];
    }
    const [news, [headline, cause]] = [JSON.stringify([trouble, atlas?.notes]), trouble];
    if (news !== told) fill(banner, headline && [h("h2", {}, headline), problem(cause)], notices(atlas?.notes ?? []));
    told = news;
  }
}

const brand = h("span", { class: "brand" }, h("img", { src: "assets/shared/icon.svg", alt: "" }), "iql");
const helper = button("Keys", () => help.showModal(), { class: "quiet", title: "Keys (?)" });
fill(
  document.body,
  h("header", { class: "bar" }, brand, title, h("span", { class: "push" }, progress), map.zooms, finder, names, helper),
  banner,
  main,
  help,
);
addEventListener("popstate", show);
addEventListener("keydown", shortcut);
watch();
