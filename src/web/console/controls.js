// The pieces of a form. Each is an element with a function that gives its value, and tells of a change by an `input` event.

import { superseding } from "../shared/api.js";
import { button, fill, h } from "../shared/dom.js";
import { settling } from "./parts.js";
import { get, reason } from "./server.js";

/** @typedef {import("../shared/dom.js").Child} Child */
/** @typedef {import("./types.js").Summary} Summary */
/** @typedef {import("./types.js").Listing & {kind: string}} Choices */
/**
 * @template Value
 * @typedef {{element: HTMLElement, value: () => Value}} Control
 */

/** @param {Element} element */
function announce(element) {
  element.dispatchEvent(new Event("input", { bubbles: true }));
}

/** @param {Child[]} parts */
export function row(...parts) {
  return h("div", { class: "line" }, ...parts);
}

/**
 * @param {string} title
 * @param {Child[]} parts
 */
export function group(title, ...parts) {
  return h("fieldset", {}, h("legend", {}, title), ...parts);
}

/**
 * @template Value
 * @param {Value} value
 * @returns {Control<Value>}
 */
export function fixed(value) {
  return { element: h("span", { hidden: true }), value: () => value };
}

/**
 * @template From, To
 * @param {Control<From>} control
 * @param {(value: From) => To} convert
 * @returns {Control<To>}
 */
export function mapped({ element, value }, convert) {
  return { element, value: () => convert(value()) };
}

/**
 * @param {string} label
 * @returns {Control<string>}
 */
export function input(label, placeholder = label.toLowerCase(), initial = "") {
  const element = h("input", {
    class: "mono",
    "aria-label": label,
    placeholder,
    value: initial,
    spellcheck: "false",
    autocomplete: "off",
  });
  return { element, value: () => element.value };
}

/**
 * @param {string} label
 * @returns {Control<boolean>}
 */
export function tick(label, initial = false) {
  const box = h("input", { type: "checkbox", checked: initial });
  return { element: h("label", { class: "tick" }, box, label), value: () => box.checked };
}

/**
 * @template Value
 * @param {string} label
 * @param {[value: Value, text: string][]} options
 * @returns {Control<Value>}
 */
export function select(label, options, initial = 0) {
  const element = h(
    "select",
    { "aria-label": label },
    options.map(([, text]) => h("option", {}, text)),
  );
  element.selectedIndex = Math.max(initial, 0);
  // Not every way of choosing an option is an `input`.
  element.addEventListener("change", () => announce(element));
  return { element, value: () => options[element.selectedIndex][0] };
}

/**
 * A control that is made anew whenever what it is made from has changed.
 * @template Basis, Value
 * @param {() => Basis} basis
 * @param {(basis: Basis) => Control<Value>} make
 * @returns {Control<Value>}
 */
export function following(basis, make) {
  let [known, control] = [JSON.stringify(basis()), make(basis())];
  const element = h("div", { class: "contents" }, control.element);
  const value = () => {
    if (known !== (known = JSON.stringify(basis()))) fill(element, (control = make(basis())).element);
    return control.value();
  };
  return { element, value };
}

/**
 * A choice of forms, and the one that is chosen.
 * @template Value
 * @param {string} label
 * @param {[text: string, make: () => Control<Value>][]} forms
 * @returns {Control<Value>}
 */
export function either(label, forms, initial = 0) {
  const choice = select(
    label,
    forms.map(([text], index) => [index, text]),
    initial,
  );
  const chosen = following(choice.value, (index) => forms[index][1]());
  return { element: row(choice.element, chosen.element), value: chosen.value };
}

/**
 * Any number of controls, which can be added and removed. Each is told of those ahead of it.
 * @template Value
 * @param {[label: string, make: (ahead: () => Value[]) => Control<Value>][]} kinds
 * @returns {Control<Value[]>}
 */
export function several(kinds, initial = 0) {
  /** @type {Control<Value>[]} */
  const controls = [];
  /** @type {Value[]} */
  let values = [];
  const items = h("div", { class: "items" });
  /** @param {(typeof kinds)[number][1]} make */
  const add = (make) => {
    const control = make(() => [...values]);
    const remove = () => {
      controls.splice(controls.indexOf(control), 1);
      item.remove();
      adders[0].focus();
      announce(element);
    };
    const item = h(
      "div",
      { class: "item" },
      control.element,
      button("×", remove, { class: "quiet small", "aria-label": "Remove" }),
    );
    controls.push(control);
    return items.appendChild(item);
  };
  const adders = kinds.map(([label, make]) => {
    const click = () => {
      /** @type {HTMLElement | null} */ (add(make).querySelector("input, select"))?.focus();
      announce(element);
    };
    return button(`+ ${label}`, click, { class: "quiet small" });
  });
  const element = h("div", { class: "several" }, items, row(adders));
  for (let count = 0; count < initial; count++) add(kinds[0][1]);
  const value = () => {
    values = [];
    for (const control of controls) values.push(control.value());
    return values;
  };
  return { element, value };
}

/**
 * The first definitions of a kind, for pickers to start from.
 * @param {string} kind
 * @param {AbortSignal} signal
 * @returns {Promise<Choices>}
 */
export async function choices(kind, signal, search = "") {
  return { kind, ...(await get("definitions", { kind, search, max: 300 }, signal)) };
}

/**
 * One of the script's definitions. Where they are too many to list, a search narrows them down.
 * @param {string} label
 * @param {Choices} all
 * @returns {Control<Summary | undefined>}
 */
export function picker(label, all, initial = "", none = "Choose…") {
  let { items } = all;
  /** @type {() => [Summary | undefined, string][]} */
  const options = () => items.map((item) => [item, item.name]);
  const list = following(
    () => items.map(({ name }) => name),
    (names) => {
      const prompt = names.length > 0 ? none : `No ${all.kind} to choose`;
      return select(label, [[undefined, prompt], ...options()], names.indexOf(initial) + 1);
    },
  );
  if (all.total === items.length) return list;
  const [search, searching] = [input(`Search for: ${label}`, `search ${all.total} names`, initial), superseding()];
  const find = settling(async () => {
    const found = await choices(all.kind, searching(), search.value()).catch(reason);
    if (typeof found === "string") return;
    [items, initial] = [found.items, found.total === 1 ? found.items[0].name : search.value()];
    list.value();
    announce(list.element);
  });
  search.element.oninput = find;
  if (initial && !list.value()) find();
  return { element: row(search.element, list.element), value: list.value };
}
