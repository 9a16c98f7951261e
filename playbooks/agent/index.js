import { purge, relay, wrap } from "./kvd1.js";

/** @typedef {{ STATE: KVNamespace, DB: D1Database }} Env */

const MONTH = 30 * 86400;

export default {
  /**
   * GET /flags/NAME, GET /plans/ID, GET /sessions/USER, GET /sessions/USER/ID, POST /sessions/USER/ID
   * @param {Request} request
   * @param {Env} env
   * @param {ExecutionContext} ctx
   */
  async fetch(request, env, ctx) {
    const state = wrap(env, ctx); // the one changed line: it was `const state = env.STATE`
    const [, kind, name, id] = new URL(request.url).pathname.split("/");
    if (kind === "flags") return Response.json({ value: await state.get(`flag:${name}`) });
    if (kind === "plans") return Response.json(await state.get(`plan:${name}`, "json"));
    if (kind !== "sessions" || !name) return new Response("Not found", { status: 404 });
    if (!id) return Response.json((await state.list({ prefix: `session:${name}:` })).keys);

    const key = `session:${name}:${id}`;
    /** @type {{ status: string, messages: object[] }} */
    const session = (await state.get(key, "json")) ?? { status: "active", messages: [] };
    if (request.method === "POST") {
      session.messages.push({ role: "user", content: await request.text() });
      await state.put(key, JSON.stringify(session), { expirationTtl: MONTH });
    }
    return Response.json(session);
  },

  /**
   * @param {ScheduledController} _
   * @param {Env} env
   */
  async scheduled(_, env) {
    await relay(env); // does nothing outside cache mode
    await purge(env);
  },
};
