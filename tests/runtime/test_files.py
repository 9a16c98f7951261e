"""Wrangler configs as people save them."""

import pytest

from tests.support.project import sessions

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
