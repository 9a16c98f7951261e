import { wrap } from "./kvd1.js";

export default {
  /**
   * @param {Request} request
   * @param {{ STATE: KVNamespace, DB: D1Database }} env
   * @param {ExecutionContext} ctx
   */
  async fetch(request, env, ctx) {
    const state = wrap(env, ctx);
    const key = new URL(request.url).searchParams.get("key") ?? "";
    if (request.method === "PUT") await state.put(key, await request.text());
    if (request.method === "DELETE") await state.delete(key);
    return Response.json(request.method === "GET" ? await state.get(key, "json") : null);
  },
};
