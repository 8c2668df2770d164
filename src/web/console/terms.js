// Controls for the parts of a route. Their values are picks, which the server turns into code: see `compose.rs`.

import { h } from "../shared/dom.js";
import { either, fixed, following, input, mapped, picker, row, select } from "./controls.js";
import { muted } from "./parts.js";

/** @typedef {import("./types.js").Field} Field */
/** @typedef {import("./controls.js").Choices} Choices */
/** @typedef {import("./controls.js").Control<unknown>} Term */
/** @typedef {[text: string, make: () => Term]} Form */
/** @typedef {{schemas: Choices, transformations: Choices, templates: Choices, values: Choices}} Script */

export const TYPES = ["string", "int", "decimal(2)", "decimal", "float", "bool", "date", "timestamp"];
const CONVERSIONS = ["upper", "lower", "trim", "tidy", "toString", "toInt", "toDecimal", "toFloat"];
/** @type {Record<string, string | undefined>} */
const EXAMPLES = { date: "2027-01-31", timestamp: "2027-01-31 18:00" };

/**
 * Options that are their own texts.
 * @param {string[]} words
 * @returns {[string, string][]}
 */
export function plainly(words) {
  return words.map((word) => [word, word]);
}

/** @param {import("./types.js").Summary | undefined} schema */
export function addressOf(schema) {
  return schema?.address ?? { system: "", schema: "" };
}

/**
 * A value of a type, which is asked for too if it is none that can be typed.
 * @param {string} label
 * @param {string} type
 * @returns {Term}
 */
function literal(label, type) {
  if (/^(?![a-z])/.test(type))
    return either(
      `${label}: type`,
      TYPES.map((own) => [own, () => literal(label, own)]),
    );
  const text = type === "bool" ? select(label, plainly(["true", "false"])) : input(label, EXAMPLES[type] ?? type);
  return mapped(text, (typed) => ({ type, text: typed }));
}

/**
 * One of some fields, or any name if they are not known.
 * @param {Field[]} fields
 */
function field(fields, label = "Field") {
  return fields.length > 0 ? select(label, plainly(fields.map(({ name }) => name))) : input(label, "field");
}

/**
 * @param {Field[]} fields
 * @returns {Term}
 */
function comparison(fields) {
  const name = field(fields);
  const rest = following(
    () => fields.find((own) => own.name === name.value())?.type ?? "",
    (type) => {
      /** @type {[string, string][]} */
      const ofText = [
        ["contains", "contains"],
        ["startsWith", "starts with"],
        ["endsWith", "ends with"],
      ];
      const compared = plainly(type === "bool" ? ["=", "!="] : ["=", "!=", "<", "<=", ">", ">="]);
      const test = select("Test", [
        ...compared,
        ...(type === "string" ? ofText : []),
        ["isNull", "is null"],
        ["isNotNull", "is not null"],
      ]);
      const value = following(
        () => test.value().endsWith("Null"),
        (isBare) => (isBare ? fixed({ type, text: "" }) : literal("Value", type)),
      );
      return { element: row(test.element, value.element), value: () => ({ test: test.value(), value: value.value() }) };
    },
  );
  return {
    element: row(name.element, rest.element),
    value: () => ({ test: { field: name.value(), ...rest.value() } }),
  };
}

/**
 * The field that is most likely meant to fill another, by its place, or -1.
 * @param {Field} wanted
 * @param {Field[]} fields
 */
function likely(wanted, fields) {
  const bare = (/** @type {Field} */ { name }) => name.toLowerCase().replace(/[_\s-]/g, "");
  /** @type {((own: Field) => boolean)[]} */
  const likenesses = [
    (own) => bare(own) === bare(wanted),
    (own) => own.type === wanted.type && own.key && wanted.key,
    (own) =>
      own.type === wanted.type &&
      [bare(own), bare(wanted)].every(({ length }) => length > 2) &&
      bare(own).includes(bare(wanted)),
  ];
  return likenesses.map((isLike) => fields.findIndex(isLike)).find((place) => place >= 0) ?? -1;
}

/**
 * @param {Field} wanted
 * @param {Field[]} fields
 * @param {Script} script
 * @returns {Term}
 */
function filling(wanted, fields, script) {
  const functions = plainly([...CONVERSIONS, ...script.transformations.items.map(({ name }) => name)]);
  /** @param {import("./controls.js").Control<string>} name */
  const copied = (name) => {
    const through = select(`Function for ${wanted.name}`, [["", "as it is"], ...functions]);
    return {
      element: row(name.element, through.element),
      value: () => ({ field: { name: name.value(), through: through.value() || null } }),
    };
  };
  /** @type {Form[]} */
  const known = fields.map(({ name }) => [name, () => copied(fixed(name))]);
  /** @type {Form[]} */
  const forms = [
    ...(known.length > 0
      ? known
      : [/** @type {Form} */ (["the field", () => copied(input(`Field for ${wanted.name}`, "field", wanted.name))])]),
    ["a fixed value", () => mapped(literal(`Value of ${wanted.name}`, wanted.type), (value) => ({ literal: value }))],
    ["null", () => fixed("null")],
  ];
  const guess = fields.length > 0 ? likely(wanted, fields) : 0;
  return either(`Fill ${wanted.name}`, forms, guess < 0 ? forms.length - 1 : guess);
}

/**
 * Fills each field of one schema from those of another.
 * @param {Field[]} from
 * @param {Field[]} to
 * @param {Script} script
 * @returns {Term}
 */
export function mapping(from, to, script) {
  const fillings = to.map((wanted) => filling(wanted, from, script));
  const lines = to.map(({ name, type }, index) => [
    h("code", { title: type }, name),
    muted("←"),
    fillings[index].element,
  ]);
  return {
    element: h("div", { class: "mapping" }, lines),
    value: () => ({ mapping: to.map(({ name }, index) => [name, fillings[index].value()]) }),
  };
}

/**
 * @param {string} text
 * @param {string} key
 * @param {string} label
 * @param {string} example
 * @returns {Form}
 */
function typed(text, key, label, example) {
  return [text, () => mapped(input(label, example), (value) => ({ [key]: value }))];
}

/**
 * @param {string} text
 * @param {Choices} choices
 * @returns {Form}
 */
function defined(text, choices) {
  return [
    text,
    () =>
      mapped(
        picker(
          text.replace(/^an? (.)/, (_, first) => first.toUpperCase()),
          choices,
        ),
        (it) => ({ name: it?.name ?? "" }),
      ),
  ];
}

const STYLESHEET = typed("a stylesheet", "xslt", "Stylesheet", "file.xslt");
const XPATH = typed("an XPath", "xpath", "XPath", "/order/@total > 100");
const CODE = typed("an expression", "code", "Expression", "\\row -> …");

/**
 * The ways in which each role of a function can be filled. `fields` gives those of the message at hand, if they are known.
 * @param {"filter" | "transform" | "key"} role
 * @param {() => Field[]} fields
 * @param {Script} script
 * @returns {Form[]}
 */
export function functionForms(role, fields, script) {
  const common = [defined("a transformation", script.transformations), XPATH, CODE];
  if (role === "filter") return [["a field's value", () => following(fields, comparison)], ...common, STYLESHEET];
  if (role === "key")
    return [["a field", () => mapped(following(fields, field), (name) => ({ field: name }))], ...common];
  return [common[0], STYLESHEET, XPATH, CODE];
}

/**
 * The ways to give a parameter whose role is not known.
 * @param {string} label
 * @param {Script} script
 * @returns {Form[]}
 */
export function valueForms(label, script) {
  return [
    CODE,
    defined("a transformation", script.transformations),
    defined("a source or value", script.values),
    ["a function of one field", () => mapped(input(`${label}: field`, "field"), (name) => ({ field: name }))],
    ["a fixed value", () => mapped(literal(label, ""), (value) => ({ literal: value }))],
    ["a schema", () => mapped(picker(label, script.schemas), (schema) => ({ schemas: [addressOf(schema)] }))],
  ];
}
