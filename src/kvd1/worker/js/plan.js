/**
 * @typedef {object} Family
 * @property {"table" | "query" | "keep"} kind
 * @property {string} prefix The literal that every key begins with.
 * @property {string} pattern Matches a key, and captures its parts.
 * @property {boolean} open Whether a matching key still matches with more added to its end.
 * @property {boolean} blob Whether values travel as hex.
 * @property {FamilySql} sql
 *
 * @typedef {object} FamilySql Each statement takes one JSON parameter.
 * @property {string} read
 * @property {string} list
 * @property {string[]} write Aborts if the entry does not fit.
 * @property {string[]} delete
 * @property {string[]} evict Deletes the rows that a misfit replaces.
 * @property {string[]} misfitTriggers
 * @property {string | null} expired
 * @property {string[]} purge
 *
 * @typedef {object} Plan
 * @property {string} name
 * @property {string} id The mapping and timing that this module was built from.
 * @property {string} kv The KV binding's name.
 * @property {string} d1 The D1 binding's name.
 * @property {number} origin The mode until `kvd1 start` has run.
 * @property {number} modeCacheMs
 * @property {number} deadlineMs
 * @property {number} entryBytes
 * @property {number} chunkBytes
 * @property {Family[]} families
 * @property {Record<string, string>} sql Statements on the control tables.
 * @property {string[]} journal
 * @property {string[]} refreshAnswers
 * @property {string[]} controlTables
 */

/** @type {Plan} */
export const PLAN = JSON.parse("PLAN");
