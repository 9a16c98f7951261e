import { isWellFormed, joinBytes, toBytes } from "./entries.js";
import { RULES } from "./rules.js";

// KV's own checks, in its own words, for the modes in which KV is not asked first.

/**
 * @param {string} operation
 * @param {string} said
 */
export function kvError(operation, said) {
  return new Error(`KV ${operation} failed: ${said}`);
}

/**
 * @param {string} operation
 * @param {string} key
 */
export function checkKeyLength(operation, key) {
  const { keyBytes } = RULES.limits;
  const size = toBytes(key).length;
  if (size > keyBytes) {
    const said = `414 UTF-8 encoded length of ${size} exceeds key length limit of ${keyBytes}.`;
    throw kvError(operation, said);
  }
}

/**
 * @param {string} operation
 * @param {string} key
 */
export function checkKey(operation, key) {
  if (key === "") throw new TypeError("Key name cannot be empty.");
  if (key === "." || key === "..") throw new TypeError(`"${key}" is not allowed as a key name.`);
  if (!isWellFormed(key)) throw kvError(operation, "400 Could not URL-decode key name");
  checkKeyLength(operation, key);
}

/**
 * @param {string[]} keys
 * @param {string} type
 */
export function checkBulk(keys, type) {
  const { bulkKeys } = RULES.limits;
  const refuse = (/** @type {string} */ said) => kvError("GET_BULK", `400 ${said}`);
  if (type !== "text" && type !== "json") {
    throw refuse(`"${type}" is not a valid type. Use "json" or "text"`);
  }
  if (keys.length > bulkKeys) throw refuse(`You can request a maximum of ${bulkKeys} keys`);
  for (const key of keys) {
    if (key === "") throw refuse("Key names must not be empty");
    if (key === "." || key === "..")
      throw refuse(`Illegal key name "${key}". Please use a different name.`);
    checkKeyLength("GET_BULK", key);
  }
}

/**
 * @param {string} operation
 * @param {number | undefined} seconds
 */
export function checkCacheTtl(operation, seconds) {
  const { shortestCacheTtl } = RULES.limits;
  if (seconds !== undefined && seconds < shortestCacheTtl) {
    const advice = `Cache TTL must be at least ${shortestCacheTtl}.`;
    throw kvError(operation, `400 Invalid cache_ttl of ${seconds}. ${advice}`);
  }
}

/**
 * A put's value as bytes of its own. A stream can be read only once, and two stores need it.
 * @param {unknown} value
 * @returns {Promise<Uint8Array>}
 */
export async function bytesOf(value) {
  if (typeof value !== "object" || value === null) return toBytes(String(value));
  if (value instanceof ArrayBuffer) return new Uint8Array(value.slice(0));
  if (ArrayBuffer.isView(value)) {
    return new Uint8Array(value.buffer, value.byteOffset, value.byteLength).slice();
  }
  if (!(value instanceof ReadableStream)) {
    throw new TypeError(
      "KV put() accepts only strings, ArrayBuffers, ArrayBufferViews, and ReadableStreams as values.",
    );
  }
  const pieces = [];
  let size = 0;
  for await (const piece of value) {
    if (!(piece instanceof ArrayBuffer || ArrayBuffer.isView(piece))) {
      throw new TypeError("This ReadableStream did not return bytes.");
    }
    pieces.push(await bytesOf(piece));
    size += piece.byteLength;
    if (size > RULES.limits.valueBytes) break;
  }
  return joinBytes(pieces);
}

/**
 * @param {Uint8Array} bytes
 * @param {KVNamespacePutOptions} options
 * @returns {import("./entries.js").Entry}
 */
export function toEntry(bytes, options) {
  if (typeof options !== "object") {
    throw new TypeError(
      "Failed to execute 'put' on 'KvNamespace': parameter 3 is not of type 'PutOptions'.",
    );
  }
  const { metadataBytes, valueBytes } = RULES.limits;
  const expiration = expirationOf(options);
  const metadata = options.metadata == null ? null : (JSON.stringify(options.metadata) ?? null);
  const size = toBytes(metadata ?? "").length;
  if (size > metadataBytes) {
    throw kvError("PUT", `413 Metadata length of ${size} exceeds limit of ${metadataBytes}.`);
  }
  if (bytes.length > valueBytes) {
    throw kvError("PUT", `413 Value length of ${bytes.length} exceeds limit of ${valueBytes}.`);
  }
  return { bytes, metadata, expiration };
}

/** @param {KVNamespacePutOptions} options */
function expirationOf(options) {
  const { shortestTtl } = RULES.limits;
  const [expiration, ttl] = [toInt32(options.expiration), toInt32(options.expirationTtl)];
  const now = Math.floor(Date.now() / 1000);
  const refuse = (/** @type {string} */ said) => kvError("PUT", `400 Invalid ${said}`);
  if (ttl !== null) {
    if (ttl <= 0) throw refuse(`expiration_ttl of ${ttl}. Please specify integer greater than 0.`);
    if (ttl < shortestTtl) {
      throw refuse(`expiration_ttl of ${ttl}. Expiration TTL must be at least ${shortestTtl}.`);
    }
    return now + ttl;
  }
  if (expiration !== null && expiration < now + shortestTtl) {
    const advice =
      expiration <= now
        ? "Please specify integer greater than the current number of seconds since the UNIX epoch."
        : `Expiration times must be at least ${shortestTtl} seconds in the future.`;
    throw refuse(`expiration of ${expiration}. ${advice}`);
  }
  return expiration;
}

/** @param {unknown} value */
function toInt32(value) {
  if (value === undefined) return null;
  const number = Math.trunc(Number(value)) || 0;
  if (number !== (number | 0)) {
    throw new TypeError(
      "Value out of range. Must be between -2147483648 and 2147483647 (inclusive).",
    );
  }
  return number;
}
