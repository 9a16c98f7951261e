"""Wrangler configs as people save them."""

import json
import subprocess

import pytest

from tests.support.project import sessions
from tests.support.toolchain import WRANGLER, environment

CONFIGS = {
    "wrangler.jsonc": """\ufeff{ // a comment, and a URL: https://example.com
      "kv_namespaces": [{ "binding": "STATE", "id": "wrong" }],
      "env": { "staging": { /* inherits no bindings */
        "kv_namespaces": [{ "binding": "STATE", "id": "KV_ID", },],
        "d1_databases": [{ "binding": "DB", "database_id": "D1_ID" }], }, },\r\n}""",
    "wrangler.toml": """\ufeff[[env.staging.kv_namespaces]]\r\nbinding = "STATE" # a comment
id = "live"\npreview_id = "KV_ID"\n[[env.staging.d1_databases]]
binding = "DB"\ndatabase_id = "D1_ID" """,
}


@pytest.mark.parametrize("name", CONFIGS)
def test_bindings_resolve_in_an_environment(real, name):
    (real.folder / "wrangler.json").unlink()
    text = CONFIGS[name].replace("KV_ID", real.kv.id).replace("D1_ID", real.d1.id)
    (real.folder / name).write_bytes(text.encode())
    real.kv.put(sessions(3))
    real.spec()
    assert "staging" in real.run("copy", "--env", "stagign", expect=2).err
    real.run("copy", expect=2)
    assert f"STATE ({real.kv.id})" in real.run("copy", "--env", "staging").err
    assert real.d1.one("SELECT count(*) FROM sessions") == 3


@pytest.mark.parametrize("pattern", ["db/*/migration.sql", "db/**/*.sql"])
def test_wrangler_sees_the_migration_that_its_pattern_asks_for(project, pattern):
    project.bind("kv", "db")
    config = json.loads((project.folder / "wrangler.json").read_text())
    config["d1_databases"][0] |= {"migrations_dir": "db", "migrations_pattern": pattern}
    (project.folder / "wrangler.json").write_text(json.dumps(config))
    project.stores = '[kv]\nfile = "kv.json"\n[d1]\nbinding = "DB"\nfile = "d1.sqlite"\n'
    project.dump([]).spec().run("schema", "--wrangler")
    words = [WRANGLER, "d1", "migrations", "list", "DB", "--local"]
    env = environment() | {"WRANGLER_SEND_METRICS": "false"}
    listed = subprocess.run(words, cwd=project.folder, env=env, capture_output=True, text=True)
    assert "0001_kvd1" in listed.stdout, listed.stderr
