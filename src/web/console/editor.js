// A text area with a copy of its text behind it, which has the colours, the line numbers and the marks of problems.

import { superseding } from "../shared/api.js";
import { fill, h } from "../shared/dom.js";
import { settling } from "./parts.js";
import { post, reason } from "./server.js";

/** @typedef {import("./types.js").Completions} Completions */

/** A longer text gets no colours, so that typing stays quick. */
const MOST_COLOURED = 200_000;
const CLOSED = { typed: 0, items: [] };

/**
 * How many items two lists share at their starts, and then at their ends.
 * @param {ArrayLike<string>} old
 * @param {ArrayLike<string>} now
 */
function shared(old, now) {
  const most = Math.min(old.length, now.length);
  let [head, tail] = [0, 0];
  while (head < most && old[head] === now[head]) head++;
  while (head + tail < most && old[old.length - 1 - tail] === now[now.length - 1 - tail]) tail++;
  return [head, tail];
}

export class Editor {
  #area;
  #copy = h("div", { class: "copy", "aria-hidden": "true" });
  #menu = h("ul", {
    class: "completions",
    id: "completions",
    role: "listbox",
    "aria-label": "Completions",
    hidden: true,
  });
  #options;
  #text = "";
  /**
   * The class of each character, which it keeps until the server has coloured a change.
   * @type {string[]}
   */
  #kinds = [];
  /** @type {[number, number][]} */
  #marks = [];
  /**
   * What each line of the copy shows.
   * @type {string[]}
   */
  #lines = [];
  /** @type {Completions} */
  #offer = CLOSED;
  #chosen = 0;
  #colouring = superseding();
  #completing = superseding();
  #colourSoon = settling(() => this.#colour(), 60);

  /**
   * @param {object} options
   * @param {import("./types.js").Kind | null} options.kind Without one, the text is not IQL.
   * @param {number} options.line The number of its first line.
   * @param {boolean} options.isReadOnly
   * @param {() => unknown} options.change Is told of what the user types.
   * @param {(offset: number, signal: AbortSignal) => Promise<Completions>} options.complete
   */
  constructor(options) {
    this.#options = options;
    const plain = { spellcheck: "false", autocapitalize: "off", autocomplete: "off", rows: 1 };
    this.#area = h("textarea", {
      ...plain,
      "aria-label": "Code",
      "aria-controls": "completions",
      readonly: options.isReadOnly,
    });
    this.#area.oninput = (event) => this.#typed(event instanceof InputEvent ? event.data : null);
    this.#area.onkeydown = (event) => this.#key(event);
    this.#area.onblur = this.#area.onpointerdown = () => this.#close();
    this.#copy.style.counterReset = `line ${options.line - 1}`;
    this.element = h("div", { class: "editor" }, h("div", { class: "layers" }, this.#copy, this.#area), this.#menu);
    this.#paint();
  }

  get text() {
    return this.#area.value;
  }

  set text(text) {
    this.#area.value = text;
    this.#follow();
    this.#colour();
  }

  /** @param {[number, number][]} ranges */
  mark(ranges) {
    this.#marks = ranges;
    this.#area.ariaInvalid = String(ranges.length > 0);
    this.#paint();
  }

  /** @param {[number, number]} range */
  select([start, end]) {
    this.#area.focus({ preventScroll: true });
    this.#area.setSelectionRange(start, end);
    this.#lineAt(start).scrollIntoView({ block: "nearest" });
  }

  /** @param {number} offset */
  #lineAt(offset) {
    return this.#copy.children[this.#text.slice(0, offset).split("\n").length - 1];
  }

  /** Brings the copy to the text. What has not changed keeps its colours and its marks. */
  #follow() {
    const [old, now] = [this.#text, this.text];
    const [head, tail] = shared(old, now);
    const inserted = Array(now.length - head - tail).fill(this.#kinds[head - 1] ?? "");
    const moved = (/** @type {number} */ at) => (at <= head ? at : Math.max(head, at + now.length - old.length));
    this.#kinds = this.#kinds.slice(0, head).concat(inserted, this.#kinds.slice(old.length - tail));
    [this.#text, this.#marks] = [now, this.#marks.map(([start, end]) => [moved(start), moved(end)])];
    this.#paint();
  }

  async #colour() {
    const [{ kind }, text] = [this.#options, this.text];
    if (!kind || text.length > MOST_COLOURED) return;
    /** @type {{code: import("./types.js").Code} | string} */
    const answer = await post("highlight", { kind, text }, this.#colouring()).catch(reason);
    if (typeof answer === "string" || text !== this.text) return;
    this.#kinds = answer.code.flatMap(([kind, piece]) => Array(piece.length).fill(kind && `code-${kind}`));
    this.#paint();
  }

  #paint() {
    const [text, kinds] = [this.#text, [...this.#kinds, ""]];
    for (const [start, end] of this.#marks) {
      for (let at = start; at < Math.max(end, start + 1); at++) kinds[at] = `${kinds[at] ?? ""} marked`;
    }
    let start = 0;
    const lines = text.split("\n").map((line) => {
      const pieces = [];
      for (let [from, at] = [0, 1]; at <= line.length; at++) {
        if (at < line.length && kinds[start + at] === kinds[start + from]) continue;
        pieces.push([kinds[start + from], line.slice(from, at)]);
        from = at;
      }
      start += line.length + 1;
      // A problem may be at the very end of a line.
      if (kinds[start - 1].includes("marked") && !kinds[start - 2]?.includes("marked")) pieces.push(["marked", " "]);
      return pieces;
    });
    const signatures = lines.map((pieces) => JSON.stringify(pieces));
    const [head, tail] = shared(this.#lines, signatures);
    [...this.#copy.children].slice(head, this.#lines.length - tail).forEach((line) => line.remove());
    const next = this.#copy.children[head] ?? null;
    for (const pieces of lines.slice(head, lines.length - tail)) {
      this.#copy.insertBefore(
        h(
          "div",
          {},
          pieces.map(([kind, piece]) => h("span", { class: kind }, piece)),
        ),
        next,
      );
    }
    this.#lines = signatures;
  }

  /** @param {string | null} characters */
  #typed(characters) {
    this.#follow();
    this.#colourSoon();
    this.#options.change();
    const goesOn = characters === "." || (!this.#menu.hidden && /^[\p{L}\p{N}_]$/u.test(characters ?? ""));
    this.#close();
    if (goesOn) this.#complete();
  }

  /**
   * Unlike a change of the value, this can be undone.
   * @param {string} text
   */
  #insert(text) {
    document.execCommand("insertText", false, text);
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    const [count, step] = [this.#offer.items.length, { ArrowDown: 1, ArrowUp: -1 }[event.key]];
    if (this.#area.readOnly || event.isComposing) return;
    if (event.key === " " && event.ctrlKey) this.#complete();
    else if (count > 0 && step) this.#show(this.#offer, (this.#chosen + step + count) % count);
    else if (count > 0 && (event.key === "Enter" || event.key === "Tab")) this.#accept(this.#chosen);
    else if (event.key === "Enter" && !event.ctrlKey && !event.metaKey) {
      const ahead = this.text.slice(0, this.#area.selectionStart);
      const line = ahead.slice(ahead.lastIndexOf("\n") + 1);
      this.#insert(`\n${line.match(/^[ \t]*/)?.[0]}${line.endsWith("{") ? "  " : ""}`);
    } else return /^(Escape|Arrow|Home|End|Page)/.test(event.key) ? this.#close() : undefined;
    event.preventDefault();
  }

  async #complete() {
    const offer = await this.#options.complete(this.#area.selectionStart, this.#completing()).catch(reason);
    if (typeof offer !== "string") this.#show(offer, 0);
  }

  #close() {
    this.#completing();
    this.#show(CLOSED, 0);
  }

  /**
   * @param {Completions} offer
   * @param {number} chosen
   */
  #show(offer, chosen) {
    [this.#offer, this.#chosen, this.#menu.hidden] = [offer, chosen, offer.items.length === 0];
    const items = offer.items.map(({ text, detail, kind }, index) => {
      const state = { id: `completion-${index}`, role: "option", "aria-selected": String(index === chosen) };
      const item = h("li", state, text, h("span", { class: "muted" }, detail || kind));
      item.onpointerdown = (event) => {
        event.preventDefault();
        this.#accept(index);
      };
      return item;
    });
    fill(this.#menu, items);
    this.#area.setAttribute("aria-activedescendant", items[chosen]?.id ?? "");
    if (this.#menu.hidden) return;
    const start = this.#area.selectionStart - offer.typed;
    const [line, column] = [
      this.#lineAt(start).getBoundingClientRect(),
      start - this.text.lastIndexOf("\n", start - 1) - 1,
    ];
    this.#menu.style.top = `${line.bottom}px`;
    this.#menu.style.left = `min(${line.left}px + ${column + 5}ch, ${line.right}px - 30ch)`;
    items[chosen].scrollIntoView({ block: "nearest" });
  }

  /** @param {number} index */
  #accept(index) {
    const [{ typed, items }, end] = [this.#offer, this.#area.selectionStart];
    this.#close();
    this.#area.setSelectionRange(end - typed, end);
    this.#insert(items[index].text);
  }
}
