/**
 * What this spec's wrapper routes, runs and waits for.
 *
 * @typedef {object} Family
 * @property {string} name
 * @property {boolean} throws Whether a put that does not fit fails, in place of being a misfit.
 * @property {"table" | "query" | "keep"} kind
 * @property {string} prefix The literal that every key begins with.
 * @property {string} pattern Matches a key, and captures its parts.
 * @property {boolean} open Whether a matching key still matches with more added to its end.
 * @property {boolean} blob Whether values travel as hex.
 * @property {string[]} tables In lowercase, with the root's first.
 * @property {FamilySql} sql
 *
 * @typedef {object} FamilySql Each statement takes one JSON parameter.
 * @property {string} read
 * @property {string} list
 * @property {string[]} write Aborts if the entry does not fit.
 * @property {string[]} delete
 * @property {string[]} evict Deletes the rows that a misfit replaces.
 * @property {string[]} misfitTriggers
 * @property {string} purgeMisfits
 * @property {string | null} expired
 * @property {string | null} expiredInTheWay Those that a put may delete.
 * @property {string[]} purge
 *
 * @typedef {object} Plan
 * @property {string} name
 * @property {string} id The mapping and timing that this module was built from.
 * @property {string} kv The KV binding's name.
 * @property {string} d1 The D1 binding's name.
 * @property {number} origin The mode until `kvd1 start` has run.
 * @property {string} modeKey Where KV has its copy of the mode.
 * @property {number} modeCacheMs
 * @property {number} deadlineMs
 * @property {Family[]} families
 * @property {Record<OneStatement, string> & Record<Statements, string[]>} sql On control tables.
 *
 * @typedef {"mode" | "checkIn" | "beginOwnWrites" | "endOwnWrites" | "stampGuard" | "waiting"
 *   | "markPushed" | "pruneJournal" | "readMisfits" | "listMisfits" | "addMisfit" | "deleteMisfits"
 *   | "expiredMisfits" | "acquireLease" | "renewLease" | "releaseLease" | "readAnswers"
 *   | "sampleMisfits" | "misfitsGuard" | "readDependents" | "dependentsGuard"
 *   | "checkCache"} OneStatement
 * @typedef {"recordWrite" | "refreshAnswers" | "createControlTables" | "stepOutOfCache"} Statements
 */

/** @type {Plan} */
export const PLAN = JSON.parse("PLAN");
