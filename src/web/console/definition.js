// The page of one definition, or of a whole file.

import { codeBlock } from "../shared/code.js";
import { counted, h, toast } from "../shared/dom.js";
import { mapPanel } from "./graph.js";
import {
  action,
  agrees,
  badge,
  empty,
  heading,
  inform,
  muted,
  named,
  notice,
  padded,
  panel,
  prose,
  spaced,
  table,
  workButton,
} from "./parts.js";
import { get, post, status } from "./server.js";
import { address } from "./visit.js";
import { Workbench } from "./workbench.js";

/** @typedef {import("./types.js").Definition} Definition */
/** @typedef {import("./types.js").Key} Key */

/** @param {string} system */
function tokenPanel(system) {
  const make = async () => {
    const { token } = await post("token", { system });
    const use = `Authorization: Bearer TOKEN`;
    const about = h(
      "p",
      {},
      "It is shown only now. The system sends it as ",
      h("code", {}, use),
      ", and its other tokens stay valid.",
    );
    await inform(`A new token for ${system}`, [codeBlock([["", token]]), about]);
  };
  const revoke = async () => {
    if (!(await agrees(`Revoke all tokens of ${system}?`, h("p", {}, "Its next request is refused."), "Revoke")))
      return;
    toast(`${counted((await post("revoke", { system })).revoked, "token")} revoked.`);
  };
  const path = `/systems/${encodeURIComponent(system)}/messages`;
  const about = h(
    "p",
    { class: "muted" },
    "With a token, it posts its changes to ",
    h("code", {}, path),
    " and fetches its own there.",
  );
  return panel(
    "Access",
    [workButton("Revoke all", revoke, { class: "quiet small" }), workButton("New token", make, { class: "small" })],
    padded(about),
  );
}

/** @param {Definition} system */
function schemaPanel({ name, schemas = [] }) {
  const add = status.edits !== "none" && action("New schema", address(["new", "schema"], { system: name }), "small");
  return panel(
    "Schemas",
    add,
    schemas.length > 0 ? padded(spaced(schemas.map((schema) => named("schema", schema)))) : empty("It has none yet."),
  );
}

/** @param {import("./types.js").Field[]} fields */
function fieldPanel(fields) {
  const rows = fields.map(({ name, type, key }) => [
    h("code", {}, name),
    h("code", { class: "muted" }, type),
    key && badge("info", "key"),
  ]);
  return panel(
    "Fields",
    null,
    rows.length > 0 ? table(["Name", "Type", ""], rows) : empty("Its messages are XML documents."),
  );
}

/** @param {Definition} definition */
function relationPanel({ from = [], to = [], uses = [], users = [], userCount = 0 }) {
  const links = (/** @type {Key[]} */ keys) => keys.map(({ kind, name }) => named(kind, name));
  const more = userCount > users.length ? [muted(`and ${userCount - users.length} more`)] : [];
  const lines = Object.entries({
    Reads: from.map((name) => named("schema", name)),
    Writes: to.map((name) => named("schema", name)),
    Uses: links(uses),
    "Used by": [...links(users), ...more],
  }).filter(([, items]) => items.length > 0);
  const list = h(
    "dl",
    {},
    lines.map(([title, items]) => [h("dt", {}, title), h("dd", {}, spaced(items))]),
  );
  return lines.length > 0 && panel("Related", null, padded(list));
}

/** @param {Definition} definition */
function about({ kind, name, file, line, builtIn, revision, place, waiting, parked }) {
  if (kind === "file")
    return revision
      ? "The file as it is on disk. Stars stand for a password, which an edit keeps."
      : "As it was loaded. Edit it in a text editor.";
  return spaced([
    badge(
      kind === "dependency" || kind === "view" ? "good" : "",
      kind === "dependency" ? "active dependency" : kind === "view" ? "live view" : kind,
    ),
    place && h("code", {}, place),
    builtIn ? "in the standard library" : named("file", file, `${file}:${line}`),
    !!waiting && badge("info", `${counted(waiting, "instance")} waiting`),
    !!parked &&
      h("a", { href: address(["parked"], { lane: name }) }, badge("bad", `${counted(parked, "message")} parked`)),
  ]);
}

/** @param {Definition} definition */
function shortcuts({ kind, name }) {
  const canAdd = status.edits !== "none";
  return [
    canAdd &&
      kind === "template" &&
      action("Make a dependency of it", address(["new", "dependency"], { template: name })),
    canAdd && kind === "schema" && action("New dependency from it", address(["new", "dependency"], { source: name })),
    kind === "system" && action("Its messages", address(["messages"], { from: name })),
  ];
}

/** @param {import("./visit.js").Visit} visit */
export async function definitionPage(visit) {
  /** @returns {Promise<Definition>} */
  const reload = () => get("definition", { kind: visit.parts[0], name: visit.parts[1] }, visit.signal);
  const definition = await reload();
  const { kind, name, diagram, samples = [], translation, fields } = definition;
  const bench = new Workbench(visit, { kind, name }, definition, reload);
  const head = heading(name, about(definition), shortcuts(definition), bench.actions);
  if (kind === "file") {
    if (status.refusal && definition.revision) bench.check();
    return [head, bench.code];
  }
  bench.graph.show(diagram);
  if (definition.revision) bench.trial.offer(samples);
  const map = kind === "system" && mapPanel("Flows", null, "No dependency or view reads or writes it yet.");
  if (map) await visit.follow(() => map.load({ system: name }, visit.signal));
  const isBlocked =
    status.refusal &&
    !bench.isReadOnly &&
    notice("warn", prose("While a file on disk is faulty, edit that file as a whole."));
  const left = [bench.code, translation && panel("The XRL file as a route", null, padded(codeBlock(translation)))];
  const right = [
    bench.trial.element,
    kind === "system" && [schemaPanel(definition), tokenPanel(name)],
    fields && fieldPanel(fields),
  ];
  const related = kind !== "system" && relationPanel(definition);
  const columns = [diagram ? [...left, related] : left, diagram ? right : [...right, related]].map((parts) =>
    h("div", { class: "stack" }, parts),
  );
  return [
    head,
    isBlocked,
    map ? map.element : diagram && panel(kind === "view" ? "Flow" : "Route", null, bench.graph.element),
    h("div", { class: "columns" }, columns),
  ];
}
