import { batch, before, each, isError, report } from "./call.js";
import { PLAN } from "./plan.js";
import { RULES } from "./rules.js";

/** Reaches the binding under another migration's wrapper. */
export const UNWRAPPED = Symbol.for("kvd1.kv");

/**
 * @typedef {import("./call.js").Stores} Stores
 * @typedef {import("./rules.js").Mode} Mode
 * @typedef {{ mode: Mode, active: boolean, id: string | null, epoch: number }} ModeRecord
 */

/** @type {{ mode: Mode, until: number } | null} */
let known = null;

/** The newest record that either store has given this isolate. @type {ModeRecord | null} */
let newest = null;

/** @param {Stores} stores */
export async function currentMode(stores) {
  const asked = Date.now();
  if (known && isStillTrusted(known.until, asked)) return known.mode;
  const isNewIsolate = !known;
  const record = await fetchRecord(stores, newest);
  if (record && !isOlder(record, newest)) newest = record;
  const mode = newest?.mode ?? RULES.modes[PLAN.origin];
  // Counted from the asking, so that a slow answer cannot keep an old mode alive.
  known = { mode, until: Math.max(asked + PLAN.modeCacheMs, known?.until ?? 0) };
  if (record && mode.checksIn && (record.active || isNewIsolate)) await checkIn(stores);
  return mode;
}

/**
 * The CLI's settle relies on every isolate asking again within `mode_cache`.
 * @param {number} until
 * @param {number} now
 */
function isStillTrusted(until, now) {
  return now < until;
}

/**
 * A record with another id is of a migration that began afresh. A released one has none.
 * @param {ModeRecord} record
 * @param {ModeRecord | null} other
 */
function isOlder(record, other) {
  return other !== null && (record.id ?? other.id) === other.id && record.epoch < other.epoch;
}

/**
 * Asks the store that serves reads, so that the other's outage goes unnoticed. If that one has
 * nothing as new as `seen`, asks the other. Null means that no migration has begun.
 * @param {Stores} stores
 * @param {ModeRecord | null} seen
 */
async function fetchRecord(stores, seen) {
  const fromD1 = (seen?.mode ?? RULES.modes[PLAN.origin]).reads === "D1";
  if (fromD1 && !known) return firstRecord(stores);
  let failure = "its record has gone from D1; run `kvd1 status`";
  let kvLags = false;
  for (const source of fromD1 ? [recordInD1, recordInKv] : [recordInKv, recordInD1]) {
    try {
      const record = await before(Date.now() + PLAN.deadlineMs / 2, () => source(stores));
      if (record && !isOlder(record, seen)) return record;
      // Only D1 can say that no migration has begun: KV may not have its copy yet.
      if (source === recordInD1 && !seen) return null;
      kvLags ||= source === recordInKv && record !== null;
    } catch (error) {
      failure = String(error);
    }
  }
  if (kvLags) return seen; // it is no staler than KV's answer
  throw new Error(`kvd1: neither store could give the migration's mode: ${failure}`);
}

/**
 * A new isolate has no epoch by which to tell that D1 was restored, so it asks both stores.
 * @param {Stores} stores
 */
async function firstRecord(stores) {
  const [d1, kv] = await Promise.allSettled([
    before(Date.now() + PLAN.deadlineMs / 2, () => recordInD1(stores)),
    before(Date.now() + PLAN.deadlineMs / 4, () => recordInKv(stores)),
  ]);
  const copy = kv.status === "fulfilled" ? kv.value : null;
  if (d1.status === "fulfilled") return d1.value && !isOlder(d1.value, copy) ? d1.value : copy;
  if (copy) return copy;
  throw new Error(`kvd1: neither store could give the migration's mode: ${d1.reason}`);
}

/**
 * @param {Stores} stores
 * @returns {Promise<ModeRecord | null>}
 */
async function recordInKv({ kv }) {
  const text = await unwrapped(kv).get(PLAN.modeKey);
  if (text === null) return null;
  const { mode, id = null, epoch = 0 } = JSON.parse(text);
  return RULES.modes[mode] ? { mode: RULES.modes[mode], active: true, id, epoch } : null;
}

/**
 * @param {Stores} stores
 * @returns {Promise<ModeRecord | null>}
 */
async function recordInD1({ d1 }) {
  try {
    const [[[text]]] = await batch(d1, [[PLAN.sql.mode]]);
    if (text === null) return null;
    const [mode, active, id, epoch] = JSON.parse(text);
    return { mode: RULES.modes[mode], active: Boolean(active), id, epoch };
  } catch (error) {
    if (!isError("noControlTables", error)) throw error;
    if (!newest) await createControlTables(d1);
    return null;
  }
}

/** @param {D1Database} d1 */
export async function createControlTables(d1) {
  if (PLAN.sql.createControlTables.length === 0) return; // a move to D1 leaves that to the CLI
  try {
    await batch(d1, each(PLAN.sql.createControlTables));
  } catch (error) {
    if (!String(error).includes("already exists")) throw error;
  }
}

/**
 * Tells the CLI that a wrapper of this mapping, and of this release, is running.
 * @param {import("./call.js").Stores} stores
 */
async function checkIn({ d1, ctx }) {
  const done = before(Date.now() + PLAN.deadlineMs / 4, () =>
    batch(d1, [[PLAN.sql.checkIn, PLAN.id]]),
  ).catch((error) => report("could not check in", error));
  if (ctx) ctx.waitUntil(done);
  else await done;
}

/**
 * @param {KVNamespace} kv
 * @returns {KVNamespace}
 */
export function unwrapped(kv) {
  return /** @type {any} */ (kv)[UNWRAPPED] ?? kv;
}
