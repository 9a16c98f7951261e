import { endsWithin } from "./deadlines.js";

/**
 * What the calls of one invocation share, since each invocation may make only so many queries.
 * It is not kept for the isolate: a request cannot rely on a promise that another one began.
 *
 * @typedef {import("./waves.js").Wave} Wave
 * @typedef {{ joinableUntil: number, done: Promise<void> }} Asking
 *
 * @typedef {object} Shared
 * @property {Map<Wave, Asking>} polls
 * @property {Map<Wave, Asking>} routes The same, for KV's copy alone.
 * @property {Map<Wave, Promise<void>>} checkIns Those under way.
 * @property {Map<Wave, import("./gather.js").Gathering>} gatherings
 * @property {import("./shadow.js").Draw | null} draw
 */

/** @type {WeakMap<object, Shared>} */
const sharedByContext = new WeakMap();

/**
 * @param {import("./call.js").Context} [ctx] Without it, each `wrap()` shares for itself.
 * @returns {Shared}
 */
export function sharedBy(ctx) {
  const shared = (ctx && sharedByContext.get(ctx)) || {
    polls: new Map(),
    routes: new Map(),
    checkIns: new Map(),
    gatherings: new Map(),
    draw: null,
  };
  if (ctx) sharedByContext.set(ctx, shared);
  return shared;
}

/**
 * Runs `ask`, or waits for the one under way if its answer would still be trusted now.
 * @param {Map<Wave, Asking>} underWay
 * @param {Wave} wave
 * @param {import("./plan.js").Outline} plan
 * @param {() => Promise<void>} ask
 * @param {boolean} [hasWaited]
 * @returns {Promise<void>}
 */
export async function askOnce(underWay, wave, plan, ask, hasWaited = false) {
  const asking = underWay.get(wave);
  const forget = (/** @type {Asking} */ one) => underWay.get(wave) === one && underWay.delete(wave);
  if (!asking || Date.now() > asking.joinableUntil) {
    const own = { joinableUntil: Date.now() + plan.modeCacheMs, done: ask() };
    underWay.set(wave, own);
    return own.done.finally(() => forget(own));
  }
  if (hasWaited) return asking.done;
  // A wrapper that is kept between requests may be waiting for one that has ended, in vain.
  const waiting = async () => endsWithin(2 * plan.deadlineMs, asking.done);
  if (await waiting().catch(() => false)) return;
  forget(asking);
  return askOnce(underWay, wave, plan, ask, true);
}
