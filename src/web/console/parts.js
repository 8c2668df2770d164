// What several pages are made of.

import { highlighted } from "../shared/code.js";
import { button, fill, h } from "../shared/dom.js";
import { reason } from "./server.js";
import { address } from "./visit.js";

/** @typedef {import("../shared/dom.js").Child} Child */
/** @typedef {import("./types.js").Kind} Kind */
/** @typedef {import("./visit.js").Visit} Visit */

/**
 * @param {string} title
 * @param {Child} about
 * @param {Child[]} actions
 */
export function heading(title, about, ...actions) {
  const words = h("div", {}, h("h1", { tabindex: -1 }, title), h("p", { class: "muted" }, about));
  return h("header", { class: "heading" }, words, h("div", { class: "line push" }, ...actions));
}

/**
 * @param {string} title
 * @param {Child} beside What stands at the end of the title's line.
 * @param {Child[]} content
 */
export function panel(title, beside, ...content) {
  const head = h("header", {}, h("h2", {}, title), h("div", { class: "line push" }, beside));
  return h("section", { class: "panel", "aria-label": title }, head, ...content);
}

/** @param {Child[]} content */
export function padded(...content) {
  return h("div", { class: "body stack" }, ...content);
}

/**
 * @param {"good" | "warn" | "bad" | "info" | ""} tone
 * @param {Child[]} content
 */
export function notice(tone, ...content) {
  return h("div", { class: `notice ${tone}`, role: tone === "bad" ? "alert" : null }, ...content);
}

/**
 * @param {"good" | "warn" | "bad" | "info" | ""} tone
 * @param {Child} content
 */
export function badge(tone, content) {
  return h("span", { class: `badge ${tone}` }, content);
}

/** @param {Child[]} content */
export function muted(...content) {
  return h("span", { class: "muted" }, ...content);
}

/** @param {Child[]} content */
export function empty(...content) {
  return h("p", { class: "empty" }, ...content);
}

/**
 * The server puts names in backticks.
 * @param {string} text
 */
export function prose(text) {
  return text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", {}, part) : part));
}

/**
 * A link that looks like a button.
 * @param {string} label
 * @param {string} href
 */
export function action(label, href, kind = "") {
  return h("a", { class: `button ${kind}`, href, "data-key": label }, label);
}

/**
 * A link to a definition.
 * @param {Kind} kind
 * @param {string} name
 */
export function named(kind, name, label = name) {
  return h("a", { class: "mono", href: address([kind, name]), "data-key": `${kind} ${name}` }, label);
}

/** @param {Child[]} items */
export function spaced(items) {
  return h("span", { class: "spaced" }, ...items);
}

/**
 * A column whose title starts with `#` holds numbers.
 * @param {string[]} columns
 * @param {Child[][]} rows
 */
export function table(columns, rows) {
  const style = columns.map((title) => ({ class: title.startsWith("#") ? "number" : null }));
  const head = h(
    "tr",
    {},
    columns.map((title, index) => h("th", { scope: "col", ...style[index] }, title.replace("#", ""))),
  );
  const body = rows.map((cells) =>
    h(
      "tr",
      {},
      cells.map((cell, index) => h("td", style[index], cell)),
    ),
  );
  return h("div", { class: "scroll" }, h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
}

/**
 * Gives a function that fills an element from some data, unless that is as it last was. So text stays selected.
 * @template Data
 * @param {Element} element
 * @param {(data: Data) => Child} render
 */
export function showing(element, render) {
  let shown = "";
  return (/** @type {Data} */ data) => {
    if (shown !== (shown = JSON.stringify(data))) fill(element, render(data));
  };
}

/**
 * Gives a function that does the work once it has not been called for a moment.
 * @param {() => unknown} work
 */
export function settling(work, milliseconds = 200) {
  let timer = 0;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(work, milliseconds);
  };
}

/**
 * A field whose text is the page's parameter `search`. A new search starts at the first page.
 * @param {Visit} visit
 * @param {string} label
 * @param {() => Promise<unknown>} search
 */
export function searchField(visit, label, search) {
  const field = h("input", {
    type: "search",
    "aria-label": label,
    placeholder: label,
    value: visit.query.get("search"),
  });
  field.oninput = settling(() => {
    if (visit.signal.aborted) return;
    visit.set({ search: field.value, skip: null, before: null });
    search().catch(reason);
  });
  return field;
}

/**
 * A button that is busy while it works, and that tells of a failure.
 * @param {string} label
 * @param {() => Promise<unknown>} work
 * @param {import("../shared/dom.js").Attributes} [attributes]
 */
export function workButton(label, work, attributes) {
  const click = async () => {
    if (self.ariaBusy) return;
    self.ariaBusy = "true";
    try {
      await work();
    } catch (error) {
      if (reason(error)) inform("That did not work", notice("bad", prose(reason(error))));
    } finally {
      self.ariaBusy = null;
    }
  };
  const self = button(label, click, attributes);
  return self;
}

/**
 * Gives the label of the button that closed it, or nothing after Escape.
 * @param {string} title
 * @param {Child} content
 * @param {[label: string, kind: string][]} choices
 * @returns {Promise<string>}
 */
function converse(title, content, choices) {
  const dialog = h("dialog", { "aria-label": title });
  const buttons = choices.map(([label, kind]) => button(label, () => dialog.close(label), { class: kind }));
  dialog.append(
    h("div", { class: "stack" }, h("h2", {}, title), content, h("div", { class: "line choices" }, buttons)),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue);
    };
  });
}

/**
 * @param {string} title
 * @param {Child} content
 */
export function inform(title, content) {
  return converse(title, content, [["Close", ""]]);
}

/**
 * Asks before something is lost.
 * @param {string} question
 * @param {Child} content
 * @param {string} verb
 */
export async function agrees(question, content, verb) {
  return (
    verb ===
    (await converse(question, content, [
      ["Cancel", ""],
      [verb, "primary destructive"],
    ]))
  );
}

/** @param {number} count */
export function figure(count) {
  return count.toLocaleString("en");
}

/** @param {number} seconds */
export function duration(seconds) {
  /** @type {[number, string][]} */
  const units = [
    [86400, "days"],
    [3600, "h"],
    [60, "min"],
  ];
  const [length, unit] = units.find(([length]) => seconds >= 2 * length) ?? [1, "s"];
  return `${Math.floor(seconds / length)} ${unit}`;
}

/**
 * In the browser's time zone, and without the date if that is today's.
 * @param {number} milliseconds
 */
export function moment(milliseconds) {
  const time = new Date(milliseconds);
  const isToday = time.toDateString() === new Date().toDateString();
  const shown = isToday ? time.toLocaleTimeString("sv") : time.toLocaleString("sv");
  return h("time", { datetime: time.toISOString(), title: time.toISOString() }, shown);
}

/**
 * A body as people read it: XML is not in quotes. It may have been cut short anywhere.
 * @param {string} json
 */
export function plainBody(json) {
  if (!json.startsWith('"')) return json;
  const whole = json.match(/^"(?:[^"\\]+|\\u[\da-f]{4}|\\[^u])*/i)?.[0] ?? "";
  return String(JSON.parse(`${whole}"`));
}

/**
 * A body in colour. It is never parsed as a whole, which would round its numbers.
 * @param {string} json
 */
export function body(json, isBrief = false) {
  const isXml = json.startsWith('"');
  const tokens = plainBody(json).match(isXml ? /<[^<>]*>?|[^<]+/g : /"(?:[^"\\]+|\\.)*"?|[\w.+-]+|\[]|[^]/g) ?? [];
  const isTall = !isBrief && json.length > 90;
  let depth = 0;
  /** @type {import("./types.js").Code} */
  const code = tokens.map((token, index) => {
    if (isXml) return [token.startsWith("<") ? "scheme" : "", token];
    if (token.startsWith('"')) return [tokens[index + 1] === ":" ? "" : "string", token];
    if (token === "[]") return ["punctuation", token];
    if (!"{}[],:".includes(token)) return ["number", token];
    depth += Number("{[".includes(token)) - Number("}]".includes(token));
    const line = isTall ? `\n${"  ".repeat(Math.max(depth, 0))}` : "";
    if ("}]".includes(token)) return ["punctuation", line + token];
    return ["punctuation", token + (token === ":" ? " " : line || (token === "," ? " " : ""))];
  });
  return isBrief
    ? h("code", { class: "brief" }, highlighted(code))
    : h("pre", { class: "code sheet", tabindex: 0 }, highlighted(code));
}

/** @param {string} name */
export function actionBadge(name) {
  return badge(name === "insert" ? "good" : name === "delete" ? "bad" : "info", name);
}
