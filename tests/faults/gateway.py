"""The generated gateway on `wrangler dev`, behind the front, with bindings that can be broken."""

import json
import socket
import struct
from contextlib import contextmanager
from dataclasses import replace

from tests.faults.account import Account
from tests.support.front import TOKEN
from tests.support.project import Project
from tests.support.runtime import serve

# The header that `inside` adds says what is wrong in the Worker during that one request.
_WORKER = """
import gateway from "./gateway.js";
import expired from "../expired/gateway.js";

export default {
  fetch(request, env) {
    const fault = JSON.parse(request.headers.get("Fault") ?? "{}");
    const { throws, keys = [], after = Infinity, secret = env.KVD1_GATEWAY_SECRET } = fault;
    let calls = 0;
    const breakable = (method) => async (key, ...rest) => {
      if ([key].flat().some((one) => keys.includes(one)) || calls++ >= after) throw Error(throws);
      return env.KV[method](key, ...rest);
    };
    const KV = Object.fromEntries(["get", "put", "delete", "list"].map((m) => [m, breakable(m)]));
    const DB = {
      prepare: (sql) => env.DB.prepare(sql),
      async batch(statements) {
        const results = await env.DB.batch(statements);
        if (fault.afterCommit) throw Error(throws);
        return results;
      },
    };
    const served = fault.expired ? expired : gateway;
    return served.fetch(request, { KV, DB, KVD1_GATEWAY_SECRET: secret });
  },
};
"""


@contextmanager
def serve_gateway(folder):
    project = Project(folder)
    project.bind("state-id", "db-id")
    project.spec().run("gateway")
    project.run("gateway", "--out", "expired", "--days", "0")
    served = folder / "kvd1-gateway"
    (served / ".dev.vars").write_text(f"KVD1_GATEWAY_SECRET={TOKEN}\n")
    (served / "breakable.js").write_text(_WORKER)
    config = json.loads((served / "wrangler.json").read_text())
    (served / "wrangler.json").write_text(json.dumps(config | {"main": "breakable.js"}))
    with serve(served, direct=True) as running:
        yield running


class ThroughGateway(Account):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.environment["KVD1_GATEWAY_SECRET"] = TOKEN

    def run(self, *words, expect=0):
        return super().run(*words, "--gateway", self.front.url, expect=expect)

    def reset_cut_connections(self):
        """From now on they end with a reset, and not with an orderly close."""

        def reset(connection):
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            connection.close()

        self.front._server.shutdown_request = reset


def inside(**fault):
    """KV `throws` for some `keys`, or `after` some calls, or D1 does `afterCommit`; or the Worker
    has another `secret`, or has `expired`."""
    header = {"fault": json.dumps(fault)}
    return lambda request, forward: forward(replace(request, headers=request.headers | header))


def calls(*names):
    """For `where`: requests for "keys", "read", "bulk", "delete" or "raw"."""
    return lambda request: request.path.rpartition("/")[2] in names
