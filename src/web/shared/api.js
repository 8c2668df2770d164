// Requests to the server that gave the page.

/** An answer other than 2xx, with the server's reason. The status is 0 if the server could not be reached. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} reason
   */
  constructor(status, reason) {
    super(reason);
    this.status = status;
  }
}

/**
 * Gives the text of the answer. The token goes in a header: a cookie would also reach the host's other ports.
 * @param {string} token
 * @param {string} path
 * @param {RequestInit} [options]
 */
export async function request(token, path, options = {}) {
  const headers = new Headers(options.headers);
  headers.set("Authorization", `Bearer ${token}`);
  const response = await fetch(path, { ...options, headers }).catch((error) => {
    throw options.signal?.aborted ? error : new Refusal(0, "iql does not answer; it may have been stopped");
  });
  const text = await response.text();
  if (response.ok) return text;
  const isJson = response.headers.get("Content-Type") === "application/json";
  throw new Refusal(response.status, isJson ? JSON.parse(text).error : text || response.statusText);
}

/** Gives a signal for each new piece of work, and aborts the one before it. */
export function superseding() {
  let latest = new AbortController();
  return () => {
    latest.abort();
    latest = new AbortController();
    return latest.signal;
  };
}
