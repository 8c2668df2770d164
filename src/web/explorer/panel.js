// What the panels share: how they wait for the server, and how they tell of what went wrong.

import { Refusal, superseding } from "../shared/api.js";
import { h } from "../shared/dom.js";

/**
 * Gives a function that does some work for a question, unless that is the question that it had last. Earlier work is
 * aborted, and the element is marked as busy meanwhile.
 * @param {HTMLElement} element
 * @param {(refusal: Refusal) => unknown} fail
 */
export function worker(element, fail) {
  const next = superseding();
  let last = "";
  /**
   * @param {unknown} question
   * @param {(signal: AbortSignal) => unknown} work
   */
  return async (question, work) => {
    if (JSON.stringify(question) === last) return;
    last = JSON.stringify(question);
    const signal = next();
    element.setAttribute("aria-busy", "true");
    try {
      await work(signal);
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof Refusal)) throw error;
      last = "";
      fail(error);
    } finally {
      if (!signal.aborted) element.removeAttribute("aria-busy");
    }
  };
}

/** @param {string} text */
export function problem(text) {
  return h(
    "div",
    { class: "notice bad", role: "alert" },
    text.includes("\n") ? h("pre", { tabindex: 0 }, text) : sentence(text),
  );
}

/** @param {string[]} notes */
export function notices(notes) {
  return notes.map((note) => h("div", { class: "notice warn" }, sentence(note)));
}

/**
 * The server's words, with a capital, and with what it puts in backquotes as code.
 * @param {string} text
 */
export function sentence(text) {
  const pieces = text.replace(/^[a-z]+ /, (word) => word[0].toUpperCase() + word.slice(1)).split(/`([^`]+)`/);
  return pieces.map((piece, index) => (index % 2 ? h("code", {}, piece) : piece));
}
