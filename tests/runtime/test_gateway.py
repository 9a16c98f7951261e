"""The gateway serves only its owner, and a run can change paths."""

import json
import subprocess

import pytest

import kvd1
from tests.support.interrupting import StopAfterOneBatch
from tests.support.project import SESSIONS, sessions
from tests.support.toolchain import environment

# Node, because only there can a test choose the request's address and the time.
CALL = """
import { timingSafeEqual } from "node:crypto";
crypto.subtle.timingSafeEqual = (a, b) => timingSafeEqual(Buffer.from(a), Buffer.from(b));
const [file, url, given, secret, days] = process.argv.slice(1);
const { default: gateway } = await import(file);
const later = Date.now() + days * 86400000;
Date.now = () => later;
const KV = { list: () => ({ keys: [], list_complete: true }) };
const env = { KVD1_GATEWAY_SECRET: secret, KV };
const request = new Request(url, { headers: { Authorization: `Bearer ${given}` } });
console.log((await gateway.fetch(request, env)).status);
"""
SECRET = "s" * 43
KEYS = "/kv/state-id/keys"


@pytest.mark.parametrize(
    ("url", "given", "secret", "days", "status"),
    [
        (f"https://example.com{KEYS}", SECRET, SECRET, 6, 200),
        (f"http://example.com{KEYS}", SECRET, SECRET, 0, 403),
        (f"https://example.com{KEYS}", SECRET[1:], SECRET, 0, 401),
        (f"https://example.com{KEYS}", "", "", 0, 401),
        (f"https://example.com{KEYS}", SECRET, SECRET, 8, 410),
        ("https://example.com/kv/another/keys", SECRET, SECRET, 0, 409),
    ],
)
def test_who_is_served(gateway, tmp_path, url, given, secret, days, status):
    module = tmp_path / "gateway.mjs"
    module.write_bytes((gateway.folder / "kvd1-gateway/gateway.js").read_bytes())
    command = [
        "node",
        "--input-type=module",
        "-e",
        CALL,
        module.as_uri(),
        url,
        given,
        secret,
        str(days),
    ]
    assert (
        int(subprocess.run(command, env=environment(), capture_output=True, check=True).stdout)
        == status
    )


def test_the_secret_is_in_one_private_file_and_needed(gateway, monkeypatch):
    folder = gateway.folder / "kvd1-gateway"
    secret = (folder / ".dev.vars").read_text().strip().split("=")[1]
    assert (folder / ".dev.vars").stat().st_mode & 0o777 == 0o600
    said = gateway.spec().run("gateway", "--out", "again")
    assert all(
        secret not in (folder / name).read_text() for name in ("gateway.js", "wrangler.json")
    )
    assert (gateway.folder / "again/.dev.vars").read_text().split("=")[
        1
    ].strip() not in said.out + said.err + secret
    assert "https://" in gateway.run("status", "--gateway", "ftp://127.0.0.1", expect=2).err
    monkeypatch.setenv("KVD1_GATEWAY_SECRET", "w" * 43)
    assert "401" in gateway.run("status", "--gateway", gateway.url, expect=3).err


def test_a_copy_begun_over_rest_resumes_through_the_gateway(gateway):
    gateway.kv.put(sessions(1500))
    gateway.spec(SESSIONS + '[families.others]\nkey = "{key}"\nkeep = true')
    over_rest = kvd1.Access(local_url=gateway.url)
    with pytest.raises(KeyboardInterrupt):
        kvd1.Migration(
            gateway.folder / "kvd1.toml", over_rest, observer=StopAfterOneBatch(), rate=900
        ).copy()
    resumed = gateway.json("resume", "--gateway", gateway.url)
    assert resumed.counts["added"] == 1500
    assert gateway.d1.sql("SELECT count(*), sum(n) FROM sessions") == [(1500, 1499 * 750)]
    assert gateway.json("verify", "--gateway", gateway.url).counts["same"] == 1500

    gateway.run("probe", "--gateway", gateway.url, "--reads", "3")
    assert (
        "inside the gateway"
        in json.loads((gateway.folder / "kvd1.probe.json").read_text())["measured_from"]
    )
