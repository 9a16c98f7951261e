/**
 * @typedef {object} Settings
 * @property {string} kv The name under which kvd1 asks for the namespace.
 * @property {string} d1 The name under which kvd1 asks for the database.
 * @property {number} expires Milliseconds since the epoch.
 * @property {number} bulkKeys The most keys in one bulk read of KV.
 * @property {number} writeWithinMs A request starts no KV write later than this.
 * @property {string} quota A pattern for KV's message when a daily quota is spent.
 * @typedef {{ KV: KVNamespace, DB: D1Database, KVD1_GATEWAY_SECRET?: string }} Env
 */

/** @type {Settings} */
const SETTINGS = JSON.parse("SETTINGS");
const CONNECTIONS = 6; // a Worker runs no more at once
const REPLY_BYTES = 4_000_000;
const REGENERATE = "Run `kvd1 gateway` and deploy it again. Then repeat the command.";
const CHECK_ADDRESS = "Check --gateway and --env, or run `kvd1 gateway` and deploy it again.";
const MATCH_SECRETS =
  "Set KVD1_GATEWAY_SECRET to the value in the gateway's .dev.vars, and deploy the gateway with " +
  "`--secrets-file .dev.vars`. Then repeat the command.";

export default {
  /**
   * @param {Request} request
   * @param {Env} env
   */
  async fetch(request, env) {
    const url = new URL(request.url);
    const loopback = ["127.0.0.1", "localhost", "[::1]"].includes(url.hostname);
    if (url.protocol !== "https:" && !loopback) {
      return refuse(403, "only HTTPS is served", "Give --gateway its https:// address.");
    }
    if (!(await isAuthorized(request, env))) {
      return refuse(401, "the secret is wrong or not set", MATCH_SECRETS);
    }
    if (Date.now() >= SETTINGS.expires) return refuse(410, "it has expired", REGENERATE);
    const [, store, name, ...rest] = url.pathname.split("/");
    const handler = HANDLERS.get(`${request.method} ${store}/${rest.join("/")}`);
    if (!handler) return refuse(404, "there is no such call", CHECK_ADDRESS);
    if (name !== encodeURIComponent(store === "kv" ? SETTINGS.kv : SETTINGS.d1)) {
      return refuse(409, `it was generated for another ${store} store`, CHECK_ADDRESS);
    }
    try {
      const body =
        request.method === "GET" ? Object.fromEntries(url.searchParams) : await request.json();
      const result = await handler(env, body);
      return result instanceof Response
        ? result
        : Response.json({ success: true, errors: [], ...result });
    } catch (error) {
      // A binding's 401 or 403 is a fault of Cloudflare's, and says nothing of kvd1's credentials.
      const status = /KV \w+ failed: (?!40[13])(4\d\d)/.exec(String(error))?.[1];
      return refuse(Number(status ?? 500), messageOf(error));
    }
  },
};

/**
 * @param {number} status
 * @param {string} message
 * @param {string} [next] What the user must do, if the gateway itself refuses, and not a store.
 */
function refuse(status, message, next) {
  return Response.json({ success: false, errors: [{ code: 0, message }], next }, { status });
}

/** @param {unknown} error */
function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * Compares digests, so that neither the secret's length nor its content shows in the timing.
 * @param {Request} request
 * @param {Env} env
 */
async function isAuthorized(request, { KVD1_GATEWAY_SECRET: secret }) {
  if (!secret || secret.length < 32) return false;
  const digest = (/** @type {string} */ text) =>
    crypto.subtle.digest("SHA-256", new TextEncoder().encode(text));
  const given = request.headers.get("Authorization") ?? "";
  return crypto.subtle.timingSafeEqual(await digest(given), await digest(`Bearer ${secret}`));
}

/** @type {Map<string, (env: Env, body: any) => Promise<object>>} */
const HANDLERS = new Map(
  Object.entries({
    "GET kv/keys": listKeys,
    "POST kv/read": readValues,
    "PUT kv/bulk": (/** @type {Env} */ env, /** @type {any[]} */ records) =>
      writeEach(
        records,
        (record) => record.key,
        (record) => putRecord(env.KV, record),
      ),
    "POST kv/bulk/delete": (/** @type {Env} */ env, /** @type {string[]} */ keys) =>
      writeEach(
        keys,
        (key) => key,
        (key) => env.KV.delete(key),
      ),
    "POST d1/raw": runBatch,
    "POST kv/probe": probe,
  }),
);

/**
 * @param {Env} env
 * @param {{ prefix?: string, cursor?: string }} query
 */
async function listKeys(env, { prefix, cursor }) {
  const page = await env.KV.list({ prefix, cursor });
  return { result: page.keys, result_info: { cursor: page.list_complete ? "" : page.cursor } };
}

/**
 * Runs `work` on each item, a few at a time, in order of starting.
 * @template T
 * @param {T[]} items
 * @param {(item: T, index: number) => Promise<void>} work
 */
async function inParallel(items, work) {
  const queue = items.entries();
  const worker = async () => {
    for (const [index, item] of queue) await work(item, index);
  };
  await Promise.all(Array.from({ length: CONNECTIONS }, worker));
}

/**
 * The values of the first keys: a length, a JSON list of [size or null, exact], then the bytes.
 * Invocations can share an isolate's 128 MB, so each stops at REPLY_BYTES. Only a `large` call,
 * of which kvd1 sends one at a time, takes its first value whatever the size.
 * A single read that fails also ends the reply, or else a rare fault would fail most requests.
 * @param {Env} env
 * @param {{ keys: [string, boolean][], large: boolean }} body
 */
async function readValues(env, { keys, large }) {
  /** @type {({ pieces: Uint8Array[] | null, exact: boolean } | undefined)[]} */
  const values = Array.from(keys, () => undefined);
  let held = 0;
  const bulk = large ? [] : [...keys.keys()].filter((index) => !keys[index][1]);
  for (let start = 0; start < bulk.length && held < REPLY_BYTES; start += SETTINGS.bulkKeys) {
    const indexes = bulk.slice(start, start + SETTINGS.bulkKeys);
    const texts = await env.KV.get(indexes.map((index) => keys[index][0])).catch((error) => {
      if (String(error).includes(" 413 ")) return new Map();
      throw error;
    });
    for (const index of indexes) {
      const text = texts.get(keys[index][0]);
      // A bulk read omits some keys and replaces bad UTF-8; those are read singly below.
      if (typeof text === "string" && !/\uFFFD|\r\n/.test(text) && held < REPLY_BYTES) {
        values[index] = { pieces: [new TextEncoder().encode(text)], exact: false };
        held += text.length;
      }
    }
  }
  /** @type {unknown[]} */
  const errors = [];
  const readOne = async (/** @type {string} */ key, /** @type {number} */ index) => {
    const unbounded = large && index === 0;
    if (values[index] || (held >= REPLY_BYTES && !unbounded)) return;
    const stream = await env.KV.get(key, "stream");
    const pieces = [];
    for await (const piece of stream ?? []) {
      pieces.push(piece);
      held += piece.length;
      if (held >= REPLY_BYTES && !unbounded) return;
    }
    values[index] = { pieces: stream && pieces, exact: true };
  };
  await inParallel(keys, async ([key], index) => {
    if (errors.length === 0) await readOne(key, index).catch((error) => errors.push(error));
  });
  const unread = values.indexOf(undefined);
  if (unread === 0 && errors.length > 0) throw errors[0];
  const read = values.slice(0, unread < 0 ? undefined : unread).flatMap((value) => value ?? []);
  const sizes = read.map(({ pieces, exact }) => [
    pieces?.reduce((n, piece) => n + piece.length, 0) ?? null,
    exact,
  ]);
  const header = new TextEncoder().encode(JSON.stringify(sizes));
  const length = new DataView(new ArrayBuffer(4));
  length.setUint32(0, header.length);
  return new Response(new Blob([length, header, ...read.flatMap(({ pieces }) => pieces ?? [])]));
}

/**
 * @param {KVNamespace} kv
 * @param {{ key: string, value: string, base64?: boolean, metadata?: unknown, expiration?: number }} record
 */
function putRecord(kv, { key, value, base64, metadata, expiration }) {
  if (!base64) return kv.put(key, value, { metadata, expiration });
  const binary = atob(value);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  return kv.put(key, bytes, { metadata, expiration });
}

/**
 * kvd1 checks that it may write just before each request, and that check does not last. So the
 * keys for which there was no time are reported as failed, and come again in another request.
 * @template T
 * @param {T[]} items
 * @param {(item: T) => string} keyOf
 * @param {(item: T) => Promise<void>} write
 */
async function writeEach(items, keyOf, write) {
  /** @type {string[]} */
  const failed = [];
  let quota;
  let cause;
  const last = Date.now() + SETTINGS.writeWithinMs;
  await inParallel(items, async (item) => {
    try {
      if (Date.now() > last) failed.push(keyOf(item));
      else await write(item);
    } catch (error) {
      failed.push(keyOf(item));
      cause = messageOf(error);
      if (new RegExp(SETTINGS.quota, "i").test(String(error))) quota = error;
    }
  });
  if (quota) throw quota;
  return {
    result: {
      successful_key_count: items.length - failed.length,
      unsuccessful_keys: failed,
      cause,
    },
  };
}

/**
 * @param {Env} env
 * @param {{ batch: { sql: string, params: string[] }[] }} body
 */
async function runBatch(env, { batch }) {
  const results = await env.DB.batch(
    batch.map(({ sql, params }) => env.DB.prepare(sql).bind(...params)),
  );
  return {
    result: results.map(({ results: rows, meta }) => ({
      results: { rows: rows.map((row) => Object.values(row ?? {})) },
      meta,
    })),
  };
}

/**
 * Times reads from inside a Worker: of keys in KV, or of a statement with each parameter in D1.
 * @param {Env} env
 * @param {{ sql?: string, inputs: string[] }} body
 */
async function probe(env, { sql, inputs }) {
  const milliseconds = [];
  for (const input of inputs) {
    const began = performance.now();
    await (sql ? env.DB.prepare(sql).bind(input).all() : env.KV.get(input, "arrayBuffer"));
    milliseconds.push(performance.now() - began);
  }
  return { result: milliseconds };
}
