// Builds elements. A string only ever becomes text or the value of an attribute.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | readonly (Leaf | readonly Leaf[])[]} Child */
/** @typedef {{[Name in keyof GlobalEventHandlersEventMap]?: (event: GlobalEventHandlersEventMap[Name]) => unknown}} Listeners */
/**
 * Attributes by name, and listeners under `on`. False, null and undefined leave an attribute out; true makes it empty.
 * @typedef {{on?: Listeners, [name: string]: string | number | boolean | null | undefined | Listeners}} Attributes
 */

/**
 * An HTML element.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return build(document.createElement(tag), attributes, children);
}

/**
 * An SVG element.
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {Child[]} children
 */
export function s(tag, attributes = {}, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @template {Element} Built
 * @param {Built} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function build(element, { on = {}, ...attributes }, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (isGiven(value)) element.setAttribute(name, value === true ? "" : String(value));
  }
  for (const [name, listener] of Object.entries(on))
    element.addEventListener(name, /** @type {EventListener} */ (listener));
  return fill(element, children.flat(2));
}

/** @param {unknown} value */
function isGiven(value) {
  return value !== false && value !== null && value !== undefined;
}

/**
 * Replaces an element's children. If the focus was in one with a `data-key`, it goes to the new one with that key.
 * @template {Element} Parent
 * @param {Parent} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  const key = parent.contains(document.activeElement) ? document.activeElement?.getAttribute("data-key") : null;
  const nodes = document.createDocumentFragment();
  for (const child of children.flat(2).filter(isGiven)) nodes.append(child instanceof Node ? child : String(child));
  parent.replaceChildren(nodes);
  const successor = key ? parent.querySelector(`[data-key="${CSS.escape(key)}"]`) : null;
  if (successor instanceof HTMLElement || successor instanceof SVGElement) successor.focus({ preventScroll: true });
  return parent;
}

/**
 * @param {Child} label
 * @param {(event: MouseEvent) => unknown} click
 * @param {Attributes} [attributes]
 */
export function button(label, click, attributes = {}) {
  return h("button", { type: "button", ...attributes, on: { click } }, label);
}

/**
 * A row of buttons, of which one is pressed.
 * @template {string} Choice
 * @param {string} label
 * @param {{value: Choice, label: string, title?: string}[]} choices
 * @param {Choice} chosen
 * @param {(choice: Choice) => unknown} choose
 */
export function segments(label, choices, chosen, choose) {
  const buttons = choices.map(({ value, label: text, title }) =>
    button(text, () => choose(value), {
      title,
      "aria-pressed": String(value === chosen),
      "data-key": `${label} ${value}`,
    }),
  );
  return h("div", { class: "segments", role: "group", "aria-label": label }, buttons);
}

/**
 * `1 row`, `12,000 rows`.
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * Says something briefly, also to a screen reader.
 * @param {string} text
 */
export function toast(text) {
  const shown = h("div", { class: "toast", role: "status" }, text);
  shown.onanimationend = () => shown.remove();
  document.body.append(shown);
}
