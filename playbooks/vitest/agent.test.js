import { env, reset, SELF } from "cloudflare:test";
import { afterEach, expect, it } from "vitest";

const say = (session, body) =>
  SELF.fetch(`https://agent.example.com/sessions/${session}`, { method: "POST", body });
const rows = (query) => env.DB.prepare(query).raw();

afterEach(reset);

it("stores each message as a row", async () => {
  await say("u1/s1", "Hello");
  await say("u1/s1", "Again");
  expect(await rows("SELECT content ->> '$' FROM messages ORDER BY position")).toEqual([
    ["Hello"],
    ["Again"],
  ]);
  expect((await env.STATE.list({ prefix: "session:" })).keys).toEqual([]);
});

it("serves what SQL has changed", async () => {
  await say("u2/s1", "Hello");
  await rows("UPDATE sessions SET status = 'done'");
  const reply = await SELF.fetch("https://agent.example.com/sessions/u2/s1");
  expect(await reply.json()).toMatchObject({ status: "done" });
  expect(await rows("SELECT user_id FROM sessions")).toEqual([["u2"]]);
});
