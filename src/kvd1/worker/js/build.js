/**
 * What this module was generated with, and keeps whatever plan it follows.
 *
 * @typedef {object} Build
 * @property {string} kv The KV binding's name.
 * @property {string} d1 The D1 binding's name.
 * @property {number} origin The mode until `kvd1 start` has run.
 * @property {string} checkIn How it names itself to the CLI.
 * @property {string[]} createControlTables
 * @property {EmptyStores | null} emptyStores Set by `empty_stores = "finished"`.
 *
 * @typedef {object} EmptyStores
 * @property {string} hasTables Gives a row if D1 has any of the spec's tables.
 * @property {string[]} createTables
 * @property {import("./call.js").Statement[]} createRecord
 * @property {string} addPlanPart
 * @property {string} copy The record, for KV.
 */

/** @type {Build} */
export const BUILD = JSON.parse("BUILD");
