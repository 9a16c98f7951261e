export interface Entry<Key, Value, Metadata = unknown> {
  key: Key;
  value: Value;
  metadata?: Metadata;
  /** In seconds since 1970. */
  expiration?: number;
}

export interface Expiry {
  expiration?: number;
  expirationTtl?: number;
}

export interface Order {
  /** SQL, such as "created_at DESC". Never put a user's input here. */
  orderBy?: string;
  limit?: number;
}

export interface Paging {
  limit?: number;
  cursor?: string;
}

export interface Page<Item> {
  items: Item[];
  /** Pass it to get the next page. The last page has none. */
  cursor?: string;
}

export type Cell = string | number | ArrayBuffer | null;

export type Fields = Record<string, unknown>;

export type Kind = "text" | "text that is no number" | "integer" | "real" | "boolean" | "json";

export type TimeForm = "iso" | "datetime" | "seconds" | "milliseconds";

/** Runs the queries as one batch, so that they see the same data. */
export async function query<Rows extends unknown[][]>(
  db: D1Database,
  params: Cell[],
  texts: string[],
) {
  const results = await db.batch(texts.map((text) => db.prepare(text).bind(...params)));
  return results.map((result) => result.results) as Rows;
}

export function ordered({ orderBy, limit = -1 }: Order, key: string): string {
  return `ORDER BY ${orderBy ? `${orderBy}, ` : ""}${key} LIMIT ${Math.floor(limit)}`;
}

/** Lists the entries that have the given parts of a key, in the order of all its `parts`. */
export async function page<Key, Item extends { key: Key }>(
  where: (condition: string, params: Cell[], order: Order) => Promise<Item[]>,
  parts: (keyof Key & string)[],
  given: Partial<Key>,
  { limit = 1000, cursor }: Paging,
): Promise<Page<Item>> {
  if (!(limit >= 1)) throw new RangeError("limit must be at least 1");
  const fixed = parts.filter((part) => given[part] !== undefined);
  const conditions = fixed.map((part) => `"${part}" = ?`);
  const params = fixed.map((part) => given[part] as Cell);
  if (cursor) {
    conditions.push(`("${parts.join('", "')}") > (${parts.map(() => "?")})`);
    params.push(...JSON.parse(cursor));
  }
  const items = await where(conditions.join(" AND ") || "true", params, { limit: limit + 1 });
  const last = items.splice(limit).length ? items.at(-1) : undefined;
  return { items, cursor: last && JSON.stringify(parts.map((part) => last.key[part])) };
}

/** Gives a function that finds the rows which have the given values in these columns. */
export function grouped<Row>(rows: Row[], columns: (keyof Row)[]) {
  const groups = new Map<string, Row[]>();
  const id = (values: unknown[]) => JSON.stringify(values.map(String));
  for (const row of rows) {
    const group = id(columns.map((column) => row[column]));
    if (!groups.get(group)?.push(row)) groups.set(group, [row]);
  }
  return (...values: unknown[]) => groups.get(id(values)) ?? [];
}

export function parse(json: string | number | null) {
  return json === null ? undefined : JSON.parse(String(json));
}

export function flag(value: number | null): boolean | undefined {
  return value === null ? undefined : value !== 0;
}

export function unlessEmpty<Collection extends object>(
  collection: Collection,
): Collection | undefined {
  return Object.keys(collection).length > 0 ? collection : undefined;
}

export function isObject(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Puts a value at its path in a document, unless it is undefined. */
export function set(document: Fields, [name = "", ...below]: string[], value: unknown): void {
  if (value === undefined) return;
  if (below.length > 0 && !isObject(document[name])) document[name] = {};
  if (below.length > 0) set(document[name] as Fields, below, value);
  else document[name] = value;
}

/** Gives a value as JSON would carry it, so that taking it apart leaves the caller's alone. */
export function copy(value: unknown): unknown {
  return JSON.parse(JSON.stringify(value));
}

export function fields(value: unknown, name: string): Fields {
  if (isObject(value)) return value;
  throw new TypeError(`${name} must be an object`);
}

export function elements(value: unknown, name: string): [number, unknown][] {
  if (Array.isArray(value)) return [...value.entries()];
  throw new TypeError(`${name} must be an array`);
}

export function members(value: unknown, name: string): [string, unknown][] {
  const found = Object.entries(fields(value, name));
  if (!found.some(([key]) => key.includes("\0") || /\p{Surrogate}/u.test(key))) return found;
  throw new TypeError(`a name in ${name} is not plain text`);
}

/** Removes the value at a path if it is `wanted`, with any object that this empties. */
export function remove(
  document: Fields,
  [name = "", ...below]: string[],
  wanted: (value: unknown) => boolean = () => true,
): unknown {
  const held = Object.hasOwn(document, name) ? document[name] : undefined;
  const found =
    below.length === 0 ? held : isObject(held) ? remove(held, below, wanted) : undefined;
  if (found === undefined || (below.length === 0 && !wanted(found))) return undefined;
  if (below.length === 0 || Object.keys(held as Fields).length === 0) delete document[name];
  return found;
}

/** Takes a field out of a document, for its column. A null stays behind. */
export function take(document: Fields, path: string[], kind: Kind): Cell {
  const value = remove(document, path, (found) => found !== null);
  return cell(value, kind, path.join("."));
}

/** Takes an array or a map out of a document, for its table. An empty one stays behind. */
export function takeAll(document: Fields, path: string[]): unknown {
  const isFull = (found: unknown) => typeof found !== "object" || !!unlessEmpty(found ?? {});
  return remove(document, path, isFull);
}

/** Gives a value as its column holds it. Throws if it is not of that kind. */
export function cell(value: unknown, kind: Kind, name: string): Cell {
  if (value === undefined || value === null) return null;
  if (kind === "json") return JSON.stringify(value);
  if (typeof value === "string" && !/\p{Surrogate}/u.test(value)) {
    const isNoNumber = !value.trim() || Number.isNaN(Number(value));
    if (kind === "text" || (kind === "text that is no number" && isNoNumber)) return value;
  }
  if (kind === "integer" && Number.isSafeInteger(value)) return value as number;
  if (kind === "real" && typeof value === "number") return value;
  if (kind === "boolean" && typeof value === "boolean") return Number(value);
  throw new TypeError(`${name} must be ${kind}`);
}

export function toJson(value: unknown): string | null {
  return JSON.stringify(value) ?? null;
}

export function required(value: Cell, name: string): Cell {
  if (value !== null) return value;
  throw new TypeError(`${name} is required`);
}

/** Throws if KV's key would be cut within the part: by the text after it, or by an earlier one. */
export function keyPart(
  value: unknown,
  kind: Kind,
  name: string,
  after = "",
  ...earlier: string[]
) {
  const isCut = after && `${value}${after.slice(0, -1)}`.includes(after);
  const found = isCut ? after : earlier.find((separator) => `${value}`.includes(separator));
  if (found) throw new TypeError(`${name} would be cut at "${found}", which divided KV's keys`);
  return required(cell(value, kind, name), name);
}

export function sameAsKey(value: Cell, part: Cell, name: string): void {
  if (value === null || `${value}` !== `${part}`) throw new TypeError(`${name} must equal its key`);
}

/** Gives what no column has taken. */
export function rest(document: Fields): string | null {
  return Object.keys(document).length > 0 ? JSON.stringify(document) : null;
}

export function nothingLeft(document: Fields, name: string): void {
  const [left] = Object.keys(document);
  if (left !== undefined) throw new TypeError(`no column can hold ${left} of ${name}`);
}

export function expiresAt({ expiration, expirationTtl }: Expiry): number | null {
  const given = expirationTtl ?? expiration ?? null;
  if (given === null) return null;
  if (typeof given !== "number" || given <= 0)
    throw new TypeError("an expiry must be a number above 0");
  const at = typeof expirationTtl === "number" ? Date.now() / 1000 + given : given;
  return cell(Math.floor(at), "integer", "the expiration") as number;
}

/** Converts a time from one form to another. */
export function convertTime(time: Cell, from: TimeForm, to: TimeForm): string | number | null {
  if (time === null) return null;
  const inUtc = `${time}`.replace(/^(.{10})[ T]([\d:.]+)$/, "$1T$2Z");
  const date = new Date(typeof time !== "number" ? inUtc : from === "seconds" ? time * 1000 : time);
  const iso = date.toISOString(); // throws if it is no time
  if (!/^\d{4}-\d\d-\d\d/.test(typeof time === "number" ? iso : inUtc)) {
    throw new RangeError(`${time} is no time in the form ${from}`);
  }
  if (to === "iso" || to === "datetime") {
    return to === "iso" ? iso : iso.slice(0, 19).replace("T", " ");
  }
  return to === "seconds" ? Math.floor(date.getTime() / 1000) : date.getTime();
}

/** Converts a time, and throws if it would not come back the same. */
export function exactTime(time: Cell, from: TimeForm, to: TimeForm): Cell {
  const stored = convertTime(time, from, to);
  if (from === to || convertTime(stored, to, from) === time) return from === to ? time : stored;
  throw new RangeError(`a time in the form ${to} cannot hold ${time} exactly`);
}

/**
 * Splits rows among statements, each of which gets a table of them, and its parameters. Those of the
 * key come first. D1 bills no rows for VALUES, but json_each takes far more in one statement.
 */
export function inChunks(rows: Cell[][], keys: Cell[]): [table: string, params: Cell[]][] {
  const [areFew, first] = [rows.length <= 1000, keys.length + 1];
  const chunks: string[][] = [];
  let size = Number.POSITIVE_INFINITY;
  for (const text of rows.map((row) => JSON.stringify(row))) {
    size += text.length + 1;
    if (size > 600_000 || (areFew && chunks.at(-1)?.length === 100 - keys.length)) {
      chunks.push([]);
      size = text.length;
    }
    chunks.at(-1)?.push(text);
  }
  return chunks.map((texts) => {
    if (!areFew) return [`json_each(?${first})`, [...keys, `[${texts}]`]];
    const values = texts.map((_, number) => `(?${first + number})`);
    return [`(SELECT column1 AS value FROM (VALUES ${values}))`, [...keys, ...texts]];
  });
}

/** Lists the first `count` cells of each row, which say which row it is. */
export function places(rows: Cell[][], count: number): string {
  const texts = rows.map((row) => JSON.stringify(row.slice(0, count)));
  if (new Set(texts).size < texts.length) throw new TypeError("two elements have the same place");
  return `[${texts}]`;
}
