// The stay on one page. Its address is the part of the URL after `#`, which never reaches the server.

import { news, queryString, reason, status } from "./server.js";

/** @typedef {import("./server.js").Parameters} Parameters */

const POLL_MS = 2000;

/**
 * @param {(string | number)[]} parts
 * @param {Parameters} [parameters]
 */
export function address(parts, parameters = {}) {
  return `#/${parts.map(encodeURIComponent).join("/")}${queryString(parameters)}`;
}

/**
 * Shows a page anew, even if it is the one at hand.
 * @param {string} [target]
 */
export function go(target = location.hash) {
  if (target === location.hash) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = target;
}

/**
 * Does something every few seconds while the page can be seen. A failure waits for the next time.
 * @param {() => Promise<unknown>} work
 * @param {AbortSignal} signal
 */
export async function poll(work, signal) {
  for (;;) {
    await new Promise((done) => setTimeout(done, POLL_MS));
    if (signal.aborted) return;
    if (!document.hidden) await work().catch(reason);
  }
}

/** @param {string} part */
function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

export class Visit {
  #ending = new AbortController();
  signal = this.#ending.signal;
  hash = location.hash;
  /** Whether leaving would lose an edit. */
  isDirty = () => false;

  constructor() {
    const [path, query] = this.hash.replace(/^#\/?/, "").split("?");
    this.parts = path.split("/").map(decoded);
    this.query = new URLSearchParams(query);
  }

  end() {
    this.#ending.abort();
  }

  /**
   * The address of this page with some of its parameters changed.
   * @param {Parameters} changes
   */
  with(changes) {
    return address(this.parts, { ...Object.fromEntries(this.query), ...changes });
  }

  /**
   * Takes on other parameters without a step in the history.
   * @param {Parameters} changes
   */
  set(changes) {
    history.replaceState(null, "", this.with(changes));
    [this.hash, this.query] = [location.hash, new URLSearchParams(location.hash.split("?")[1])];
  }

  /**
   * Does something now, and again each time that the script has changed.
   * @param {() => Promise<unknown>} work
   */
  async follow(work) {
    this.onChange(work);
    await work();
  }

  /** @param {() => Promise<unknown>} work */
  onChange(work) {
    const stamp = () => `${status.version} ${status.refusal}`;
    let seen = stamp();
    const look = () => {
      if (seen !== (seen = stamp())) work().catch(reason);
    };
    news.addEventListener("status", look, { signal: this.signal });
  }

  /**
   * Does something now, and again every few seconds.
   * @param {() => Promise<unknown>} work
   */
  async watch(work) {
    await work();
    poll(work, this.signal);
  }
}
