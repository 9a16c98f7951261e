import { batch, before, isError, report } from "./call.js";
import { PLAN } from "./plan.js";
import { RULES } from "./rules.js";

/** Reaches the binding under another migration's wrapper. */
export const UNWRAPPED = Symbol.for("kvd1.kv");

/**
 * @typedef {import("./rules.js").Mode} Mode
 * @typedef {{ mode: Mode, active: boolean }} ModeRecord
 */

/** @type {{ mode: Mode, until: number } | null} */
let known = null;

/** @param {import("./call.js").Stores} stores */
export async function currentMode(stores) {
  const asked = Date.now();
  if (known && isStillTrusted(known.until, asked)) return known.mode;
  const { mode, active } = await fetchMode(stores, known?.mode ?? RULES.modes[PLAN.origin]);
  // Counted from the asking, so that a slow answer cannot keep an old mode alive.
  const until = asked + PLAN.modeCacheMs;
  if (!known || until >= known.until) known = { mode, until };
  if (active && mode.checksIn) await checkIn(stores);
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
 * Asks the store that serves reads, so that the other's outage goes unnoticed.
 * @param {import("./call.js").Stores} stores
 * @param {Mode} last
 */
async function fetchMode(stores, last) {
  let failure;
  for (const source of last.reads === "D1" ? [modeInD1, modeInKv] : [modeInKv, modeInD1]) {
    try {
      const record = await before(Date.now() + PLAN.deadlineMs / 2, () => source(stores));
      if (record) return record;
    } catch (error) {
      failure = error;
    }
  }
  throw new Error(`kvd1: neither store could give the migration's mode: ${failure}`);
}

/**
 * A miss proves nothing: KV may not have the copy yet.
 * @param {import("./call.js").Stores} stores
 * @returns {Promise<ModeRecord | null>}
 */
async function modeInKv({ kv }) {
  const text = await unwrapped(kv).get(PLAN.modeKey);
  const mode = text === null ? null : RULES.modes[JSON.parse(text).mode];
  return mode ? { mode, active: true } : null;
}

/**
 * @param {import("./call.js").Stores} stores
 * @returns {Promise<ModeRecord>}
 */
async function modeInD1({ d1 }) {
  try {
    const [[row]] = await batch(d1, [[PLAN.sql.mode]]);
    if (row) return { mode: RULES.modes[row[0]], active: Boolean(row[1]) };
  } catch (error) {
    if (!isError("noControlTables", error)) throw error;
    if (PLAN.sql.createControlTables.length > 0) await createControlTables(d1);
  }
  return { mode: RULES.modes[PLAN.origin], active: false };
}

/** @param {D1Database} d1 */
async function createControlTables(d1) {
  try {
    await batch(
      d1,
      PLAN.sql.createControlTables.map((sql) => [sql]),
    );
  } catch (error) {
    if (!String(error).includes("already exists")) throw error;
  }
}

/**
 * Tells `kvd1 cutover` that a wrapper of this mapping is running.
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
