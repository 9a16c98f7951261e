import { before, guarded, LAYER, report, storesOf, UNWRAPPED, unwrapped } from "./call.js";
import { isInternal, route } from "./entries.js";
import { list } from "./list.js";
import { PLAN } from "./plan.js";
import { pushEarly } from "./push.js";
import { getMany, getOne } from "./reads.js";
import { writeEntry } from "./rows.js";
import { RULES } from "./rules.js";
import { bytesOf, checkKey, toEntry } from "./validate.js";
import { locate, withPlan } from "./waves.js";

/**
 * @typedef {import("./call.js").Stores} Stores
 * @typedef {import("./waves.js").Wave} Wave
 * @typedef {import("./entries.js").Entry} Entry
 * @typedef {import("./reads.js").Getter} Getter
 */

/**
 * A KVNamespace that follows the migration's mode. Use it wherever the binding was used.
 * @param {Record<string, any>} env
 * @param {import("./call.js").Context} [ctx]
 * @param {{ kv?: KVNamespace }} [options] `kv` is another migration's wrapper to build on.
 * @returns {KVNamespace}
 */
export function wrap(env, ctx, options = {}) {
  const stores = storesOf(env, ctx, options.kv);
  const getter =
    (/** @type {Getter} */ method) => (/** @type {any} */ key, /** @type {any} */ how) =>
      Array.isArray(key)
        ? getMany(stores, method, key.map(String), how)
        : getOne(stores, method, String(key), how);
  return /** @type {any} */ ({
    [UNWRAPPED]: unwrapped(stores.kv),
    [LAYER]: {
      name: PLAN.name,
      inner: stores.kv,
      around: (/** @type {KVNamespace} */ kv) => wrap(env, ctx, { kv }),
    },
    get: getter("get"),
    getWithMetadata: getter("getWithMetadata"),
    list: (/** @type {any} */ how) => list(stores, how ?? {}),
    put: (/** @type {any} */ key, /** @type {any} */ value, /** @type {any} */ how) =>
      put(stores, String(key), value, how ?? {}),
    delete: (/** @type {any} */ key) => remove(stores, String(key)),
  });
}

/**
 * @param {Stores} stores
 * @param {string} key
 * @param {any} value
 * @param {KVNamespacePutOptions} how
 * @returns {Promise<void>}
 */
async function put(stores, key, value, how) {
  // A stream is read before the clock starts, since an upload can be slow. A kept key's is not held.
  if (value instanceof ReadableStream && (await locate(stores, [writable(key)])).length > 0)
    return put(stores, key, await bytesOf(value), how);
  const began = Date.now();
  const [place] = await locate(stores, [writable(key)]);
  if (!place) return stores.kv.put(key, value, how);
  checkKey("PUT", key);
  const bytes = await bytesOf(value);
  const entry = toEntry(bytes, how);
  const options = {
    ...how,
    ...(entry.metadata === null ? {} : { metadata: JSON.parse(entry.metadata) }),
  };
  return write(stores, place, entry, began, () => stores.kv.put(key, bytes, options));
}

/**
 * @param {Stores} stores
 * @param {string} key
 */
async function remove(stores, key) {
  const began = Date.now();
  const [place] = await locate(stores, [writable(key)]);
  if (!place) return stores.kv.delete(key);
  checkKey("DELETE", key);
  return write(stores, place, null, began, () => stores.kv.delete(key));
}

/**
 * A key that a visitor chose must not be able to change the mode.
 * @param {string} key
 */
function writable(key) {
  if (isInternal(key))
    throw new TypeError(`Keys that begin with ${RULES.internalPrefix} are reserved.`);
  return key;
}

/**
 * @param {Stores} stores
 * @param {import("./waves.js").Place} place
 * @param {Entry | null} entry
 * @param {number} began
 * @param {() => Promise<void>} writeKv
 */
async function write(stores, { key, wave, mode, plan }, entry, began, writeKv) {
  const { writes, mirror } = mode;
  const isFirst = writes[0] === "D1";
  const isOnly = isFirst && !mirror;
  /** @type {Record<import("./rules.js").Store, () => Promise<void>>} */
  const writeTo = {
    KV: () => before(began + plan.deadlineMs, writeKv),
    D1: () =>
      withPlan(stores, wave, async (planned) => {
        const found = route(planned.plan, key);
        if (!found && isFirst) await writeTo.KV(); // a newer plan leaves the key in KV
        // A query family's keys follow from the tables, so D1 has nothing to store for them.
        if (found?.family.kind === "table")
          await writeEntry(planned, found, entry, { began, isFirst, isOnly });
      }),
  };
  for (const store of writes) await writeTo[store]();
  try {
    if (mirror) await writeTo[mirror]();
  } catch (error) {
    report(`a mirror write to ${mirror} failed`, error);
    if (mirror === "KV") await explainTheDifference(stores, wave, key);
  }
  if (!(mode.isCache && plan.writesThrough)) return;
  // D1 has the write, and the key is dirty, so the relay makes up for a failure here.
  await before(began + plan.deadlineMs, () =>
    withPlan(stores, wave, (planned) => pushEarly(planned, [key], began)),
  ).catch((error) => report("could not write through to KV", error));
}

/**
 * Marks a key that KV may lack, so that no comparison takes it for a conflict. Nothing is lost if
 * this fails.
 * @param {Stores} stores
 * @param {Wave} wave
 * @param {string} key
 */
async function explainTheDifference(stores, wave, key) {
  const done = withPlan(stores, wave, (planned) =>
    before(Date.now() + planned.plan.deadlineMs / 4, () =>
      guarded(planned, [[planned.plan.sql.markUnmirrored, key]]),
    ),
  ).catch((error) => report("could not journal that failure", error));
  if (stores.ctx) stores.ctx.waitUntil(done);
  else await done;
}
