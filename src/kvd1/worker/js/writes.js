import { guarded, report } from "./call.js";
import { before, endsWithin } from "./deadlines.js";
import { isInternal, route } from "./entries.js";
import { pushEarly } from "./push.js";
import { writeEntry } from "./rows.js";
import { RULES } from "./rules.js";
import { bytesOf, checkKey, toEntry } from "./validate.js";
import { locate, withPlan } from "./waves.js";

/**
 * @typedef {import("./call.js").Stores} Stores
 * @typedef {import("./waves.js").Place} Place
 * @typedef {import("./entries.js").Entry} Entry
 */

/**
 * @param {Stores} stores
 * @param {string} key
 * @param {any} value
 * @param {KVNamespacePutOptions} how
 * @returns {Promise<void>}
 */
export async function put(stores, key, value, how) {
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
export async function remove(stores, key) {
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
 * @param {Place} place
 * @param {Entry | null} entry
 * @param {number} began
 * @param {() => Promise<void>} writeKv
 */
async function write(stores, place, entry, began, writeKv) {
  const { key, wave, mode, plan } = place;
  const { writes, mirror } = mode;
  const isFirst = writes[0] === "D1";
  const call = { began, isFirst, isOnly: isFirst && !mirror, hasReturned: false, retries: 0 };
  /** @type {Record<import("./rules.js").Store, () => Promise<void>>} */
  const writeTo = {
    KV: () => before(began + plan.deadlineMs, writeKv),
    D1: () =>
      withPlan(stores, wave, async (planned) => {
        const found = route(planned.plan, key);
        if (!found && isFirst) await writeTo.KV(); // a newer plan leaves the key in KV
        // A query family's keys follow from the tables, so D1 has nothing to store for them.
        if (found?.family.kind === "table") await writeEntry(planned, found, entry, call);
      }),
  };
  for (const store of writes) await writeTo[store]();
  if (mirror) await awaitMirror(stores, place, writeTo[mirror]());
  call.hasReturned = true;
  if (!(mode.isCache && plan.writesThrough)) return;
  // D1 has the write, and the key is dirty, so the relay makes up for a failure here.
  await before(began + plan.deadlineMs, () =>
    withPlan(stores, wave, (planned) => pushEarly(planned, [key], began)),
  ).catch((error) => report("could not write through to KV", error));
}

/**
 * The next write of the key should find this mirror write done, so the caller waits for it. But if
 * it hangs, it is left to `waitUntil`. It keeps its deadline there, so the CLI's waits still hold.
 * @param {Stores} stores
 * @param {Place} place
 * @param {Promise<void>} mirroring
 */
async function awaitMirror(stores, place, mirroring) {
  const [{ ctx }, { mode, plan }] = [stores, place];
  const succeeded = mirroring.then(
    () => true,
    (error) => report(`a mirror write to ${mode.mirror} failed`, error),
  );
  if (ctx && !(await endsWithin(plan.deadlineMs / 10, succeeded))) ctx.waitUntil(succeeded);
  else if (await succeeded) return;
  if (mode.mirror !== "KV") return;
  const marked = explainTheDifference(stores, place);
  if (ctx) ctx.waitUntil(marked);
  else await marked;
}

/**
 * Marks a key that KV may lack, so that no comparison takes it for a conflict. Nothing is lost if
 * this fails.
 * @param {Stores} stores
 * @param {Place} place
 */
function explainTheDifference(stores, { wave, key }) {
  return withPlan(stores, wave, (planned) =>
    before(Date.now() + planned.plan.deadlineMs / 4, () =>
      guarded(planned, [[planned.plan.sql.markUnmirrored, key]]),
    ),
  ).catch((error) => report("could not journal that failure", error));
}
