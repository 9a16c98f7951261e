import { abortedWith, batch, before, each } from "./call.js";
import { packKeys, routesIn } from "./entries.js";
import { PLAN } from "./plan.js";
import { RULES } from "./rules.js";

/**
 * @typedef {import("./call.js").Statement} Statement
 * @typedef {import("./plan.js").Family} Family
 */

/**
 * The triggers that turn a deleted row's dependents into misfits, as D1 last gave them. They exist
 * only within a batch, since SQLite would otherwise refuse to rebuild the tables that they name.
 * @type {{ name: string, reached_from: string[], create: string, drop: string }[]}
 */
let forDependents = [];

/**
 * Runs a batch that may delete rows of `tables`.
 * @param {D1Database} d1
 * @param {string[]} tables
 * @param {number} deadline
 * @param {Statement[]} statements
 */
export async function deleting(d1, tables, deadline, statements) {
  for (;;) {
    try {
      return await before(deadline, () => batch(d1, savingDependents(tables, statements)));
    } catch (error) {
      if (abortedWith(error)[0] !== RULES.guards.dependents) throw error;
      const [[[text]]] = await before(deadline, () => batch(d1, [[PLAN.sql.readDependents]]));
      forDependents = JSON.parse(text);
    }
  }
}

/**
 * @param {string[]} tables
 * @param {Statement[]} statements
 * @returns {Statement[]}
 */
function savingDependents(tables, statements) {
  if (tables.length === 0) return statements;
  const canFire = forDependents.some((one) => one.reached_from.some((t) => tables.includes(t)));
  const triggers = canFire ? forDependents : []; // one can fire another
  return [
    [PLAN.sql.dependentsGuard, JSON.stringify(forDependents.map(({ name }) => name))],
    ...each(triggers.map(({ create }) => create)),
    ...statements,
    ...each(triggers.map(({ drop }) => drop)),
  ];
}

/**
 * Runs writes that change no entry, and so are not journalled.
 * @param {D1Database} d1
 * @param {string[]} keys
 * @param {string[]} tables Those from which the statements may delete.
 * @param {Statement[]} statements
 */
export function unjournalled(d1, keys, tables, statements) {
  return deleting(d1, tables, Date.now() + PLAN.deadlineMs, [
    [PLAN.sql.beginOwnWrites, JSON.stringify(keys)],
    ...statements,
    [PLAN.sql.endOwnWrites],
  ]);
}

/**
 * Gives the number of keys.
 * @param {D1Database} d1
 * @param {Family} family
 * @param {string} query Finds them.
 * @param {number} [limit]
 */
export async function deleteExpired(d1, family, query, limit = 1000) {
  const [rows] = await batch(d1, [[query, String(limit)]]);
  const routes = routesIn(family, rows);
  if (routes.length > 0) {
    const deletes = each(family.sql.purge, packKeys(routes)); // checks the expiration again
    await unjournalled(
      d1,
      routes.map(({ key }) => key),
      family.tables,
      deletes,
    );
  }
  return routes.length;
}
