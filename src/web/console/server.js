// The requests of the console, and the token that they carry.

import { Refusal, request } from "../shared/api.js";

/** @typedef {import("./types.js").Status} Status */
/** @typedef {Record<string, string | number | null | undefined>} Parameters */

const KEY = "iql-token";
/** The tabs of this console share the token while one of them is open. It is in no cookie, address or lasting storage. */
const tabs = new BroadcastChannel(KEY);

/** Tells of a `token` that has come or gone, and of each new `status`. */
export const news = new EventTarget();
/** @type {Status} */
export let status;

export function hasToken() {
  return sessionStorage.getItem(KEY) !== null;
}

/** @param {string | null} token */
function keep(token) {
  if (token === sessionStorage.getItem(KEY)) return;
  if (token === null) sessionStorage.removeItem(KEY);
  else sessionStorage.setItem(KEY, token);
  news.dispatchEvent(new Event("token"));
}

/** @param {string} token */
export async function signIn(token) {
  await request(token, "console/status");
  sessionStorage.removeItem(KEY);
  keep(token);
  tabs.postMessage({ token });
}

export function signOut() {
  keep(null);
  tabs.postMessage({ token: null });
}

tabs.onmessage = ({ data }) => {
  if (data !== "ask") keep(data.token);
  else if (hasToken()) tabs.postMessage({ token: sessionStorage.getItem(KEY) });
};
if (!hasToken()) tabs.postMessage("ask");

/**
 * `?a=1&b=2` of those that have a value, or nothing.
 * @param {Parameters} parameters
 */
export function queryString(parameters) {
  const given = Object.entries(parameters).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return given.length > 0 ? `?${new URLSearchParams(given)}` : "";
}

/**
 * @param {string} path
 * @param {RequestInit} [options]
 */
export async function text(path, options) {
  try {
    return await request(sessionStorage.getItem(KEY) ?? "", path, options);
  } catch (error) {
    if (error instanceof Refusal && error.status === 401) keep(null);
    throw error;
  }
}

/**
 * @param {string} name
 * @param {Parameters} [parameters]
 * @param {AbortSignal} [signal]
 */
export async function get(name, parameters = {}, signal) {
  return JSON.parse(await text(`console/${name}${queryString(parameters)}`, { signal }));
}

/**
 * @param {string} name
 * @param {unknown} body
 * @param {AbortSignal} [signal]
 */
export async function post(name, body, signal) {
  const headers = { "Content-Type": "application/json" };
  return JSON.parse(await text(`console/${name}`, { method: "POST", headers, body: JSON.stringify(body), signal }));
}

export async function refreshStatus() {
  status = await get("status");
  news.dispatchEvent(new Event("status"));
}

/**
 * Why a request has failed, or nothing if a later one has taken its place.
 * @param {unknown} error
 */
export function reason(error) {
  if (error instanceof Refusal) return error.message;
  if (error instanceof DOMException && error.name === "AbortError") return "";
  throw error;
}
