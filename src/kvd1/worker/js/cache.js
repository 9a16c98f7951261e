import { batch, before, each, isError, report } from "./call.js";
import { createControlTables, unwrapped } from "./mode.js";
import { PLAN } from "./plan.js";
import { RULES } from "./rules.js";

/**
 * @typedef {import("./call.js").Stores} Stores
 * @typedef {{ mode: number, id?: string | null, epoch?: number }} Copy KV's copy of the record.
 */

/**
 * The relay's health check. If the cache cannot be trusted, it moves reads back to D1, which is
 * always safe. It gives false then, and the relay must push nothing.
 * @param {Stores} stores
 */
export async function keepsTheCache({ kv, d1 }) {
  const deadline = Date.now() + PLAN.deadlineMs;
  // KV is read first, so that its copy is ahead of the record only if D1 has gone back.
  const text = await before(deadline - PLAN.deadlineMs / 2, () =>
    unwrapped(kv).get(PLAN.modeKey),
  ).catch((error) => report("the relay could not read KV's copy of the mode", error));
  /** @type {Copy | null} */
  const copy = text ? JSON.parse(text) : null;
  let record = await checkedRecord(d1);
  if (record?.mode === RULES.cacheMode && record.untrusted) {
    await batch(d1, each(PLAN.sql.stepOutOfCache));
    record = await checkedRecord(d1);
  }
  if (copy?.id && record?.id && copy.id !== record.id) {
    report("the relay pushed nothing", "KV and D1 belong to different migrations");
    return false;
  }
  const { epoch = 0 } = copy ?? {};
  const current = record && record.epoch >= epoch ? record : null;
  if (current?.mode === RULES.cacheMode) return true;
  if (copy?.mode === RULES.cacheMode && (!current || current.mode === RULES.modeWithoutCache)) {
    await batch(d1, [[PLAN.sql.readMisfits, "[]"]]); // throws if D1 could not serve either
    const moved = { ...copy, mode: RULES.modeWithoutCache, epoch: current?.epoch ?? epoch + 1 };
    await before(deadline, () => unwrapped(kv).put(PLAN.modeKey, JSON.stringify(moved))).then(
      () => report("reads have moved from the cache to D1", "run `kvd1 status`"),
      (error) => report("the relay could not move reads from the cache to D1", error),
    );
  }
  return false;
}

/** @param {D1Database} d1 */
async function checkedRecord(d1) {
  try {
    const [[[text]]] = await batch(d1, [[PLAN.sql.checkCache]]);
    if (text === null) return null;
    const [mode, id, epoch, untrusted] = JSON.parse(text);
    return { mode, id, epoch, untrusted };
  } catch (error) {
    if (!isError("noControlTables", error)) throw error;
    await createControlTables(d1);
    return null;
  }
}
