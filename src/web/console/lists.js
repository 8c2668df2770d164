// The overview, and the lists of what the script defines.

import { superseding } from "../shared/api.js";
import { highlighted } from "../shared/code.js";
import { counted, fill, h } from "../shared/dom.js";
import { mapPanel } from "./graph.js";
import { tiles } from "./monitor.js";
import {
  action,
  badge,
  empty,
  figure,
  heading,
  muted,
  named,
  panel,
  prose,
  searchField,
  spaced,
  table,
} from "./parts.js";
import { get, status } from "./server.js";
import { address } from "./visit.js";

/** @typedef {import("../shared/dom.js").Child} Child */
/** @typedef {import("./types.js").Summary} Summary */
/** @typedef {import("./visit.js").Visit} Visit */
/** @typedef {{title: string, kind: string, none: string, columns: Record<string, (item: Summary) => Child>}} List */

const PAGE = 50;

/** @param {string} kind */
function adding(kind, style = "primary") {
  return status.edits !== "none" && action(`New ${kind}`, address(["new", kind]), style);
}

/** @param {Summary} item */
function link({ kind, name }) {
  return named(kind, name);
}

/** @param {Summary} item */
function place({ file, line, builtIn }) {
  return h("span", { class: "muted unbroken" }, builtIn ? "built in" : `${file}:${line}`);
}

/** @param {string[]} [names] */
function schemas(names = []) {
  return spaced([...names.slice(0, 6).map((name) => named("schema", name)), names.length > 6 && muted("…")]);
}

/** @param {Summary} item */
function code({ code = [], about }) {
  return about ? prose(about) : h("code", { class: "brief" }, highlighted(code));
}

/**
 * Some lists under one search. They turn their pages together.
 * @param {Visit} visit
 * @param {List[]} lists
 */
async function listed(visit, lists) {
  const [element, loading] = [h("div", { class: "stack" }), superseding()];
  const load = async () => {
    const [search, skip, signal] = [visit.query.get("search"), Number(visit.query.get("skip")), loading()];
    const panels = lists.map(async ({ title, kind, none, columns }) => {
      /** @type {import("./types.js").Listing} */
      const { items, total } = await get("definitions", { kind, search, skip, max: PAGE }, signal);
      const pages = [
        muted(
          total > PAGE
            ? `${figure(Math.min(skip + 1, total))}–${figure(skip + items.length)} of ${figure(total)}`
            : figure(total),
        ),
        skip > 0 && action("Previous", visit.with({ skip: Math.max(skip - PAGE, 0) }), "small"),
        skip + PAGE < total && action("Next", visit.with({ skip: skip + PAGE }), "small"),
      ];
      const rows = items.map((item) => Object.values(columns).map((cell) => cell(item)));
      return panel(
        title,
        pages,
        rows.length > 0 ? table(Object.keys(columns), rows) : empty(search || skip ? "None is found." : none),
      );
    });
    fill(element, await Promise.all(panels));
  };
  await visit.follow(load);
  return { element, search: searchField(visit, "Search", load) };
}

/** @param {Visit} visit */
export async function dependenciesPage(visit) {
  /** @type {List["columns"]} */
  const columns = {
    Name: link,
    From: ({ from }) => schemas(from),
    To: ({ to }) => schemas(to),
    "Made by": ({ kind, maker }) => badge(kind === "view" ? "info" : "", maker),
    Place: place,
  };
  const { element, search } = await listed(visit, [
    { title: "Active", kind: "dependency,view", none: "There is none yet.", columns },
  ]);
  return [
    heading(
      "Dependencies",
      "Each carries the changes of a system to those that depend on it.",
      search,
      adding("dependency"),
    ),
    element,
  ];
}

/** @param {Visit} visit */
export async function systemsPage(visit) {
  /** @type {List["columns"]} */
  const columns = {
    Name: link,
    Schemas: (item) => schemas(item.schemas),
    Where: (item) => (item.place ? h("code", {}, item.place) : muted("over HTTP")),
    Place: place,
  };
  const { element, search } = await listed(visit, [
    { title: "Registered", kind: "system", none: "There is none yet.", columns },
  ]);
  return [
    heading("Systems", "Those that send and receive changes, with their schemas.", search, adding("system")),
    element,
  ];
}

/** @param {Visit} visit */
export async function transformationsPage(visit) {
  /** @type {List["columns"]} */
  const ofTemplates = {
    Name: link,
    Parameters: ({ parameters = [] }) => h("code", {}, parameters.map(({ name }) => name).join(", ")),
    Does: ({ about = "" }) => prose(about),
    Place: place,
  };
  const { element, search } = await listed(visit, [
    {
      title: "Functions",
      kind: "transformation",
      none: "The script has no function yet.",
      columns: { Name: link, Is: code, Place: place },
    },
    { title: "Templates", kind: "template", none: "", columns: ofTemplates },
    {
      title: "Sources and values",
      kind: "value",
      none: "The script has none.",
      columns: { Name: link, Is: code, Place: place },
    },
  ]);
  const about = "What is written once, for any dependency to use.";
  return [heading("Transformations", about, search, adding("template", ""), adding("transformation")), element];
}

/** @param {Visit} visit */
export async function filesPage(visit) {
  const { element, search } = await listed(visit, [
    { title: "Files", kind: "file", none: "", columns: { Name: link } },
  ]);
  return [
    heading(
      "Script",
      "Its text is the one truth: each change in the console is an edit of one of these files.",
      search,
    ),
    element,
  ];
}

/** @param {Visit} visit */
export async function overviewPage(visit) {
  const loading = superseding();
  const load = () => map.load({ search: visit.query.get("search") }, loading());
  const vacancy = "No dependency to show. Add two systems, and then a dependency between them.";
  /** @type {ReturnType<typeof mapPanel>} */
  const map = mapPanel("Systems and dependencies", searchField(visit, "Search", load), vacancy);
  const [figures, about] = [tiles(), h("span")];
  const count = async () => {
    fill(
      about,
      `${counted(status.systems, "system")}, and ${counted(status.flows, "flow")} between them. Changes go from left to right.`,
    );
    await load();
  };
  await Promise.all([
    visit.follow(count),
    visit.watch(async () => figures.show(await get("monitor", {}, visit.signal))),
  ]);
  return [heading("Overview", about, adding("system", ""), adding("dependency")), figures.element, map.element];
}
