/**
 * Starts `work` only before `deadline`, and stops waiting for it then. The CLI's waits assume
 * that a write which is acknowledged, or even begun, belongs to a call younger than this.
 * @template T
 * @param {number} deadline
 * @param {() => Promise<T>} work
 * @returns {Promise<T>}
 */
export async function before(deadline, work) {
  const left = deadline - Date.now();
  const done = left > 0 && work();
  if (done && (await endsWithin(left, done))) return done;
  throw new Error("kvd1: the call passed its deadline (timing.call_deadline).");
}

/**
 * It throws if `work` does in that time.
 * @param {number} ms
 * @param {Promise<unknown>} work
 * @returns {Promise<boolean>}
 */
export async function endsWithin(ms, work) {
  let timer = null;
  try {
    const timeout = new Promise((resolve) => {
      timer = setTimeout(() => resolve(false), ms);
    });
    return await Promise.race([work.then(() => true), timeout]);
  } finally {
    clearTimeout(timer);
  }
}

/** @param {number} ms */
export function sleep(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}
