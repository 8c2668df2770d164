// The messages that could not go on, to replay or to drop.

import { superseding } from "../shared/api.js";
import { counted, fill, h, toast } from "../shared/dom.js";
import { select } from "./controls.js";
import { messageLink } from "./messages.js";
import {
  action,
  actionBadge,
  agrees,
  badge,
  body,
  empty,
  figure,
  heading,
  moment,
  muted,
  panel,
  prose,
  showing,
  table,
  workButton,
} from "./parts.js";
import { get, queryString, refreshStatus, text } from "./server.js";
import { address, go } from "./visit.js";

/** @typedef {import("./types.js").Parked} Parked */
/** @typedef {{items: Parked[], more: boolean, total: number, lanes: [string, number][]}} Listing */

/**
 * Asks first, unless one message is replayed.
 * @param {"replay" | "drop"} verb
 * @param {{id: number | "all", lane?: string | null, count?: number}} which
 */
async function resolve(verb, { id, lane, count = 1 }) {
  const what = `${id === "all" ? counted(count, "message") : `message ${id}`}${lane ? ` of ${lane}` : ""}`;
  const about = {
    drop: "What is dropped never reaches its destination. Those held behind it go on.",
    replay: "They are tried again under the script that runs. The server takes no other messages meanwhile.",
  }[verb];
  const label = verb === "drop" ? "Drop" : "Replay";
  if ((verb === "drop" || id === "all") && !(await agrees(`${label} ${what}?`, h("p", {}, about), label))) return;
  await text(`parked/${id}/${verb}${queryString({ lane })}`, { method: "POST" });
  /** @type {Listing} */
  const { items, total } = await get("parked", { lane, after: id === "all" ? 0 : id - 1 });
  const left = id === "all" ? total : Number(items[0]?.id === id && !items[0].marked);
  toast(
    verb === "drop"
      ? "Dropped."
      : left > 0
        ? `Replayed, and ${id === "all" ? figure(left) : "it is"} parked again.`
        : "Replayed.",
  );
  await refreshStatus();
}

/**
 * @param {Parked[]} all
 * @param {() => Promise<unknown>} reload
 * @param {boolean} showsMessage
 */
export function parkedTable(all, reload, showsMessage) {
  const rows = all.map(({ id, lane, key, reason, held, deferred, marked, at, message, delivery }) => {
    const state = marked
      ? badge("info", "under way")
      : deferred
        ? badge("warn", "deferred")
        : held && badge("", "held");
    const [own, verbs] = [
      delivery ?? message,
      /** @type {const} */ ([
        ["replay", "Replay", ""],
        ["drop", "Drop", "danger"],
      ]),
    ];
    const buttons = verbs.map(([verb, label, kind]) => {
      const attributes = { class: `small ${kind}`, "aria-label": `${label} ${id}`, "data-key": `${verb} ${id}` };
      return workButton(label, () => resolve(verb, { id }).then(reload), attributes);
    });
    const shown = own && [h("div", { class: "line" }, messageLink(own), actionBadge(own.action)), body(own.body, true)];
    return [
      String(id),
      [
        h("a", { class: "mono", href: address(["dependencies"], { search: lane }) }, lane),
        h("p", { class: "muted" }, moment(at)),
      ],
      [h("p", { class: "reason" }, state, " ", prose(reason)), key !== null && muted("key ", h("code", {}, key))],
      ...(showsMessage ? [shown] : []),
      h("div", { class: "buttons" }, buttons),
    ];
  });
  return table(["#Id", "In", "Why", ...(showsMessage ? ["Message"] : []), ""], rows);
}

/** @param {import("./visit.js").Visit} visit */
export async function parkedPage(visit) {
  const [lane, after, loading] = [visit.query.get("lane"), visit.query.get("after"), superseding()];
  const [list, choice] = [h("div"), h("span")];
  let count = 0;
  const showList = showing(list, (/** @type {Omit<Listing, "lanes">} */ { items, more, total }) => {
    const pages = [
      muted(counted(total, "message")),
      after && action("First", visit.with({ after: null }), "small"),
      more && action("Next", visit.with({ after: items.at(-1)?.id }), "small"),
    ];
    return panel(
      "The oldest first",
      pages,
      items.length > 0 ? parkedTable(items, load, true) : empty("Nothing is parked here."),
    );
  });
  /** @param {Listing["lanes"]} lanes */
  const showLanes = (lanes) => {
    /** @type {Listing["lanes"]} */
    const all = lane && !lanes.some(([name]) => name === lane) ? [[lane, count], ...lanes] : lanes;
    const options = all.map(([name, own]) => /** @type {[string, string]} */ ([name, `${name} (${figure(own)})`]));
    const { element, value } = select(
      "Where",
      [["", "Anywhere"], ...options],
      all.findIndex(([name]) => name === lane) + 1,
    );
    element.dataset.key = "lane";
    element.onchange = () => go(address(["parked"], { lane: value() }));
    if (!choice.contains(document.activeElement)) fill(choice, element);
  };
  const load = async () => {
    /** @type {Listing} */
    const { lanes, ...listing } = await get("parked", { lane, after }, loading());
    count = listing.total;
    buttons.forEach((button) => (button.disabled = count === 0));
    showLanes(lanes);
    showList(listing);
  };
  const buttons = [
    workButton("Drop all", () => resolve("drop", { id: "all", lane, count }).then(load), { class: "danger" }),
    workButton("Replay all", () => resolve("replay", { id: "all", lane, count }).then(load)),
  ];
  await visit.watch(load);
  return [
    heading(
      "Parked",
      "Each holds back the later messages with its key. Mend the route or the data, and replay it.",
      choice,
      buttons,
    ),
    list,
  ];
}
