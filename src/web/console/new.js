// The page on which a definition is added: picks on the left, and the code that they make on the right.

import { superseding } from "../shared/api.js";
import { button, fill, h, segments } from "../shared/dom.js";
import { instanceForm, routeForm, schemaForm, systemForm, transformationForm } from "./builders.js";
import { choices, group, input, mapped } from "./controls.js";
import { heading, named, notice, padded, panel, settling } from "./parts.js";
import { get, post, reason, refreshStatus, status } from "./server.js";
import { Workbench } from "./workbench.js";

/** @typedef {import("./terms.js").Script} Script */
/** @typedef {import("./terms.js").Term} Term */
/** @typedef {import("./visit.js").Visit} Visit */

const TEMPLATE = `## Say here what it does.
route myTemplate(origin, destination, test) {
  wait origin as change;
  filter change with test;
  propagate change to destination;
}`;

const ABOUT = {
  dependency:
    "Pick where changes come from, what happens to them and where they go. Nothing runs until you activate it.",
  system: "A system sends and receives messages, each by one of its schemas.",
  schema: "A schema says what the messages of one kind look like.",
  transformation: "A function with a name, which any dependency can use as a transform or a filter.",
  template: "A route with parameters, of which dependencies can be made.",
};

/**
 * @param {AbortSignal} signal
 * @returns {Promise<Script>}
 */
async function definitions(signal) {
  const kinds = ["schema", "transformation", "template", "value"];
  const [schemas, transformations, templates, values] = await Promise.all(kinds.map((kind) => choices(kind, signal)));
  return { schemas, transformations, templates, values };
}

/**
 * A route, or a template with its arguments.
 * @param {Visit} visit
 * @param {Script} script
 * @param {() => string} name
 * @returns {Term}
 */
function dependencyForm({ query }, script, name) {
  const forms = {
    steps: routeForm(script, name, query.get("source") ?? ""),
    template: instanceForm(script, name, query.get("template") ?? ""),
  };
  const element = h("div", { class: "parts" });
  let chosen = forms.steps;
  /** @param {"steps" | "template"} way */
  const choose = (way) => {
    chosen = forms[way];
    const ways = segments(
      "How to build it",
      [
        { value: "steps", label: "Step by step" },
        { value: "template", label: "From a template" },
      ],
      way,
      choose,
    );
    fill(element, h("div", {}, ways), chosen.element).dispatchEvent(new Event("input", { bubbles: true }));
  };
  choose(query.has("template") ? "template" : "steps");
  return { element, value: () => chosen.value() };
}

/**
 * Keeps the code in step with the picks, until the code is edited by hand.
 * @param {Workbench} bench
 * @param {Term} form
 * @param {import("../shared/dom.js").Child} ahead
 */
function picking(bench, form, ahead) {
  const [fields, composing] = [h("fieldset", { class: "picks parts" }, ahead, form.element), superseding()];
  const compose = settling(async () => {
    if (fields.disabled) return;
    /** @type {{text: string | null, lacks: string | null} | string} */
    const answer = await post("compose", form.value(), composing()).catch(reason);
    if (!answer || fields.disabled) return;
    if (typeof answer === "string") bench.withhold(answer);
    else if (answer.text === null) bench.withhold(answer.lacks ?? "");
    else bench.setText(answer.text);
  }, 80);
  const changed = () => {
    // Reading the picks also brings the controls that follow others up to date.
    form.value();
    compose();
  };
  /** @param {boolean} isTyped */
  const setTyped = (isTyped) => {
    [fields.disabled, typed.hidden] = [isTyped, !isTyped];
    if (!isTyped) changed();
  };
  const typed = notice(
    "info",
    "You are editing the code by hand. ",
    button("Go back to the picks", () => setTyped(false), { class: "small" }),
  );
  [fields.oninput, bench.onType] = [changed, () => setTyped(true)];
  setTyped(false);
  return panel("Picks", null, padded(typed, fields));
}

/** @param {Visit} visit */
export async function newPage(visit) {
  const kind = /** @type {keyof typeof ABOUT} */ (visit.parts[1]);
  if (!Object.hasOwn(ABOUT, kind))
    return [heading("Nothing to show", ""), notice("bad", "No such thing can be added.")];
  const system = kind === "schema" ? (visit.query.get("system") ?? "") : undefined;
  const home = async () => {
    if (system !== undefined) return get("definition", { kind: "system", name: system }, visit.signal);
    await refreshStatus();
    return { revision: status.revision, file: status.script };
  };
  const reload = async () => ({ ...(await home()), text: "", line: 1 });
  const [original, script] = await Promise.all([reload(), definitions(visit.signal)]);
  const bench = new Workbench(visit, { kind, system }, original, reload);
  const head = heading(
    `New ${kind}`,
    [ABOUT[kind], system && [" It is added to ", named("system", system), "."]],
    bench.actions,
  );
  if (bench.isReadOnly) return [head, notice("info", "This server takes no edits.")];
  const graph = panel("Route", null, bench.graph.element);
  if (kind === "template") {
    bench.setText(TEMPLATE);
    visit.isDirty = () => false;
    bench.onType = () => (visit.isDirty = () => true);
    return [head, graph, bench.code];
  }
  const name = input("Name");
  // So that the code and the graph need not wait for one.
  const nameOrUsual = () => name.value() || `new${kind[0].toUpperCase()}${kind.slice(1)}`;
  name.element.setAttribute("placeholder", nameOrUsual());
  const form = {
    dependency: () => dependencyForm(visit, script, nameOrUsual),
    system: () => systemForm(nameOrUsual),
    schema: () =>
      mapped(
        schemaForm(() => /^(sqlite|postgres)/.test(original.place ?? "")),
        (schema) => ({ schema }),
      ),
    transformation: () => transformationForm(script, nameOrUsual),
  }[kind]();
  const picks = picking(bench, form, kind !== "schema" && group("Name", name.element));
  return [
    head,
    kind === "dependency" && graph,
    h("div", { class: "columns" }, picks, h("div", { class: "stack beside" }, bench.code, bench.trial.element)),
  ];
}
