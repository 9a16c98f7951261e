import { refresh, relay, wrap } from "./kvd1.js";

/** @typedef {{ STATE: KVNamespace, DB: D1Database }} Env */

const WEEK_MS = 7 * 86400 * 1000;

// The SQL stands in for the auth library, which also checks a password and chooses the token.
export default {
  /**
   * GET /me/TOKEN, POST /sign-in/TOKEN with a user's id, POST /sign-out/TOKEN
   * @param {Request} request
   * @param {Env} env
   * @param {ExecutionContext} ctx
   */
  async fetch(request, env, ctx) {
    const [, action, token] = new URL(request.url).pathname.split("/");
    const key = `session:${token}`;
    if (action === "sign-in") {
      const [now, expiresAt] = [0, WEEK_MS].map((ms) => new Date(Date.now() + ms).toISOString());
      await env.DB.prepare("INSERT INTO session VALUES (?, ?, ?, ?4, ?4, NULL, NULL, ?)")
        .bind(crypto.randomUUID(), expiresAt, token, now, await request.text())
        .run();
      return Response.json("signed in");
    }
    if (action === "sign-out") {
      await env.DB.prepare("DELETE FROM session WHERE token = ?").bind(token).run();
      await refresh(env, [key]);
      return Response.json("signed out");
    }
    /** @type {{ expiresAt: string, user: object } | null} */
    const session = await wrap(env, ctx).get(key, "json");
    // KV keeps a key for at least a minute, so a session's last minute is checked here.
    if (session && new Date(session.expiresAt) > new Date()) return Response.json(session.user);
    return Response.json("unknown", { status: 401 });
  },

  /**
   * @param {ScheduledController} _
   * @param {Env} env
   */
  async scheduled(_, env) {
    await relay(env);
  },
};
