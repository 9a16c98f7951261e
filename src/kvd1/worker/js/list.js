import { batch } from "./call.js";
import {
  compareKeys,
  decode,
  isAlive,
  isInternal,
  partsOf,
  route,
  toBase64,
  toBytes,
  toText,
} from "./entries.js";
import { currentMode } from "./mode.js";
import { PLAN } from "./plan.js";
import { RULES } from "./rules.js";
import { checkKeyLength, kvError } from "./validate.js";

/**
 * @typedef {KVNamespaceListKey<unknown>} Listed
 * @typedef {{ after: string, kv?: string, behind?: boolean }} Place
 *   The last key given, a KV cursor at or before it, and whether that cursor has keys to skip.
 * @typedef {{ keys: Listed[], upTo: string | null }} Stretch Every key up to `upTo`, or to the end.
 */

const CURSOR = "kvd1.";
const MOST_ROUNDS = 20; // then a short page is returned, as KV may do too

/**
 * Merges KV's keys with those of each family and the misfits. The cursor holds the last key, so
 * it stays valid when the mode changes between two pages.
 * @param {import("./call.js").Stores} stores
 * @param {KVNamespaceListOptions} options
 * @returns {Promise<KVNamespaceListResult<unknown>>}
 */
export async function list(stores, options) {
  const { listKeys } = RULES.limits;
  const prefix = String(options.prefix ?? "");
  const limit = (options.limit ?? 0) >= 1 ? Math.trunc(options.limit ?? 0) : listKeys;
  if (limit > listKeys) {
    const advice = `Please specify an integer less than ${listKeys}.`;
    throw kvError("GET", `400 Invalid key_count_limit of ${limit}. ${advice}`);
  }
  checkKeyLength("GET", prefix);
  const families = PLAN.families.filter((f) => f.kind !== "keep" && overlaps(f.prefix, prefix));
  const fromD1 = families.length > 0 && (await currentMode(stores)).reads === "D1";
  const place = readCursor(options.cursor);
  /** @type {Listed[]} */
  const keys = [];
  for (let round = 0; round < MOST_ROUNDS; round++) {
    const wanted = limit - keys.length;
    const [page, rows] = await Promise.all([
      fromD1 && isAllMoved(prefix) ? null : kvPage(stores.kv, prefix, place, fromD1, wanted),
      fromD1 ? d1Stretches(stores.d1, families, prefix, place.after, wanted + 2) : [],
    ]);
    const stretches = page ? [...rows, page] : rows;
    const horizon = stretches.map(({ upTo }) => upTo).reduce(earlier, null);
    const found = merge(stretches, place.after, horizon);
    keys.push(...found.slice(0, wanted));
    if (horizon === null && found.length <= wanted)
      return { keys, list_complete: true, cacheStatus: null };
    const reached = found.length >= wanted ? found[wanted - 1].name : (horizon ?? "");
    if (compareKeys(reached, place.after) > 0) place.after = reached;
    if (page?.next && compareKeys(page.upTo ?? "", place.after) <= 0) place.kv = page.next;
    if (keys.length === limit) break;
  }
  const cursor = CURSOR + toBase64(toBytes(JSON.stringify(place)));
  return { keys, list_complete: false, cursor, cacheStatus: null };
}

/**
 * @param {string} a
 * @param {string} b
 */
function overlaps(a, b) {
  return a.startsWith(b) || b.startsWith(a);
}

/**
 * Whether no key with this prefix can be in KV, so that listing it needs no KV call.
 * @param {string} prefix
 */
function isAllMoved(prefix) {
  for (const family of PLAN.families) {
    if (family.kind === "keep" && overlaps(family.prefix, prefix)) return false;
    if (family.open && partsOf(family, prefix)) return true;
  }
  return false;
}

/**
 * @param {string | null} a
 * @param {string | null} b
 */
function earlier(a, b) {
  return a === null || (b !== null && compareKeys(b, a) < 0) ? b : a;
}

/**
 * @param {string | null | undefined} cursor
 * @returns {Place}
 */
function readCursor(cursor) {
  // One from before the wrapper was deployed is KV's own.
  if (!cursor?.startsWith(CURSOR)) return { after: "", kv: cursor || undefined };
  try {
    const { after, kv, behind } = JSON.parse(
      toText(decode(cursor.slice(CURSOR.length), "base64")) ?? "",
    );
    return { after: after.toString(), kv, behind };
  } catch {
    throw kvError("GET", "400 Invalid cursor");
  }
}

/**
 * @param {Stretch[]} stretches Where two have a key, the first wins.
 * @param {string} after
 * @param {string | null} horizon
 */
function merge(stretches, after, horizon) {
  const byName = new Map(
    stretches.toReversed().flatMap(({ keys }) => keys.map((key) => [key.name, key])),
  );
  return [...byName.values()]
    .filter(({ name }) => compareKeys(name, after) > 0 && compareKeys(name, horizon ?? name) <= 0)
    .filter(({ expiration }) => isAlive(expiration ?? null))
    .sort((a, b) => compareKeys(a.name, b.name));
}

/**
 * @param {KVNamespace} kv
 * @param {string} prefix
 * @param {Place} place
 * @param {boolean} fromD1 Whether the moved keys that KV still holds are out of date.
 * @param {number} wanted
 * @returns {Promise<Stretch & { next?: string }>}
 */
async function kvPage(kv, prefix, place, fromD1, wanted) {
  // If some keys will be skipped, a full page saves calls. If none will, a page of just the wanted
  // size ends where this one does, so KV's next cursor is the place to go on from.
  const skips = fromD1 || (place.after !== "" && !place.kv) || place.behind;
  const page = await kv.list({
    prefix,
    cursor: place.kv,
    limit: skips ? RULES.limits.listKeys : wanted,
  });
  place.behind = fromD1 || page.keys.some(({ name }) => compareKeys(name, place.after) <= 0);
  const keys = page.keys.filter(({ name }) => !isInternal(name) && !(fromD1 && route(name)));
  if (page.list_complete) return { keys, upTo: null };
  return { keys, upTo: page.keys.at(-1)?.name ?? "", next: page.cursor };
}

/**
 * @param {D1Database} d1
 * @param {import("./plan.js").Family[]} families
 * @param {string} prefix
 * @param {string} after
 * @param {number} limit
 * @returns {Promise<Stretch[]>}
 */
async function d1Stretches(d1, families, prefix, after, limit) {
  const from = compareKeys(after, prefix) > 0 ? after : prefix;
  const bounds = (/** @type {string} */ own) =>
    JSON.stringify([
      from.startsWith(own) ? from.slice(own.length) : "",
      limit,
      prefix.slice(own.length),
    ]);
  const ahead = families.filter(
    (f) => from.startsWith(f.prefix) || compareKeys(from, f.prefix) < 0,
  );
  /** @type {import("./call.js").Statement[]} */
  const queries = ahead.map((family) => [family.sql.list, bounds(family.prefix)]);
  const results = await batch(d1, [[PLAN.sql.listMisfits, bounds("")], ...queries]);
  return results.map((rows, index) => ({
    upTo: rows.length < limit ? null : rows[limit - 1][0],
    keys: rows
      .filter(([name]) => (index === 0 ? route(name) : route(name)?.family === ahead[index - 1]))
      .map(([name, metadata, expiration]) => ({
        name,
        ...(expiration === null ? {} : { expiration }),
        ...(metadata === null ? {} : { metadata: JSON.parse(metadata) }),
      })),
  }));
}
