import { before, report, storesOf } from "./call.js";
import { isInternal, route } from "./entries.js";
import { list } from "./list.js";
import { currentMode, UNWRAPPED, unwrapped } from "./mode.js";
import { PLAN } from "./plan.js";
import { readEntries, writeEntry } from "./rows.js";
import { RULES } from "./rules.js";
import { bytesOf, checkBulk, checkCacheTtl, checkKey, kvError, toEntry } from "./validate.js";

/**
 * @typedef {import("./call.js").Stores} Stores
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
  const found = route(key);
  let entry;
  if (found && (await currentMode(stores)).reads === "D1") {
    checkKey("GET", key);
    checkCacheTtl("GET", how?.cacheTtl);
    entry = (await readEntries(stores.d1, [found])).get(key);
    if (entry instanceof Error) throw entry;
  } else if (!isInternal(key)) {
    return /** @type {any} */ (stores.kv)[method](key, how);
  }
  const value = entry ? asType(entry.bytes, typeOf(how)) : null;
  if (method === "get") return value;
  return { value, metadata: JSON.parse(entry?.metadata ?? "null"), cacheStatus: null };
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
  const routes = [...new Set(keys)].flatMap((key) => route(key) ?? []);
  const fromKv = async (/** @type {string[]} */ names) => {
    const values = await /** @type {any} */ (stores.kv)[method](names, how);
    for (const name of names) if (isInternal(name)) values.set(name, null);
    return values;
  };
  if (routes.length === 0 || (await currentMode(stores)).reads === "KV") return fromKv(keys);
  const type = typeOf(how);
  checkBulk(keys, type);
  checkCacheTtl("GET_BULK", how?.cacheTtl);
  const staying = keys.filter((key) => !route(key));
  const [entries, others] = await Promise.all([
    readEntries(stores.d1, routes),
    staying.length > 0 ? fromKv(staying) : new Map(),
  ]);
  const values = new Map();
  for (const key of keys) {
    const entry = entries.get(key);
    if (entry instanceof Error) throw entry;
    const value = entry && bulkValue(entry.bytes, type);
    const described =
      method === "get" ? value : { value, metadata: JSON.parse(entry?.metadata ?? "null") };
    if (entry || route(key)) values.set(key, entry ? described : null);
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
 */
async function put(stores, key, value, how) {
  const found = route(writable(key));
  if (!found) return stores.kv.put(key, value, how);
  checkKey("PUT", key);
  const bytes = await bytesOf(value); // before the clock starts: an upload can be slow
  const entry = toEntry(bytes, how);
  const options = {
    ...how,
    ...(entry.metadata === null ? {} : { metadata: JSON.parse(entry.metadata) }),
  };
  return write(stores, found, entry, () => stores.kv.put(key, bytes, options));
}

/**
 * @param {Stores} stores
 * @param {string} key
 */
async function remove(stores, key) {
  const found = route(writable(key));
  if (!found) return stores.kv.delete(key);
  checkKey("DELETE", key);
  return write(stores, found, null, () => stores.kv.delete(key));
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
 * @param {import("./entries.js").Route} found
 * @param {import("./entries.js").Entry | null} entry
 * @param {() => Promise<void>} writeKv
 */
async function write(stores, found, entry, writeKv) {
  const began = Date.now();
  const { writes, mirror } = await currentMode(stores);
  const writeTo = {
    KV: () => before(began + PLAN.deadlineMs, writeKv),
    D1: async () => {
      // A query family's keys follow from the tables, so D1 has nothing to store for them.
      if (found.family.kind === "table")
        await writeEntry(stores.d1, found, entry, { began, isFirst: writes[0] === "D1" });
    },
  };
  for (const store of writes) await writeTo[store]();
  if (mirror)
    await writeTo[mirror]().catch((error) => report(`a mirror write to ${mirror} failed`, error));
}
