// The forms in which a new definition is picked together.

import { h } from "../shared/dom.js";
import { either, fixed, following, group, input, mapped, picker, row, select, several, tick } from "./controls.js";
import { muted, notice, prose } from "./parts.js";
import { status } from "./server.js";
import { TYPES, addressOf, functionForms, mapping, plainly, valueForms } from "./terms.js";

/** @typedef {import("./types.js").Field} Field */
/** @typedef {import("./types.js").Summary} Summary */
/** @typedef {import("./terms.js").Script} Script */
/** @typedef {import("./terms.js").Term} Term */
/** @typedef {import("./terms.js").Form} Form */
/** @typedef {{filter?: unknown, transform?: unknown}} Step */

/** @param {import("../shared/dom.js").Child[]} parts */
function stack(...parts) {
  return h("div", { class: "parts" }, ...parts);
}

/**
 * The fields that a message has after some steps. Those that a transform makes are not known.
 * @param {Field[]} fields
 * @param {Step[]} steps
 */
function fieldsAfter(fields, steps) {
  return steps.some((step) => "transform" in step) ? [] : fields;
}

/**
 * @param {() => Field[]} fields
 * @param {() => boolean} isXml
 * @param {Script} script
 */
function stepList(fields, isXml, script) {
  /**
   * @param {"filter" | "transform"} verb
   * @returns {[string, (ahead: () => Step[]) => import("./controls.js").Control<Step>]}
   */
  const kind = (verb) => [
    verb === "filter" ? "Filter" : "Transform",
    (ahead) => {
      const forms = functionForms(verb, () => fieldsAfter(fields(), ahead()), script);
      const usual = forms.findIndex(([text]) => isXml() && text === (verb === "filter" ? "an XPath" : "a stylesheet"));
      const how = either(`How to ${verb}`, forms, usual);
      how.element.prepend(muted(verb === "filter" ? "Filter by" : "Transform by"));
      return mapped(how, (term) => ({ [verb]: term }));
    },
  ];
  return several([kind("filter"), kind("transform")]);
}

/**
 * @param {Field[]} fields Those of the destination.
 * @returns {Term}
 */
function policy(fields) {
  if (!fields.some(({ key }) => key)) return fixed(null);
  const ordered = fields.filter(({ key, type }) => !key && /^(int|date|timestamp)/.test(type));
  /** @type {[unknown, string][]} */
  const newest = ordered.map(({ name }) => [{ newest: name }, `keep the newest by ${name}`]);
  const choice = select("On a conflict", [
    [null, "keep the last change"],
    ["source", "keep the source's"],
    ["target", "keep the destination's"],
    ...newest,
    ["park", "park it"],
  ]);
  return { element: row(muted("On a conflict"), choice.element), value: choice.value };
}

/**
 * @param {() => Field[]} fields Those of the message that comes to it.
 * @param {() => boolean} isXml
 * @param {Script} script
 * @returns {Term}
 */
function destination(fields, isXml, script) {
  const [to, steps] = [picker("Destination", script.schemas), stepList(fields, isXml, script)];
  /** @type {Step[]} */
  let taken = [];
  const wanted = () => to.value()?.fields ?? [];
  const shape = following(
    () => [fieldsAfter(fields(), taken), wanted()],
    ([from, into]) => {
      if (into.length === 0) return fixed(null);
      const fits =
        from.length === into.length &&
        into.every(({ name, type }) => from.some((own) => own.name === name && own.type === type));
      /** @type {Form[]} */
      const forms = [
        ["Send it as it is", () => fixed(null)],
        ["Map its fields", () => mapping(from, into, script)],
      ];
      return either("Fields", forms, Number(from.length > 0 && !fits));
    },
  );
  const onConflict = following(wanted, policy);
  const value = () => {
    taken = steps.value();
    const transform = shape.value();
    return {
      to: addressOf(to.value()),
      steps: [...taken, ...(transform ? [{ transform }] : [])],
      policy: onConflict.value(),
    };
  };
  return { element: stack(to.element, steps.element, shape.element, onConflict.element), value };
}

/**
 * @param {Script} script
 * @param {() => string} name
 * @param {string} first The source to start with.
 * @returns {Term}
 */
export function routeForm(script, name, first) {
  const source = picker("Source", script.schemas, first);
  const [fields, isXml] = [() => source.value()?.fields ?? [], () => source.value()?.fields?.length === 0];
  const steps = stepList(fields, isXml, script);
  /** @type {Step[]} */
  let taken = [];
  const destinations = several(
    [["Destination", () => destination(() => fieldsAfter(fields(), taken), isXml, script)]],
    1,
  );
  const element = stack(
    group("Source", source.element),
    group("Steps", steps.element),
    group("Destinations", destinations.element),
  );
  const value = () => {
    taken = steps.value();
    return {
      route: { name: name(), source: addressOf(source.value()), steps: taken, destinations: destinations.value() },
    };
  };
  return { element, value };
}

/**
 * @param {Summary} template
 * @param {Script} script
 * @returns {Term}
 */
function argumentList({ parameters = [], about = "" }, script) {
  /** @type {Record<string, (() => Summary | undefined)[]>} */
  const ends = { source: [], destination: [] };
  /** @type {(end: string, place?: number) => () => Field[]} */
  const fieldsOf =
    (end, place = 0) =>
    () =>
      (ends[end][place] ?? ends[end][0])?.()?.fields ?? [];
  let keys = 0;
  const controls = parameters.map(({ name, role }) => {
    if (role === "source" || role === "destination") {
      const [first, more] = [
        picker(name, script.schemas),
        several([["Another", () => picker(`${name}: another`, script.schemas)]]),
      ];
      ends[role].push(first.value);
      const element = stack(first.element, role === "destination" && more.element);
      return { element, value: () => ({ schemas: [first.value(), ...more.value()].map(addressOf) }) };
    }
    if (role === null) return either(name, valueForms(name, script));
    const from = fieldsOf("source", role === "key" ? keys++ : 0);
    /** @type {Form} */
    const byField = [
      "a mapping of fields",
      () =>
        following(
          () => [from(), fieldsOf("destination")()],
          ([own, to]) => mapping(own, to, script),
        ),
    ];
    return either(name, [...(role === "transform" ? [byField] : []), ...functionForms(role, from, script)]);
  });
  const element = stack(
    about && h("p", { class: "muted" }, prose(about)),
    controls.map((it, index) => group(parameters[index].name, it.element)),
  );
  return { element, value: () => controls.map((control) => control.value()) };
}

/**
 * @param {Script} script
 * @param {() => string} name
 * @param {string} first The template to start with.
 * @returns {Term}
 */
export function instanceForm(script, name, first) {
  const template = picker("Template", script.templates, first);
  const given = following(template.value, (chosen) => (chosen ? argumentList(chosen, script) : fixed([])));
  const value = () => ({
    instance: { name: name(), template: template.value()?.name ?? "", arguments: given.value() },
  });
  return { element: stack(group("Template", template.element), given.element), value };
}

/**
 * @param {Script} script
 * @param {() => string} name
 * @returns {Term}
 */
export function transformationForm(script, name) {
  const from = picker("From", script.schemas);
  const fields = () => from.value()?.fields ?? [];
  const byField = () => {
    const to = picker("To", script.schemas);
    const lines = following(
      () => [fields(), to.value()?.fields ?? []],
      ([own, wanted]) => mapping(own, wanted, script),
    );
    return { element: stack(row(muted("into"), to.element), lines.element), value: lines.value };
  };
  const [[, test], , ...others] = functionForms("filter", fields, script);
  const how = either("Kind of function", [["a mapping of fields", byField], ["a test of a field", test], ...others]);
  const element = stack(group("For the messages of", from.element), group("It is", how.element));
  return { element, value: () => ({ transformation: { name: name(), function: how.value() } }) };
}

/** @returns {Term} */
function record() {
  /** @param {() => unknown[]} ahead */
  const column = (ahead) => {
    const isFirst = ahead().length === 0;
    const [name, isKey] = [input("Name of the field", "field", isFirst ? "id" : ""), tick("key", isFirst)];
    const type = select("Type of the field", plainly([...TYPES, "[string]", "[int]"]), Number(isFirst));
    return {
      element: row(name.element, type.element, isKey.element),
      value: () => ({ name: name.value(), type: type.value(), key: isKey.value() }),
    };
  };
  return mapped(several([["Field", column]], 1), (columns) => ({ record: columns }));
}

/**
 * @param {() => boolean} hasTables Whether its system is at a database.
 * @returns {Term}
 */
export function schemaForm(hasTables) {
  const name = input("Name of the schema", "schema");
  /** @type {Form[]} */
  const forms = [
    ["a record", record],
    ["any XML", () => fixed("xml")],
    ["XML by an XSD", () => mapped(input("XSD", "file.xsd"), (xsd) => ({ xsd }))],
  ];
  const form = following(hasTables, (isTable) => {
    return isTable ? mapped(input("Table", "table"), (table) => ({ table })) : either("Form of the schema", forms);
  });
  const element = h("div", { class: "line schema" }, name.element, muted("is"), form.element);
  return { element, value: () => ({ name: name.value(), form: form.value() }) };
}

/**
 * @param {() => string} name
 * @returns {Term}
 */
export function systemForm(name) {
  /**
   * @param {string} example
   * @returns {() => Term}
   */
  const at = (example) => () => mapped(input("Place", example), (text) => ({ literal: { type: "string", text } }));
  /** @type {Form[]} */
  const forms = [
    ["It sends and fetches over HTTP", () => fixed(null)],
    ["It is a database", at("sqlite:shop.db or postgres://…")],
    ["It is a database in a variable", () => mapped(input("Variable", "SHOP_URL"), (env) => ({ env }))],
    ["It is a folder or NATS", at("dir:inbox or nats://…")],
  ];
  const kind = select(
    "Where it is",
    forms.map(([text], index) => [index, text]),
  );
  const place = following(kind.value, (index) => forms[index][1]());
  const schemas = several([["Schema", () => schemaForm(() => forms[kind.value()][0].includes("database"))]], 1);
  const limit = notice(
    "info",
    prose("This server takes only places that the script has already. `--edits any` allows others."),
  );
  const element = stack(group("Where", row(kind.element, place.element), limit), group("Schemas", schemas.element));
  const value = () => {
    limit.hidden = kind.value() === 0 || status.edits === "any";
    return { system: { name: name(), place: place.value(), schemas: schemas.value() } };
  };
  return { element, value };
}
