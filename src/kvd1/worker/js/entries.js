import { RULES } from "./rules.js";

/**
 * @typedef {import("./plan.js").Family} Family
 * @typedef {import("./plan.js").Keys} Keys
 * @typedef {{ key: string, family: Family, parts: string[] }} Route
 * @typedef {{ bytes: Uint8Array, metadata: string | null, expiration: number | null }} Entry
 */

const LONE_SURROGATE = /(\p{Surrogate})/u;
const encoder = new TextEncoder();
/** @type {WeakMap<Keys, RegExp>} */
const patterns = new WeakMap();

/** @param {string} key */
export function isInternal(key) {
  return key.startsWith(RULES.internalPrefix);
}

/**
 * The key's family, or null if the key stays in KV.
 * @template {Keys} F
 * @param {{ families: F[] }} plan
 * @param {string} key
 * @returns {{ key: string, family: F, parts: string[] } | null}
 */
export function route(plan, key) {
  for (const family of isInternal(key) ? [] : plan.families) {
    const parts = partsOf(family, key);
    if (parts) return family.kind === "keep" ? null : { key, family, parts };
  }
  return null;
}

/**
 * @param {Keys} family
 * @param {string} key
 */
export function partsOf(family, key) {
  const pattern = patterns.get(family) ?? new RegExp(family.pattern, "u");
  patterns.set(family, pattern);
  return pattern.exec(key)?.slice(1);
}

/**
 * @param {import("./plan.js").Plan} plan
 * @param {Family} family
 * @param {any[][]} rows Each begins with a key, which may be another family's.
 */
export function routesIn(plan, family, rows) {
  return rows.flatMap(([key]) => route(plan, String(key)) ?? []).filter((r) => r.family === family);
}

/** @param {Route[]} routes */
export function packKeys(routes) {
  return JSON.stringify(routes.map(({ key, parts }) => [0, key, parts]));
}

/** @param {[Route, Entry][]} entries Of one family. */
export function packEntries(entries) {
  const rows = entries.map(([{ key, parts, family }, { bytes, metadata, expiration }], index) => {
    const value = family.blob ? toHex(bytes) : toText(bytes);
    return [index, key, parts, value, metadata, expiration];
  });
  return JSON.stringify(rows);
}

/** @param {string} text */
export function isWellFormed(text) {
  return !LONE_SURROGATE.test(text);
}

/**
 * UTF-8, except that half a surrogate pair keeps its three bytes, as it does in KV.
 * @param {string} text
 */
export function toBytes(text) {
  if (isWellFormed(text)) return encoder.encode(text);
  const pieces = text.split(LONE_SURROGATE).map((piece, index) => {
    if (index % 2 === 0) return encoder.encode(piece);
    const unit = piece.charCodeAt(0);
    return Uint8Array.of(0xed, 0x80 | ((unit >> 6) & 0x3f), 0x80 | (unit & 0x3f));
  });
  return joinBytes(pieces);
}

/** @param {Uint8Array[]} pieces */
export function joinBytes(pieces) {
  const joined = new Uint8Array(pieces.reduce((size, piece) => size + piece.length, 0));
  let at = 0;
  for (const piece of pieces) {
    joined.set(piece, at);
    at += piece.length;
  }
  return joined;
}

/**
 * The bytes as text, or null if they are not UTF-8.
 * @param {Uint8Array} bytes
 */
export function toText(bytes) {
  try {
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes);
  } catch {
    return null;
  }
}

/** @param {Uint8Array} bytes */
function toHex(bytes) {
  const digits = new Uint8Array(bytes.length * 2);
  for (let at = 0; at < digits.length; at++) {
    const nibble = (bytes[at >> 1] >> (at % 2 ? 0 : 4)) & 15;
    digits[at] = nibble + (nibble < 10 ? 48 : 87);
  }
  return new TextDecoder().decode(digits);
}

/** @param {Uint8Array} bytes */
export function toBase64(bytes) {
  let binary = "";
  for (let at = 0; at < bytes.length; at += 8192) {
    binary += String.fromCharCode(...bytes.subarray(at, at + 8192));
  }
  return btoa(binary);
}

/**
 * @param {string} text
 * @param {string} encoding "text", "hex" or "base64"
 */
export function decode(text, encoding) {
  if (encoding === "text") return encoder.encode(text);
  const hex = encoding === "hex";
  const source = hex ? text : atob(text);
  const bytes = new Uint8Array(hex ? source.length / 2 : source.length);
  for (let at = 0; at < bytes.length; at++) {
    bytes[at] = hex ? Number.parseInt(source.slice(2 * at, 2 * at + 2), 16) : source.charCodeAt(at);
  }
  return bytes;
}

/** @param {number | null} expiration */
export function isAlive(expiration) {
  return expiration === null || expiration > Date.now() / 1000;
}

/**
 * Orders keys by their UTF-8 bytes, as KV does. JavaScript's own order is by UTF-16 units.
 * @param {string} a
 * @param {string} b
 */
export function compareKeys(a, b) {
  let at = 0;
  while (at < a.length && a[at] === b[at]) at++;
  return (a.codePointAt(at) ?? -1) - (b.codePointAt(at) ?? -1);
}
