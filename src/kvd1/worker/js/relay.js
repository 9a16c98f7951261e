import { keepsTheCache } from "./cache.js";
import { before, each, guarded, isError, report, storesOf } from "./call.js";
import { route } from "./entries.js";
import { readEntries } from "./rows.js";
import { RULES } from "./rules.js";
import { allWaves, withPlan } from "./waves.js";

/** @typedef {import("./call.js").Planned} Planned */

const RELAY_KEYS = 50; // per renewal of the lease

/**
 * In cache mode, pushes D1's changes to KV, as `kvd1 sync` does. Call it from a cron trigger.
 * It holds a lease, so relays may overlap; `busy` says that this one did not get it.
 * @param {Record<string, any>} env
 * @param {{ limit?: number }} [options] The most keys to push, each of which is a KV call.
 * @returns {Promise<{ pushed: number, failed: number, busy: boolean }>}
 */
export async function relay(env, { limit = 500 } = {}) {
  const stores = storesOf(env);
  const done = { pushed: 0, failed: 0, busy: true };
  for (const { wave, plan } of await allWaves(stores)) {
    if (!(await keepsTheCache(stores, wave, plan))) continue;
    const token = crypto.randomUUID();
    const own = await withPlan(stores, wave, (planned) => relayWave(planned, token, limit));
    done.pushed += own.pushed;
    done.failed += own.failed;
    done.busy &&= own.busy;
  }
  return done;
}

/**
 * @param {Planned} planned
 * @param {string} token Names this relay in the lease.
 * @param {number} limit
 */
async function relayWave(planned, token, limit) {
  const { kv, plan } = planned;
  const done = { pushed: 0, failed: 0, busy: false };
  const [[lease]] = await guarded(planned, [[plan.sql.acquireLease, token]]);
  if (!lease) return { ...done, busy: true };
  if (lease[0] && plan.sql.refreshAnswers.length > 0)
    await guarded(planned, each(plan.sql.refreshAnswers));
  let after = "";
  for (let left = limit; left > 0; left -= RELAY_KEYS) {
    const size = Math.min(left, RELAY_KEYS);
    const [dirty] = await guarded(planned, [[plan.sql.waiting, after, String(size)]]);
    if (dirty.length === 0) break;
    const entries = await readDirty(
      planned,
      dirty.flatMap(([key]) => route(plan, key) ?? []),
    );
    const deadline = Date.now() + plan.deadlineMs;
    const [[held]] = await guarded(planned, [[plan.sql.renewLease, token]]);
    if (!held) return { ...done, busy: true };
    const outcomes = await Promise.all(
      // A row's key may belong to no moved family.
      dirty.map(([key]) =>
        route(plan, key) ? push(kv, key, entries.get(key), deadline) : "pushed",
      ),
    );
    const having = (/** @type {string} */ outcome) =>
      dirty.filter((_, n) => outcomes[n] === outcome);
    await guarded(planned, [
      [plan.sql.markPushed, JSON.stringify(having("pushed")), String(RULES.dirty.clean)],
      [plan.sql.markPushed, JSON.stringify(having("stuck")), String(RULES.dirty.stuck)],
    ]);
    done.pushed += having("pushed").length;
    done.failed += dirty.length - having("pushed").length;
    // A write that failed may still land, so the lease must run out before anyone pushes again.
    if (outcomes.includes("failed")) return done;
    if (dirty.length < size) break;
    after = dirty[size - 1][0];
  }
  await guarded(planned, [[plan.sql.pruneJournal], [plan.sql.releaseLease, token]]);
  return done;
}

/**
 * One entry too large for D1 to rebuild must not hold up the others.
 * @param {Planned} planned
 * @param {import("./entries.js").Route[]} routes
 * @returns {ReturnType<typeof readEntries>}
 */
async function readDirty(planned, routes) {
  try {
    return await readEntries(planned, routes, true);
  } catch (error) {
    if (!isError("tooBig", error)) throw error;
    if (routes.length === 1) return new Map([[routes[0].key, new Error("too large to rebuild")]]);
    const halves = [routes.slice(0, routes.length >> 1), routes.slice(routes.length >> 1)];
    return new Map([
      ...(await readDirty(planned, halves[0])),
      ...(await readDirty(planned, halves[1])),
    ]);
  }
}

/**
 * @param {KVNamespace} kv
 * @param {string} key
 * @param {import("./entries.js").Entry | Error | undefined} entry
 * @param {number} deadline
 */
async function push(kv, key, entry, deadline) {
  try {
    if (entry instanceof Error) throw entry;
    await before(deadline, async () => {
      if (!entry) return kv.delete(key);
      const earliest = Math.floor(Date.now() / 1000) + RULES.limits.shortestLife;
      return kv.put(key, entry.bytes, {
        ...(entry.metadata === null ? {} : { metadata: JSON.parse(entry.metadata) }),
        ...(entry.expiration === null ? {} : { expiration: Math.max(entry.expiration, earliest) }),
      });
    });
    return "pushed";
  } catch (error) {
    report("the relay could not push a key", error);
    return entry instanceof Error || isError("kvNeverAccepts", error) ? "stuck" : "failed";
  }
}
