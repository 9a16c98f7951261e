import { BUILD } from "./build.js";
import { batch, each, isError, report, unwrapped } from "./call.js";
import { before } from "./deadlines.js";
import { PLAN } from "./plan.js";
import { areOneMigration, createTables, hasTraces } from "./records.js";
import { RULES } from "./rules.js";
import { withPlan } from "./waves.js";

/**
 * @typedef {import("./call.js").Stores} Stores
 * @typedef {{ mode: number, id?: string | null, epoch?: number }} Copy KV's copy of the record.
 */

/**
 * The relay's health check. If the cache cannot be trusted, it moves reads back to D1, which is
 * always safe. It gives false then, and the relay must push nothing.
 *
 * It writes to neither store for the other's sake unless both show that they belong together,
 * since another environment may share just one of them.
 * @param {Stores} stores
 * @param {import("./waves.js").Wave} wave
 * @param {import("./plan.js").Outline} outline
 */
export async function keepsTheCache(stores, wave, { deadlineMs }) {
  const { kv, d1 } = stores;
  // These statements hold only the wave's name, so the first wave needs no plan from a restored D1.
  const { sql } = wave.number === 1 ? PLAN : await withPlan(stores, wave, async ({ plan }) => plan);
  const [deadline, modeKey] = [Date.now() + deadlineMs, RULES.modeKeyPrefix + wave.name];
  // KV is read first, so that its copy is ahead of the record only if D1 has gone back.
  const text = await before(deadline - deadlineMs / 2, () => unwrapped(kv).get(modeKey)).catch(
    (error) => report("the relay could not read KV's copy of the mode", error),
  );
  /** @type {Copy | null} */
  const copy = text ? JSON.parse(text) : null;
  let record = await checkedRecord(d1, sql.checkCache);
  if (record?.mode === RULES.cacheMode && record.untrusted) {
    await batch(d1, each(sql.stepOutOfCache));
    record = await checkedRecord(d1, sql.checkCache);
  }
  wave.inD1 = record;
  if (!copy || !(record ? areOneMigration(copy, record) : await hasTraces(d1, wave))) {
    if ([copy?.mode, record?.mode].includes(RULES.cacheMode))
      report("the relay pushed nothing", "KV and D1 do not have one record; run `kvd1 status`");
    return false;
  }
  const { epoch = 0 } = copy;
  const current = record && record.epoch >= epoch ? record : null;
  if (current?.mode === RULES.cacheMode) return true;
  if (copy.mode === RULES.cacheMode && (!current || current.mode === RULES.modeWithoutCache)) {
    await batch(d1, [[sql.readMisfits, "[]"]]); // throws if D1 could not serve either
    const moved = { ...copy, mode: RULES.modeWithoutCache, epoch: current?.epoch ?? epoch + 1 };
    await before(deadline, () => unwrapped(kv).put(modeKey, JSON.stringify(moved))).then(
      () => report("reads have moved from the cache to D1", "run `kvd1 status`"),
      (error) => report("the relay could not move reads from the cache to D1", error),
    );
  }
  return false;
}

/**
 * @param {D1Database} d1
 * @param {string} query
 */
async function checkedRecord(d1, query) {
  try {
    const [[[text]]] = await batch(d1, [[query]]);
    if (text === null) return null;
    const [mode, id, epoch, untrusted] = JSON.parse(text);
    return { mode, id, epoch, untrusted };
  } catch (error) {
    if (!isError("noControlTables", error)) throw error;
    await createTables(d1, BUILD.createControlTables);
    return null;
  }
}
