// Tries an edit on sample messages, which reach no real system.

import { superseding } from "../shared/api.js";
import { button, counted, fill, h } from "../shared/dom.js";
import { select } from "./controls.js";
import { actionBadge, badge, body, muted, notice, padded, panel, plainBody, prose, workButton } from "./parts.js";
import { get, post, reason } from "./server.js";

/** @typedef {import("./types.js").Sample} Sample */
/** @typedef {import("./types.js").Trial} Trial */
/** @typedef {ReturnType<typeof sampleForm>} SampleForm */

/**
 * The body of the latest message that has come in for a schema, if the last few of its system have one.
 * @param {Sample} sample
 */
async function latest({ system, schema }) {
  /** @type {{items: import("./types.js").Message[]}} */
  const { items } = await get("messages", { from: system });
  const found = items.find((message) => `${system}.${message.schema}` === schema && message.action !== "delete");
  return found && plainBody((await get("message", { number: found.number })).message.body);
}

/**
 * @param {Sample[]} samples
 * @param {number} first Which of them it starts with.
 * @param {() => unknown} remove
 */
function sampleForm(samples, first, remove) {
  const schema = select(
    "Schema of the sample",
    samples.map((sample) => [sample, sample.schema]),
    first,
  );
  const action = select(
    "Action of the sample",
    ["insert", "update", "delete"].map((name) => [name, name]),
  );
  const [after, before] = ["Body", "Body before"].map((label) =>
    h("textarea", { class: "mono", "aria-label": label, spellcheck: "false" }),
  );
  const [earlier, note] = [
    h("label", { class: "field", hidden: true }, muted("Before the update, if that is known"), before),
    muted(),
  ];
  schema.element.onchange = () => (after.value = before.value = schema.value().body);
  action.element.onchange = () => (earlier.hidden = action.value() !== "update");
  after.value = before.value = schema.value().body;
  const takeLatest = async () => {
    const real = await latest(schema.value());
    fill(note, !real && "None has come in lately.");
    after.value = real ?? after.value;
  };
  const tools = [
    workButton("Use the latest real one", takeLatest, { class: "quiet small push" }),
    button("×", remove, { class: "quiet small", "aria-label": "Remove this message" }),
  ];
  const element = h(
    "div",
    { class: "sample" },
    h("div", { class: "line" }, action.element, schema.element, note, tools),
    after,
    earlier,
  );
  const value = () => {
    const known = !earlier.hidden && before.value.trim() ? before.value : null;
    return { schema: schema.value().schema, action: action.value(), body: after.value, before: known };
  };
  return { element, value };
}

export class TrialPanel {
  /** @type {Sample[]} */
  #samples = [];
  /** @type {SampleForm[]} */
  #forms = [];
  #list = h("div", { class: "stack" });
  #outcome = h("div", { class: "stack outcome", "aria-live": "polite" });
  #advances = h("input", { type: "checkbox" });
  #trying = superseding();
  #edit;
  #graph;
  #isOneRoute;

  /**
   * @param {() => import("./types.js").Edit} edit
   * @param {import("./graph.js").Graph} graph
   * @param {boolean} isOneRoute Whether the graph is of the route that runs.
   */
  constructor(edit, graph, isOneRoute) {
    this.#edit = edit;
    this.#graph = graph;
    this.#isOneRoute = isOneRoute;
    const tools = h(
      "div",
      { class: "line" },
      workButton("Try it", () => this.run(), { title: "Ctrl+Enter in the code" }),
      button("Add a message", () => this.#add(this.#forms.length % this.#samples.length), { class: "quiet" }),
      h("label", { class: "line push muted" }, this.#advances, "Then let time pass"),
    );
    this.element = panel("Trial", muted("Nothing reaches a real system"), padded(this.#list, tools, this.#outcome));
    this.element.hidden = true;
  }

  /**
   * Starts afresh if the schemas that can be sent are not as they were.
   * @param {Sample[]} samples
   */
  offer(samples) {
    // A body's digits may be those of the time.
    const shape = (/** @type {Sample[]} */ all) =>
      JSON.stringify(all.map(({ schema, body }) => [schema, body.replace(/\d/g, "")]));
    if (shape(samples) === shape(this.#samples)) return;
    [this.#samples, this.#forms, this.element.hidden] = [samples, [], samples.length === 0];
    fill(this.#outcome);
    if (samples.length > 0) this.#add(0);
  }

  /** Dims the last outcome, which is of other code. */
  outdate() {
    this.#trying();
    this.#outcome.classList.add("stale");
    this.#graph.mark(new Map());
  }

  /** @param {number} sample */
  #add(sample) {
    const show = () =>
      fill(
        this.#list,
        this.#forms.map(({ element }) => element),
      );
    /** @type {SampleForm} */
    const form = sampleForm(this.#samples, sample, () => {
      this.#forms = this.#forms.filter((other) => other !== form);
      show();
    });
    this.#forms.push(form);
    show();
  }

  async run() {
    if (this.element.hidden) return;
    const asked = {
      edit: this.#edit(),
      messages: this.#forms.map((form) => form.value()),
      advance: this.#advances.checked,
    };
    this.outdate();
    /** @type {Trial | string} */
    const trial = await post("try", asked, this.#trying()).catch(reason);
    if (!trial) return;
    fill(this.#outcome, typeof trial === "string" ? notice("bad", prose(trial)) : this.#told(trial)).classList.remove(
      "stale",
    );
    this.#outcome.scrollIntoView({ block: "nearest" });
  }

  /**
   * Also lights the steps up in the graph.
   * @param {import("./types.js").Computed[]} computed
   */
  #steps(computed) {
    const [diagram, outcomes] = [this.#isOneRoute ? this.#graph.diagram : undefined, new Map()];
    const steps = computed.map(({ dependency, tool, value, error }) => {
      const card = diagram?.tools?.[tool];
      outcomes.set(card, error ? "failed" : value === "false" || value === "null" ? "stopped" : "passed");
      const title = card === undefined ? `${dependency}, step ${tool + 1}` : diagram?.cards[card].title;
      return h(
        "li",
        {},
        h("code", { class: "muted" }, title),
        value === null ? badge("bad", "fails") : body(value, true),
      );
    });
    this.#graph.mark(outcomes);
    return steps.length > 0 && h("ol", { class: "steps" }, steps);
  }

  /** @param {Trial} trial */
  #told({ computed, delivered, total, programs, failures, notes, waiting, timers }) {
    const messages = delivered.map(({ system, schema, action, body: after, before }) => {
      const head = h("div", { class: "line" }, actionBadge(action), "to", h("code", {}, `${system}.${schema}`));
      return h("div", { class: "delivery" }, head, body(after), before !== null && [muted("Before"), body(before)]);
    });
    const isQuiet = total + programs.length + failures.length + waiting === 0;
    return [
      this.#steps(computed),
      messages,
      total > delivered.length &&
        notice("", `${counted(total - delivered.length, "more message")} would be delivered.`),
      programs.map((words) => notice("info", "It would run ", h("code", {}, JSON.stringify(words)))),
      failures.map((failure) => notice("bad", prose(failure))),
      notes.map((note) => notice("", note)),
      waiting > 0 &&
        notice(
          "info",
          `${counted(waiting, "instance")} would go on waiting.`,
          timers && " Let time pass to see its timeout.",
        ),
      isQuiet && notice("warn", "Nothing would be delivered."),
    ];
  }
}
