import { isInternal } from "./entries.js";
import { readFromD1 } from "./gather.js";
import { offerToShadow } from "./shadow.js";
import { checkBulk, checkCacheTtl, checkKey, kvError } from "./validate.js";
import { locate } from "./waves.js";

/**
 * @typedef {import("./call.js").Stores} Stores
 * @typedef {import("./waves.js").Place} Place
 * @typedef {"get" | "getWithMetadata"} Getter
 */

/**
 * @param {Stores} stores
 * @param {Getter} method
 * @param {string} key
 * @param {any} how
 */
export async function getOne(stores, method, key, how) {
  const places = await locate(stores, [key]);
  const began = Date.now();
  const found = await readOne(stores, places, method, key, how);
  offerToShadow(stores, places, Date.now() - began);
  return found;
}

/**
 * @param {Stores} stores
 * @param {Place[]} places The key's, if it is moved.
 * @param {Getter} method
 * @param {string} key
 * @param {any} how
 */
async function readOne(stores, places, method, key, how) {
  if (places.some((place) => isReadFromD1(place, how))) {
    checkKey("GET", key);
    checkCacheTtl("GET", how?.cacheTtl);
  } else if (!isInternal(key)) {
    const found = await /** @type {any} */ (stores.kv)[method](key, how);
    if (!(places.some(asksOnMiss) && isMiss(method, found))) return found;
  }
  const entry = (await readFromD1(stores, places)).get(key);
  // A newer plan has left the key in KV.
  if (entry === undefined && !isInternal(key))
    return /** @type {any} */ (stores.kv)[method](key, how);
  const value = entry ? asType(entry.bytes, typeOf(how)) : null;
  if (method === "get") return value;
  return { value, metadata: JSON.parse(entry?.metadata ?? "null"), cacheStatus: null };
}

/**
 * @param {Stores} stores
 * @param {Getter} method
 * @param {string[]} keys
 * @param {any} how
 * @returns {Promise<Map<string, unknown>>}
 */
export async function getMany(stores, method, keys, how) {
  const [type, places] = [typeOf(how), await locate(stores, keys)];
  const served = places.filter((place) => isReadFromD1(place, how));
  if (served.length > 0) {
    checkBulk(keys, type);
    checkCacheTtl("GET_BULK", how?.cacheTtl);
  }
  const entries = await readFromD1(stores, served);
  const staying = keys.filter((key) => !entries.has(key));
  const asksKv = staying.length > 0 || keys.length === 0; // which KV refuses, in its own words
  const inKv = asksKv ? await /** @type {any} */ (stores.kv)[method](staying, how) : new Map();
  for (const key of staying) if (isInternal(key)) inKv.set(key, null);
  const missed = places.filter(
    (place) => asksOnMiss(place) && !entries.has(place.key) && isMiss(method, inKv.get(place.key)),
  );
  for (const [key, entry] of await readFromD1(stores, missed)) if (entry) entries.set(key, entry);
  offerToShadow(stores, places, null);
  if (entries.size === 0) return inKv;
  const values = new Map();
  for (const key of keys) {
    const entry = entries.get(key);
    const value = entry && bulkValue(entry.bytes, type);
    const described =
      method === "get" ? value : { value, metadata: JSON.parse(entry?.metadata ?? "null") };
    if (entries.has(key)) values.set(key, entry ? described : null);
    else if (inKv.has(key)) values.set(key, inKv.get(key));
  }
  return values;
}

/**
 * @param {Place} place
 * @param {any} how
 */
function isReadFromD1({ mode }, how) {
  return mode.reads === "D1" || (mode.isCache && how?.fresh);
}

/** @param {Place} place */
function asksOnMiss({ mode, plan }) {
  return mode.isCache && plan.asksOnMiss;
}

/**
 * @param {Getter} method
 * @param {any} found
 */
function isMiss(method, found) {
  return ((method === "get" ? found : found?.value) ?? null) === null;
}

/** @param {any} how A type, or an object with one. */
function typeOf(how) {
  return (typeof how === "string" ? how : how?.type) ?? "text";
}

/**
 * @param {Uint8Array} bytes
 * @param {string} type
 */
function asType(bytes, type) {
  if (type === "arrayBuffer") return bytes.slice().buffer; // two calls may share the bytes
  if (type === "stream") return new Response(bytes).body;
  if (type !== "text" && type !== "json") {
    const possible = 'Possible types are "text", "arrayBuffer", "json", and "stream".';
    throw new TypeError(`Unknown response type. ${possible}`);
  }
  const text = new TextDecoder("utf-8", { fatal: false, ignoreBOM: true }).decode(bytes);
  return type === "json" ? JSON.parse(text) : text;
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
