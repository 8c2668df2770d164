// The messages that the store keeps, and the history of each.

import { superseding } from "../shared/api.js";
import { fill, h, segments } from "../shared/dom.js";
import { choices, picker } from "./controls.js";
import { parkedTable } from "./parked.js";
import {
  action,
  actionBadge,
  badge,
  body,
  empty,
  heading,
  moment,
  muted,
  named,
  notice,
  padded,
  panel,
  searchField,
  showing,
  spaced,
  table,
} from "./parts.js";
import { get, text } from "./server.js";
import { address, go } from "./visit.js";

/** @typedef {import("./types.js").Message} Message */
/** @typedef {import("./visit.js").Visit} Visit */
/**
 * @typedef {{message: Message, causes: Message[], made: Message[], whole: boolean, parked: import("./types.js").Parked[],
 *   waiting: string[]}} History
 */

/** @param {Message} message */
export function messageLink({ system, schema, number, dependency }) {
  const href = address(dependency === null ? ["message", number] : ["message", number, system]);
  return h(
    "a",
    { class: "mono", href, "data-key": href },
    `${dependency === null ? "from" : "to"} ${system}.${schema} #${number}`,
  );
}

/** @param {Message} message */
function state({ acknowledged }) {
  return acknowledged ? badge("good", "acknowledged") : badge("warn", "waiting");
}

/** @param {Message[]} messages All have come in, or all have gone out. */
function messageTable(messages) {
  const isOutgoing = messages[0].dependency !== null;
  const rows = messages.map((message) => [
    messageLink(message),
    moment(message.at),
    actionBadge(message.action),
    body(message.body, true),
    ...(isOutgoing ? [h("code", {}, message.dependency), state(message)] : [h("code", { class: "brief" }, message.id)]),
  ]);
  return table(["Message", "At", "Action", "Body", ...(isOutgoing ? ["Made by", "State"] : ["Its id"])], rows);
}

/** @param {Visit} visit */
export async function messagesPage(visit) {
  const [systems, loading, list] = [await choices("system", visit.signal), superseding(), h("div")];
  const [way, system] = [visit.query.has("to") ? "to" : "from", visit.query.get("to") ?? visit.query.get("from") ?? ""];
  const show = showing(list, (/** @type {{items: Message[], next: number | null}} */ { items, next }) => {
    const pages = [
      visit.query.has("before") && action("Newest", visit.with({ before: null }), "small"),
      next && action("Older", visit.with({ before: next }), "small"),
    ];
    const none = empty(
      next ? "None is found in this stretch. There are older ones to look through." : "There is none.",
    );
    return panel("The newest first", pages, items.length > 0 ? messageTable(items) : none);
  });
  const load = async () => {
    show(
      await get(
        "messages",
        { [way]: system, search: visit.query.get("search"), before: visit.query.get("before") },
        loading(),
      ),
    );
  };
  /** @type {(way: string, system?: string) => void} */
  const turn = (to, own) =>
    go(
      address(["messages"], {
        [to]: own || (to === "to" ? systems.items[0]?.name : ""),
        search: visit.query.get("search"),
      }),
    );
  const ways = segments(
    "Direction",
    [
      { value: "from", label: "Came from" },
      { value: "to", label: "Went to" },
    ],
    way,
    (own) => turn(own, system),
  );
  const chosen = picker("System", systems, system, way === "from" ? "any system" : undefined);
  chosen.element.addEventListener("input", () => {
    const name = chosen.value()?.name ?? "";
    if (name !== system && (name || document.activeElement instanceof HTMLSelectElement)) turn(way, name);
  });
  await visit.watch(load);
  const about = "All that the store keeps. Open one to see where it came from and what became of it.";
  return [
    heading("Messages", about, ways, chosen.element, searchField(visit, "An id, or text in the body", load)),
    list,
  ];
}

/** @param {Message} message */
function facts(message) {
  const { system, schema, at, id, dependency, version } = message;
  const ofDelivery =
    dependency !== null &&
    [
      ["made by ", h("a", { class: "mono", href: address(["dependencies"], { search: dependency }) }, dependency)],
      ["in ", h("a", { href: address(["version", version ?? 0]) }, `version ${version} of the script`)],
    ].map((parts) => h("span", {}, parts));
  const place = h("span", {}, dependency === null ? "from " : "to ", named("schema", `${system}.${schema}`));
  const sent = id !== null && h("span", {}, "with the id ", h("code", {}, id));
  return spaced([actionBadge(message.action), place, moment(at), sent, ofDelivery, ofDelivery && state(message)]);
}

/** @param {Visit} visit */
export async function messagePage(visit) {
  const [[, number, to], about, element] = [visit.parts, h("span"), h("div", { class: "stack" })];
  const show = showing(element, (/** @type {History} */ { message, causes, made, whole, parked, waiting }) => {
    fill(about, facts(message));
    const bodies = [
      panel("Body", null, padded(body(message.body))),
      message.before !== null && panel("Before", null, padded(body(message.before))),
    ];
    const isOpen = parked.length + waiting.length > 0;
    const none = empty(
      isOpen
        ? "Nothing has been delivered yet."
        : "Nothing that is kept. It was filtered out, or no dependency reads it.",
    );
    return [
      causes.length > 0 && panel(to ? "It was made of" : "It applies", null, messageTable(causes)),
      h("div", { class: message.before === null ? "" : "columns" }, bodies),
      parked.length > 0 && panel("It is parked", null, parkedTable(parked, load, false)),
      waiting.length > 0 && notice("info", "It waits in ", spaced(waiting.map((name) => named("dependency", name)))),
      !to &&
        panel("What became of it", !whole && muted("There may be more"), made.length > 0 ? messageTable(made) : none),
    ];
  });
  /** @returns {Promise<void>} */
  const load = async () => show(await get("message", { number, to }, visit.signal));
  await visit.watch(load);
  return [heading(to ? `Message ${number} to ${to}` : `Message ${number}`, about), element];
}

/** @param {Visit} visit */
export async function versionPage({ parts: [, version], signal }) {
  /** @type {{name: string, text: string}[]} */
  const files = (await text(`scripts/${encodeURIComponent(version)}`, { signal }))
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  const panels = files.map((file) =>
    panel(file.name, null, padded(h("pre", { class: "code sheet", tabindex: 0 }, file.text))),
  );
  return [heading(`Version ${version}`, "The script's files as they were loaded."), panels];
}
