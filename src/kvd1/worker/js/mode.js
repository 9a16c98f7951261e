import { batch, before, report } from "./call.js";
import { INTERNAL } from "./entries.js";
import { PLAN } from "./plan.js";

export const KV = 1; // reads and writes KV
export const KV_MIRROR = 2; // reads KV; writes KV, then D1 at best effort
export const D1_STRICT = 4; // reads D1; writes KV, then D1. So does mode 3, which reads KV.
export const D1_MIRROR = 5; // reads D1; writes D1, then KV at best effort
export const D1 = 6; // reads and writes D1. Mode 7 writes D1 and reads KV, which a relay feeds.

/** Reaches the binding under another migration's wrapper. */
export const UNWRAPPED = Symbol.for("kvd1.kv");

/** @typedef {{ mode: number, active: boolean }} ModeRecord */

/** @type {{ mode: number, until: number } | null} */
let known = null;

/** @param {number} mode */
export function readsD1(mode) {
  return mode >= D1_STRICT && mode <= D1;
}

/** @param {import("./call.js").Stores} stores */
export async function currentMode(stores) {
  const asked = Date.now();
  if (known && asked < known.until) return known.mode;
  const { mode, active } = await fetchMode(stores, known?.mode ?? PLAN.origin);
  // Counted from the asking, so that a slow answer cannot keep an old mode alive.
  const until = asked + PLAN.modeCacheMs;
  if (!known || until >= known.until) known = { mode, until };
  if (active && (mode === KV_MIRROR || mode === D1_MIRROR || mode === D1)) await checkIn(stores);
  return mode;
}

/**
 * Asks the store that serves reads, so that the other's outage goes unnoticed.
 * @param {import("./call.js").Stores} stores
 * @param {number} last
 */
async function fetchMode(stores, last) {
  let failure;
  for (const source of readsD1(last) ? [modeInD1, modeInKv] : [modeInKv, modeInD1]) {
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
  const text = await unwrapped(kv).get(`${INTERNAL}mode:${PLAN.name}`);
  const mode = text === null ? null : JSON.parse(text).mode;
  return Number.isInteger(mode) ? { mode, active: true } : null;
}

/**
 * @param {import("./call.js").Stores} stores
 * @returns {Promise<ModeRecord>}
 */
async function modeInD1({ d1 }) {
  try {
    const [[row]] = await batch(d1, [[PLAN.sql.mode]]);
    if (row) return { mode: row[0], active: Boolean(row[1]) };
  } catch (error) {
    if (!String(error).includes("no such table: _kvd1_modes")) throw error;
    if (PLAN.origin === D1) await createControlTables(d1);
  }
  return { mode: PLAN.origin, active: false };
}

/**
 * Where D1 serves before `kvd1 start`, misfits already need a home.
 * @param {D1Database} d1
 */
async function createControlTables(d1) {
  try {
    await batch(
      d1,
      PLAN.controlTables.map((sql) => [sql]),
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
    batch(d1, [[PLAN.sql.check_in, PLAN.id]]),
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
