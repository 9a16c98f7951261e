import { LAYER, storesOf, UNWRAPPED, unwrapped } from "./call.js";
import { list } from "./list.js";
import { PLAN } from "./plan.js";
import { getMany, getOne } from "./reads.js";
import { put, remove } from "./writes.js";

/**
 * @typedef {import("./reads.js").Getter} Getter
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
    [LAYER]: {
      name: PLAN.name,
      inner: stores.kv,
      around: (/** @type {KVNamespace} */ kv) => wrap(env, ctx, { kv }),
    },
    get: getter("get"),
    getWithMetadata: getter("getWithMetadata"),
    list: (/** @type {any} */ how) => list(stores, how ?? {}),
    put: (/** @type {any} */ key, /** @type {any} */ value, /** @type {any} */ how) =>
      put(stores, String(key), value, how ?? {}),
    delete: (/** @type {any} */ key) => remove(stores, String(key)),
  });
}
