// What the server answers. src/server/openapi.json describes the requests.

/** @typedef {import("../shared/code.js").Code} Code */
/** @typedef {"system" | "schema" | "dependency" | "view" | "template" | "transformation" | "value" | "file"} Kind */
/** @typedef {{kind: Kind, name: string}} Key */
/**
 * `tools` has the cards of a route's steps that compute something.
 * @typedef {import("../shared/diagram.js").Diagram & {tools?: number[]}} Diagram
 */
/**
 * @typedef {{script: string, revision: string, version: number, refusal: string | null, edits: "none" | "confined" | "any",
 *   systems: number, flows: number, waiting: number, parked: number}} Status
 */

/** @typedef {{name: string, type: string, key: boolean}} Field */
/** @typedef {{name: string, role: "source" | "destination" | "filter" | "transform" | "key" | null}} Parameter */
/**
 * Which of the optional fields it has depends on its kind.
 * @typedef {Key & {file: string, line: number, builtIn?: boolean, about?: string, place?: string | null, schemas?: string[],
 *   address?: {system: string, schema: string}, fields?: Field[], parameters?: Parameter[], from?: string[], to?: string[],
 *   maker?: string, code?: Code}} Summary
 */
/** @typedef {{total: number, items: Summary[]}} Listing */
/** @typedef {{schema: string, system: string, body: string}} Sample */
/**
 * One without a revision cannot be edited.
 * @typedef {Summary & {text: string, revision: string | null, diagram?: Diagram | null, samples?: Sample[],
 *   translation?: Code | null, uses?: Key[], users?: Key[], userCount?: number, waiting?: number, parked?: number}} Definition
 */

/** @typedef {{kind: Kind, name?: string, system?: string, revision: string, text: string}} Edit */
/**
 * @typedef {{title: string, label: string, hint: string | null, file: string, line: number,
 *   range: [number, number] | null, excerpt: string | null}} Problem
 */
/** @typedef {{problems: Problem[], effects?: string[], diagram?: Diagram | null, samples?: Sample[]}} Checked */
/** @typedef {{typed: number, items: {text: string, kind: string, detail: string}[]}} Completions */
/** @typedef {{dependency: string, tool: number, value: string | null, error: string | null}} Computed */
/** @typedef {{system: string, schema: string, action: string, body: string, before: string | null}} Change */
/**
 * @typedef {{computed: Computed[], delivered: Change[], total: number, programs: string[][], failures: string[],
 *   notes: string[], waiting: number, timers: boolean}} Trial
 */

/**
 * One that has gone out has a dependency.
 * @typedef {Change & {number: number, at: number, id: string | null, cause: number | null, dependency: string | null,
 *   version: number | null, acknowledged: boolean | null}} Message
 */
/**
 * @typedef {{id: number, lane: string, key: string | null, reason: string, held: boolean, deferred: boolean, marked: boolean,
 *   at: number, message: Message | null, delivery: Message | null}} Parked
 */

export {};
