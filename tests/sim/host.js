// Runs the generated wrapper for the simulator. Each line on stdin is one event; the answer is one
// line that lists what the wrapper did until it could do no more. Nothing here reads a real clock.
import { readSync, writeSync } from "node:fs";

const factories = new Map();
const isolates = new Map();
const waiting = new Map();
let effects = [];
let now = 0;
let ids = 0;

function ask(call, ...request) {
  return new Promise((resolve, reject) => {
    waiting.set(++ids, (result, error) => (error ? reject(new Error(error)) : resolve(result)));
    effects.push(["request", call, ids, ...request]);
  });
}

const plain = (result) => (result instanceof Map ? Object.fromEntries(result) : (result ?? null));

function bindings(call) {
  return {
    KV: {
      async get(key) {
        const values = await ask(call, "get", [key].flat());
        return Array.isArray(key) ? new Map(Object.entries(values)) : values[key];
      },
      async getWithMetadata(key) {
        const value = (await ask(call, "get", [key]))[key] ?? null;
        return {
          value: value === null ? null : new TextEncoder().encode(value).buffer,
          metadata: null,
        };
      },
      async put(key, bytes, { expiration, expirationTtl } = {}) {
        const expires = expirationTtl ? Math.floor(now / 1000) + expirationTtl : expiration;
        if (expires >= 2 ** 31) throw new TypeError("Value out of range.");
        return ask(call, "put", key, Buffer.from(bytes).toString(), expires);
      },
      delete: (key) => ask(call, "put", key, null),
      list: async ({ prefix }) => ({
        keys: (await ask(call, "list", prefix ?? "")).map((name) => ({ name })),
        list_complete: true,
      }),
    },
    DB: {
      prepare: (sql) => ({ bind: (...params) => [sql, params] }),
      batch: async (statements) =>
        (await ask(call, "batch", statements)).map((results) => ({ results })),
    },
  };
}

function globalsOf(isolate) {
  return {
    Date: { now: () => now },
    crypto: { randomUUID: () => `uuid-${++ids}` },
    Math: Object.create(Math, { random: { value: () => (++ids * 0.618034) % 1 } }),
    console: { error() {} },
    setTimeout(action, delay) {
      waiting.set(++ids, action);
      effects.push(["timer", isolate, ids, delay]);
      return ids;
    },
    clearTimeout: (id) => effects.push(["clear", id]),
  };
}

const events = {
  // The mode cache is module state, so each isolate gets its own instance of the module.
  load(name, source) {
    const body = `"use strict";${source.replace(/^export /gm, "")}\nreturn { wrap, relay, purge, refresh };`;
    factories.set(name, new Function(...Object.keys(globalsOf()), body));
  },
  reset() {
    isolates.clear();
    waiting.clear();
    ids = 0;
  },
  call(call, name, isolate, hasContext, method, args) {
    if (!isolates.has(isolate)) {
      isolates.set(isolate, factories.get(name)(...Object.values(globalsOf(isolate))));
    }
    const { wrap, ...crons } = isolates.get(isolate);
    const env = bindings(call);
    const context = hasContext ? { waitUntil() {} } : undefined;
    (method in crons ? crons[method](env, ...args) : wrap(env, context)[method](...args)).then(
      (result) => effects.push(["done", call, plain(result), null]),
      (error) => effects.push(["done", call, null, String(error)]),
    );
  },
  resume: (id, result, error) => waiting.get(id)(result, error),
};

const buffer = Buffer.alloc(1 << 20);

function readLine() {
  let size = 0;
  do {
    const read = readSync(0, buffer, size, buffer.length - size);
    if (read === 0) return null;
    size += read;
  } while (buffer[size - 1] !== 10);
  return buffer.toString("utf8", 0, size);
}

for (let line = readLine(); line !== null; line = readLine()) {
  const [time, event, ...args] = JSON.parse(line);
  now = time;
  events[event](...args);
  await new Promise(setImmediate);
  writeSync(1, `${JSON.stringify(effects)}\n`);
  effects = [];
}
