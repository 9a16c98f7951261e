"""The wrapper works wherever a Worker has its bindings."""

import json

from tests.live.specs import SPECS
from tests.support.runtime import serve

WORKER = """
import { DurableObject, env as imported } from "cloudflare:workers";
import { wrap } from "./kvd1.js";

const state = wrap(imported);
const user = JSON.stringify({ age: 1 });

export class Room extends DurableObject {
  save() {
    return wrap(this.env, this.ctx).put("user:object", user);
  }
}

export default {
  async fetch(request, env) {
    await state.put("user:imported", user);
    await env.ROOM.getByName("a").save();
    await env.JOBS.send("user:queue");
    return new Response("ok");
  },
  async queue(batch, env, ctx) {
    for (const { body } of batch.messages) await wrap(env, ctx).put(body, user);
  },
};
"""
BINDINGS = {
    "durable_objects": {"bindings": [{"name": "ROOM", "class_name": "Room"}]},
    "migrations": [{"tag": "v1", "new_sqlite_classes": ["Room"]}],
    "queues": {
        "producers": [{"binding": "JOBS", "queue": "jobs"}],
        "consumers": [{"queue": "jobs", "max_batch_size": 1}],
    },
}


def test_a_durable_object_a_queue_and_an_imported_env(project):
    project.bind("kv", "db")
    config = project.folder / "wrangler.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | BINDINGS))
    (project.folder / "worker.js").write_text(WORKER)
    SPECS["users_fresh"].write(project).run("worker")
    with serve(project.folder) as server:
        assert server.client.get("/").text == "ok"
        d1, ids = server.d1("db"), "SELECT id FROM users ORDER BY id"
        assert any(len(d1.sql(ids)) == 3 for _ in range(5000))
        assert d1.sql(ids) == [("imported",), ("object",), ("queue",)]
