// What the explorer's server is asked, and what it answers. `src/explorer/ask.rs` is the other side.

import { Refusal, request } from "../shared/api.js";

/** @typedef {import("../shared/code.js").Code} Code */
/** @typedef {import("../shared/diagram.js").Diagram} Diagram */
/** @typedef {{script: string, version: number, problem: string | null, doing: string, rowsRead: number}} Status */
/**
 * @typedef {object} View
 * @property {string} id
 * @property {string} kind
 * @property {string} owner The view on whose card it is.
 * @property {string | null} location
 * @property {boolean} isSingle
 * @property {boolean} isLight Whether its traces are quick enough to follow the pointer.
 * @property {boolean} isSource
 */
/** @typedef {{id: string, heading: string, hint: string | null, type: string, isNumber: boolean}} Column */
/** @typedef {{text: string, file: string, line: number | null}} Origin */
/** @typedef {{key: string, cells: (string | null)[], place: Origin | null, marks: number[]}} Row */
/** @typedef {{columns: Column[], rows: Row[], count: number, start: number}} Table */
/** @typedef {{name: string, isView: boolean, count: number, next: number[], table: Table | null}} Stop */
/** @typedef {{why: string, place: string, code: Code, side: string | null, table: Table}} Reason */
/**
 * @typedef {object} Answers
 * @property {{views: View[], first: string | null, diagram: Diagram}} outline
 * @property {Diagram} diagram
 * @property {{table: Table, statement: Code, place: string, definition: Code}} rows
 * @property {{stops: Stop[], note?: string | null, statement?: Code}} trace
 * @property {{present: number, reasons: Reason[], statement: Code}} missing
 * @property {{lines: [number, string][]}} lines
 */
/**
 * @template {keyof Answers} For
 * @typedef {Answers[For] & {notes: string[]}} Answer
 */

const token = new URLSearchParams(location.search).get("token") ?? "";

/** @returns {Promise<Status>} */
export async function status() {
  return JSON.parse(await request(token, "status"));
}

/**
 * Aborting the signal cancels the server's work too.
 * @template {keyof Answers} For
 * @param {For} wanted
 * @param {object} question
 * @param {AbortSignal} [signal]
 * @returns {Promise<Answer<For>>}
 */
export async function ask(wanted, question, signal) {
  const body = JSON.stringify({ for: wanted, ...question });
  const answer = JSON.parse(await request(token, "ask", { method: "POST", body, signal }));
  if ("problem" in answer) throw new Refusal(200, answer.problem);
  return answer;
}
