import { isError } from "./call.js";
import { route } from "./entries.js";
import { readEntries } from "./rows.js";
import { RULES } from "./rules.js";
import { withPlan } from "./waves.js";

/**
 * @typedef {import("./call.js").Stores} Stores
 * @typedef {import("./waves.js").Wave} Wave
 * @typedef {import("./entries.js").Entry} Entry
 * @typedef {Map<string, Entry | Error | null>} Read It lacks a key that a newer plan leaves in KV.
 * @typedef {{ keys: string[], read: Promise<Read> }} Gathering
 */

// Enough for calls that began together to arrive, through a few layers of async functions. Unlike
// a timer it takes no time, and lets no other request run.
const GATHERING_TICKS = 20;

/**
 * The entry, or null, of each key that is still moved. Reads that begin together share a batch.
 * @param {Stores} stores
 * @param {import("./waves.js").Place[]} places
 */
export async function readFromD1(stores, places) {
  /** @type {Map<string, Entry | null>} */
  const served = new Map();
  for (const wave of new Set(places.map((place) => place.wave))) {
    const keys = places.filter((place) => place.wave === wave).map(({ key }) => key);
    const read = await readTogether(stores, wave, keys);
    for (const key of keys) {
      const entry = read.get(key);
      if (entry instanceof Error) throw entry;
      if (entry !== undefined) served.set(key, entry);
    }
  }
  return served;
}

/**
 * @param {Stores} stores
 * @param {Wave} wave
 * @param {string[]} keys
 */
async function readTogether(stores, wave, keys) {
  const open = stores.shared.gatherings.get(wave);
  const hasRoom = open && open.keys.length + keys.length <= RULES.limits.bulkKeys;
  const gathering = hasRoom ? open : gather(stores, wave);
  gathering.keys.push(...keys);
  try {
    return await gathering.read;
  } catch (error) {
    // Another call's key or table may be the one at fault, or all may be too large together.
    const isAboutRows =
      isError("aboutAnEntry", error) || isError("tooBig", error) || isError("badStatement", error);
    if (!isAboutRows || gathering.keys.length === keys.length) throw error;
    return readKeys(stores, wave, keys);
  }
}

/**
 * @param {Stores} stores
 * @param {Wave} wave
 * @returns {Gathering}
 */
function gather(stores, wave) {
  const { gatherings } = stores.shared;
  /** @type {string[]} */
  const keys = [];
  const readLater = async () => {
    for (let tick = 0; tick < GATHERING_TICKS; tick++) await null;
    // A read that joined later would not see a write that came between.
    if (gatherings.get(wave)?.keys === keys) gatherings.delete(wave);
    return readKeys(stores, wave, [...new Set(keys)]);
  };
  const gathering = { keys, read: readLater() };
  gatherings.set(wave, gathering);
  return gathering;
}

/**
 * @param {Stores} stores
 * @param {Wave} wave
 * @param {string[]} keys
 * @returns {Promise<Read>}
 */
function readKeys(stores, wave, keys) {
  return withPlan(stores, wave, async (planned) => {
    const routes = keys.flatMap((key) => route(planned.plan, key) ?? []);
    const { entries } = await readEntries(planned, routes);
    return new Map(routes.map(({ key }) => [key, entries.get(key) ?? null]));
  });
}
