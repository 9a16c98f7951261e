import { before, guarded, report, storesOf, UNWRAPPED, unwrapped } from "./call.js";
import { isInternal, route } from "./entries.js";
import { list } from "./list.js";
import { readEntries, writeEntry } from "./rows.js";
import { RULES } from "./rules.js";
import { bytesOf, checkBulk, checkCacheTtl, checkKey, kvError, toEntry } from "./validate.js";
import { locate, withPlan } from "./waves.js";

/**
 * @typedef {import("./call.js").Stores} Stores
 * @typedef {import("./waves.js").Wave} Wave
 * @typedef {import("./entries.js").Entry} Entry
 * @typedef {"get" | "getWithMetadata"} Getter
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
    get: getter("get"),
    getWithMetadata: getter("getWithMetadata"),
    list: (/** @type {any} */ how) => list(stores, how ?? {}),
    put: (/** @type {any} */ key, /** @type {any} */ value, /** @type {any} */ how) =>
      put(stores, String(key), value, how ?? {}),
    delete: (/** @type {any} */ key) => remove(stores, String(key)),
  });
}

/** @param {any} how A type, or an object with one. */
function typeOf(how) {
  return (typeof how === "string" ? how : how?.type) ?? "text";
}

/**
 * @param {Stores} stores
 * @param {Getter} method
 * @param {string} key
 * @param {any} how
 */
async function getOne(stores, method, key, how) {
  const entries = await readFromD1(stores, [key], () => {
    checkKey("GET", key);
    checkCacheTtl("GET", how?.cacheTtl);
  });
  if (!entries.has(key) && !isInternal(key))
    return /** @type {any} */ (stores.kv)[method](key, how);
  const entry = entries.get(key);
  const value = entry ? asType(entry.bytes, typeOf(how)) : null;
  if (method === "get") return value;
  return { value, metadata: JSON.parse(entry?.metadata ?? "null"), cacheStatus: null };
}

/**
 * The entry, or null, of each of the keys that D1 serves. KV serves the others.
 * @param {Stores} stores
 * @param {string[]} keys
 * @param {() => void} check Refuses what KV would, if D1 is to be read.
 */
async function readFromD1(stores, keys, check) {
  /** @type {Map<Wave, string[]>} */
  const byWave = new Map();
  for (const { key, wave, mode } of await locate(stores, keys))
    if (mode.reads === "D1") byWave.set(wave, [...(byWave.get(wave) ?? []), key]);
  if (byWave.size > 0) check();
  /** @type {Map<string, Entry | null>} */
  const served = new Map();
  for (const [wave, own] of byWave) {
    await withPlan(stores, wave, async (planned) => {
      const routes = own.flatMap((key) => route(planned.plan, key) ?? []);
      const entries = await readEntries(planned, routes);
      for (const { key } of routes) {
        const entry = entries.get(key) ?? null;
        if (entry instanceof Error) throw entry;
        served.set(key, entry);
      }
    });
  }
  return served;
}

/**
 * @param {Uint8Array} bytes
 * @param {string} type
 */
function asType(bytes, type) {
  if (type === "arrayBuffer") return bytes.buffer;
  if (type === "stream") return new Response(bytes).body;
  if (type !== "text" && type !== "json") {
    const possible = 'Possible types are "text", "arrayBuffer", "json", and "stream".';
    throw new TypeError(`Unknown response type. ${possible}`);
  }
  const text = new TextDecoder("utf-8", { fatal: false, ignoreBOM: true }).decode(bytes);
  return type === "json" ? JSON.parse(text) : text;
}

/**
 * @param {Stores} stores
 * @param {Getter} method
 * @param {string[]} keys
 * @param {any} how
 * @returns {Promise<Map<string, unknown>>}
 */
async function getMany(stores, method, keys, how) {
  const fromKv = async (/** @type {string[]} */ names) => {
    const values = await /** @type {any} */ (stores.kv)[method](names, how);
    for (const name of names) if (isInternal(name)) values.set(name, null);
    return values;
  };
  const type = typeOf(how);
  const entries = await readFromD1(stores, keys, () => {
    checkBulk(keys, type);
    checkCacheTtl("GET_BULK", how?.cacheTtl);
  });
  if (entries.size === 0) return fromKv(keys);
  const staying = keys.filter((key) => !entries.has(key));
  const others = staying.length > 0 ? await fromKv(staying) : new Map();
  const values = new Map();
  for (const key of keys) {
    const entry = entries.get(key);
    const value = entry && bulkValue(entry.bytes, type);
    const described =
      method === "get" ? value : { value, metadata: JSON.parse(entry?.metadata ?? "null") };
    if (entries.has(key)) values.set(key, entry ? described : null);
    else if (others.has(key)) values.set(key, others.get(key));
  }
  return values;
}

/**
 * @param {Uint8Array} bytes
 * @param {string} type
 */
function bulkValue(bytes, type) {
  const text = new TextDecoder().decode(bytes); // drops a BOM, as KV's bulk read does
  try {
    return type === "json" ? JSON.parse(text) : text;
  } catch {
    const said = "400 At least one of the requested keys corresponds to a non-json value";
    throw kvError("GET_BULK", said);
  }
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
