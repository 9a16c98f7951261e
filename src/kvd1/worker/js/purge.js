import { guarded, isError, storesOf } from "./call.js";
import { deleteExpired, unjournalled } from "./deletes.js";
import { decode, packEntries, packKeys, route, routesIn, toBytes } from "./entries.js";
import { keepingReferrers } from "./referrers.js";
import { RULES } from "./rules.js";
import { allWaves, withPlan } from "./waves.js";

/**
 * @typedef {import("./entries.js").Route} Route
 * @typedef {import("./entries.js").Entry} Entry
 * @typedef {import("./call.js").Planned} Planned
 * @typedef {{ found: Route, entry: Entry, data: string }} Misfit `data` is the value as stored.
 */

const REFIT_KEYS = 200;
const REFIT_BATCHES = 25; // the free plan allows an invocation 50 D1 queries

/**
 * Deletes expired rows, which reads already ignore, and turns misfits that now fit into rows.
 * Call it from a cron trigger.
 * @param {Record<string, any>} env
 * @param {{ limit?: number }} [options] The most keys per family.
 * @returns {Promise<{ purged: number }>}
 */
export async function purge(env, { limit = 1000 } = {}) {
  const stores = storesOf(env);
  let purged = 0;
  for (const { wave, mode } of await allWaves(stores)) {
    if ([...mode.writes, mode.mirror].includes("D1"))
      purged += await withPlan(stores, wave, (planned) => purgeWave(planned, limit));
  }
  return { purged };
}

/**
 * @param {Planned} planned
 * @param {number} limit
 */
async function purgeWave(planned, limit) {
  let purged = 0;
  for (const family of planned.plan.families) {
    if (family.sql.expired)
      purged += await deleteExpired(planned, family, family.sql.expired, limit);
  }
  const [expired, sample] = await guarded(planned, [
    [planned.plan.sql.expiredMisfits, String(limit)],
    [planned.plan.sql.sampleMisfits, String(REFIT_KEYS)],
  ]);
  for (const family of planned.plan.families) {
    const routes = routesIn(planned.plan, family, expired);
    if (family.kind !== "table" || routes.length === 0) continue;
    const [chunks] = await guarded(planned, [[family.sql.purgeMisfits, packKeys(routes)]]);
    purged += new Set(chunks.flat()).size;
  }
  await refit(
    planned,
    sample.flatMap((row) => toMisfit(planned, row)),
  );
  return purged;
}

/**
 * @param {Planned} planned
 * @param {any[]} row
 * @returns {Misfit[]}
 */
function toMisfit({ plan }, [key, data, encoding, metadata, expiration]) {
  const found = route(plan, key);
  const entry = { bytes: decode(data, encoding), metadata, expiration };
  return found?.family.kind === "table" && !found.family.readonly ? [{ found, entry, data }] : [];
}

/**
 * Tries a family's misfits together, and halves a group that D1 refuses. It goes round, since one
 * misfit may refer to another.
 * @param {Planned} planned
 * @param {Misfit[]} misfits
 */
async function refit(planned, misfits) {
  let batches = REFIT_BATCHES;
  /** @type {(group: Misfit[]) => Promise<Misfit[]>} Gives those that are left. */
  const attempt = async (group) => {
    if (group.length === 0 || batches-- <= 0) return group;
    if (await becomeRows(planned, group)) return [];
    if (group.length === 1) return group;
    const half = group.length >> 1;
    return [...(await attempt(group.slice(0, half))), ...(await attempt(group.slice(half)))];
  };
  for (let left = misfits, earlier = Infinity; left.length < earlier; ) {
    const round = left;
    [earlier, left] = [round.length, []];
    for (const family of planned.plan.families)
      left.push(...(await attempt(round.filter(({ found }) => found.family === family))));
  }
}

/**
 * False if one of them does not fit, or has been replaced since it was read.
 * @param {Planned} planned
 * @param {Misfit[]} group Of one family.
 */
async function becomeRows(planned, group) {
  const { family } = group[0].found;
  const keys = group.map(({ found }) => found.key);
  const packed = packEntries(group.map(({ found, entry }) => [found, entry]));
  const asRead = JSON.stringify(
    group.map(({ found, entry, data }, n) => [
      n,
      found.key,
      data,
      entry.metadata,
      entry.expiration,
    ]),
  );
  if ([packed, asRead].some((text) => toBytes(text).length > RULES.limits.entryBytes)) return false;
  try {
    const deadline = Date.now() + planned.plan.deadlineMs;
    await keepingReferrers(planned, family, packed, family.sql.write, deadline, (writes, tables) =>
      unjournalled(planned, keys, tables, [
        [planned.plan.sql.misfitsGuard, asRead],
        [planned.plan.sql.deleteMisfits, JSON.stringify(keys)],
        ...writes,
      ]),
    );
    return true;
  } catch (error) {
    if (!isError("aboutAnEntry", error)) throw error;
    return false;
  }
}
