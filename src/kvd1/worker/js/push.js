import { abortedWith, each, guarded, isError, report, unwrapped } from "./call.js";
import { before, sleep } from "./deadlines.js";
import { route } from "./entries.js";
import { readEntries } from "./rows.js";
import { RULES } from "./rules.js";

/**
 * @typedef {import("./call.js").Planned} Planned
 * @typedef {import("./call.js").Statement} Statement
 * @typedef {import("./entries.js").Entry} Entry
 * @typedef {"pushed" | "failed" | "stuck"} Outcome A failed push may still land.
 *
 * @typedef {object} Push
 * @property {(keys: string[]) => Statement[]} permit Runs in the batch that reads the keys. Unless
 *   its first statement gives a row, nothing is pushed.
 * @property {() => number} deadline For the KV writes, asked just before that batch.
 * @property {boolean} isEarly Whether a writer pushes, and not the relay.
 */

/**
 * Sends keys from D1 to KV, in groups that a Worker can hold and that D1 can read.
 * @param {Planned} planned
 * @param {string[]} keys
 * @param {Push} how
 * @returns {AsyncGenerator<Map<string, Outcome> | null>} Null once it has no permit to go on.
 */
export async function* pushInGroups(planned, keys, how) {
  // A row's key may belong to no moved family. It is KV's own, so there is nothing to send.
  const routes = keys.flatMap((key) => route(planned.plan, key) ?? []);
  const deadline = how.deadline();
  let read;
  try {
    read = await readEntries(planned, routes, { first: how.permit(keys), kept: !how.isEarly });
  } catch (error) {
    const isTooLarge = isError("tooBig", error) || abortedWith(error)[0] === RULES.guards.large;
    const isOneRows = isError("aboutAnEntry", error) && abortedWith(error).length === 0;
    if (!isTooLarge && !isOneRows) throw error;
    if (keys.length > 1) {
      yield* pushInGroups(planned, keys.slice(0, keys.length >> 1), how);
      yield* pushInGroups(planned, keys.slice(keys.length >> 1), how);
      return;
    }
    const unreadable = new Error("its rows are too large, or make no entry");
    const [first] = await guarded(planned, how.permit(keys));
    read = { first, entries: new Map([[keys[0], unreadable]]) };
  }
  if (read.first.length === 0) return yield null;
  const outcomes = keys.map(async (key) => {
    const isMoved = routes.some((found) => found.key === key);
    const outcome = isMoved
      ? await pushOne(planned, key, read.entries.get(key), deadline, how)
      : "pushed";
    return /** @type {[string, Outcome]} */ ([key, outcome]);
  });
  yield new Map(await Promise.all(outcomes));
}

/**
 * Pushes keys before the relay does, and leaves them dirty for it. Gives those that it did not.
 * @param {Planned} planned
 * @param {string[]} keys
 * @param {number} began When the call did.
 */
export async function pushEarly(planned, keys, began) {
  const { sql, deadlineMs } = planned.plan;
  const how = {
    permit: (/** @type {string[]} */ some) => each(sql.markEarly, JSON.stringify(some)),
    deadline: () => began + deadlineMs,
    isEarly: true,
  };
  const left = new Set(keys);
  for await (const outcomes of pushInGroups(planned, keys, how))
    for (const [key, outcome] of outcomes ?? []) if (outcome === "pushed") left.delete(key);
  return [...left];
}

/**
 * A cache that cannot hold the right value holds none, so a key that is stuck is deleted from KV.
 * @param {Planned} planned
 * @param {string} key
 * @param {Entry | Error | undefined} entry
 * @param {number} deadline
 * @param {Push} how
 * @returns {Promise<Outcome>}
 */
async function pushOne({ kv, plan }, key, entry, deadline, { isEarly }) {
  const send = async (/** @type {Entry | undefined} */ sent) => {
    const attempt = () => before(deadline, () => sendToKv(unwrapped(kv), key, sent));
    await attempt().catch(async (error) => {
      // A sign-in and its logout can come within the second that KV wants between two writes.
      if (!isEarly || !isError("kvTooSoon", error)) throw error;
      await sleep(RULES.limits.writeIntervalMs);
      await attempt();
    });
  };
  try {
    if (entry instanceof Error) throw entry;
    if (entry?.metadata && roundsANumber(entry.metadata))
      throw new TypeError("metadata holds a number that KV would round");
    // KV would keep it for a minute at least, and a miss is answered from D1.
    const isBrief = plan.asksOnMiss && secondsLeft(entry) < RULES.limits.shortestLife;
    await send(isBrief ? undefined : entry);
    return "pushed";
  } catch (error) {
    report("could not push a key", error);
    if (!(entry instanceof Error || isError("kvNeverAccepts", error))) return "failed";
  }
  return send(undefined).then(
    () => "stuck",
    (error) => (isError("kvNeverAccepts", error) ? "stuck" : "failed"),
  );
}

/** @param {Entry | undefined} entry */
function secondsLeft(entry) {
  return (entry?.expiration ?? Infinity) - Math.floor(Date.now() / 1000);
}

/**
 * @param {KVNamespace} kv
 * @param {string} key
 * @param {Entry | undefined} entry
 */
function sendToKv(kv, key, entry) {
  if (!entry) return kv.delete(key);
  /** @type {KVNamespacePutOptions} */
  const options = entry.metadata === null ? {} : { metadata: JSON.parse(entry.metadata) };
  if (entry.expiration !== null) {
    // KV refuses a time that is under a minute away when the request arrives, but no TTL of one.
    const left = secondsLeft(entry);
    if (left >= RULES.limits.shortestLife) options.expiration = entry.expiration;
    else options.expirationTtl = Math.max(left, RULES.limits.shortestTtl);
  }
  return kv.put(key, entry.bytes, options);
}

/** @param {string} json */
function roundsANumber(json) {
  const numbers = json.replace(/"(?:[^"\\]|\\.)*"/g, "").match(/-?\d[\d.eE+-]*/g) ?? [];
  return numbers.some(
    (text) =>
      !Number.isFinite(Number(text)) ||
      (/^-?\d+$/.test(text) && (text.length > 21 || BigInt(text) !== BigInt(Number(text)))),
  );
}
