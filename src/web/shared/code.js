// Shows IQL that the server has highlighted.

import { button, h, toast } from "./dom.js";

/**
 * Pieces of text, each after its kind, which is empty for plain text.
 * @typedef {[kind: string, text: string][]} Code
 */

/** @param {Code} code */
export function highlighted(code) {
  return code.map(([kind, text]) => (kind ? h("span", { class: `code-${kind}` }, text) : text));
}

/**
 * A block of code, with a button that copies it.
 * @param {Code} code
 */
export function codeBlock(code) {
  const block = h("pre", { class: "code", tabindex: 0 }, highlighted(code));
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(block.textContent);
      toast("Copied");
    } catch {
      getSelection()?.selectAllChildren(block);
      toast("Selected, for you to copy");
    }
  };
  return h("div", { class: "code-block" }, block, button("Copy", copy, { class: "quiet small" }));
}
