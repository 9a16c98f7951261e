"""Credentials, the account and the stores are found as Wrangler finds them."""

import json
import os

import pytest

from tests.faults import data
from tests.faults.journeys import SMALL_BATCHES
from tests.support import front_faults as faults
from tests.support.front import ACCOUNT, TOKEN, Reply, refusal
from tests.support.front_faults import Only

KEY = {"CLOUDFLARE_API_KEY": "key", "CLOUDFLARE_EMAIL": "me@example.com"}


@pytest.fixture
def login(account, tmp_path):
    """A `wrangler` on PATH, and the file that it prints. No variable holds a token."""
    script, answer = tmp_path / "bin/wrangler", tmp_path / "bin/answer"
    script.parent.mkdir()
    script.write_text(f'#!/bin/sh\n[ "$*" = "auth token --json" ] && cat "{answer}"\n')
    script.chmod(0o755)
    answer.write_text(json.dumps({"type": "oauth", "token": TOKEN}))
    path = f"{script.parent}{os.pathsep}{os.defpath}"
    account.environment |= {"PATH": path, "CLOUDFLARE_API_TOKEN": None}
    account.spec(data.FAMILIES)
    return answer


def configure(account, **changes):
    path = account.folder / "wrangler.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("variables", "files", "used"),
    [
        (KEY | {"CLOUDFLARE_API_TOKEN": "token"}, {}, "me@example.com:key"),
        ({"CLOUDFLARE_API_KEY": "key", "CLOUDFLARE_API_TOKEN": "token"}, {}, "token"),
        ({"CF_API_TOKEN": "old"}, {}, "old"),
        ({"CF_API_TOKEN": "old", "CLOUDFLARE_API_TOKEN": "token"}, {}, "token"),
        ({}, {".env": "file"}, "file"),
        ({}, {".env": "file", ".env.local": "local"}, "local"),
        ({"CLOUDFLARE_API_TOKEN": "token"}, {".env": "file"}, "token"),
        ({}, {}, TOKEN),
    ],
)
def test_credentials_are_taken_in_order(account, login, variables, files, used):
    for name, token in files.items():
        (account.folder / name).write_text(
            f'# saved on Windows\r\nCLOUDFLARE_API_TOKEN="{token}"\r\n'
        )
    account.environment |= variables
    account.front.tokens = {used}
    account.run("status")


@pytest.mark.parametrize("answer", [None, "", "Not logged in", "null", "{}", '{"token": 1}'])
def test_no_credentials_is_a_usage_error_and_nothing_is_sent(account, login, answer):
    login.unlink() if answer is None else login.write_text(answer)
    assert "wrangler login" in account.run("status", expect=2).err
    assert account.front.requests == []


@pytest.mark.parametrize(("status", "code"), [(401, 10000), (403, 9109), (400, 9106), (403, 7403)])
def test_a_login_that_expires_during_a_copy_is_refreshed(account, login, status, code):
    def expire(request, forward):
        if request.headers["authorization"] == "Bearer fresh":
            return forward(request)
        login.write_text(json.dumps({"type": "oauth", "token": "fresh"}))
        return refusal(status, code, "Invalid access token")

    account.front.tokens.add("fresh")
    account.holding(data.records()).front.faults.append(Only(expire, skip=11))
    assert account.json("copy", *SMALL_BATCHES).counts == {"added": 12}
    assert status in [request.status for request in account.front.requests]
    account.assert_equal_stores()


def test_a_login_that_cannot_be_refreshed_stops_the_copy_as_a_store_failure(account, login):
    def log_out(request, forward):
        login.unlink(missing_ok=True)
        return faults.expired_token(request, forward)

    account.holding(data.records()).front.faults.append(Only(log_out, skip=11))
    assert "expired" in account.run("copy", *SMALL_BATCHES, expect=3).err


def test_the_only_account_needs_no_naming_and_one_of_several_does(account):
    account.spec(data.FAMILIES).environment["CLOUDFLARE_ACCOUNT_ID"] = None
    assert ACCOUNT in account.run("status").err
    account.front.accounts.append("another")
    assert "CLOUDFLARE_ACCOUNT_ID" in account.run("status", expect=2).err


def test_a_token_that_may_not_list_accounts_is_told_to_name_one(account):
    account.spec(data.FAMILIES).environment["CLOUDFLARE_ACCOUNT_ID"] = None
    account.front.faults.append(faults.refuse(403, 9109, "Unauthorized to access this resource"))
    assert "CLOUDFLARE_ACCOUNT_ID" in account.run("status", expect=3).err


def test_the_config_names_the_account_before_the_environment_does(account):
    account.spec(data.FAMILIES).environment["CLOUDFLARE_ACCOUNT_ID"] = "another"
    assert "not authorized" in account.run("status", expect=3).err
    configure(account, account_id=ACCOUNT)
    account.run("status")


def test_bindings_with_no_id_are_found_as_wrangler_finds_them(account):
    configure(
        account,
        kv_namespaces=[{"binding": "STATE"}],
        d1_databases=[{"binding": "DB", "database_name": "app"}],
    )
    account.holding(data.records())
    assert 'deployed Worker "test"' in account.run("copy", expect=2).err
    bound = {"type": "kv_namespace", "name": "STATE", "namespace_id": account.kv.id}
    account.front.workers["test"] = [bound | {"name": "OTHER", "namespace_id": "other"}, bound]
    others = {f"app-{n}": f"other{n}" for n in range(150)}
    account.front.databases = others | {"app": account.d1.id}
    account.run("copy")
    account.assert_equal_stores()


def test_a_firewalls_page_is_not_taken_for_a_bad_token(account):
    page = Reply(403, b"<html>Sorry, you have been blocked</html>")
    account.spec(data.FAMILIES).front.faults.append(lambda *_: page)
    said = account.run("status", expect=3).err
    assert "firewall" in said
    assert "Check the token" not in said


def test_an_error_that_echoes_the_token_is_masked(account):
    account.spec(data.FAMILIES).front.faults.append(faults.refuse(400, 6003, f"Bad: {TOKEN}"))
    assert "Bad: ***" in account.run("status", expect=3).err


@pytest.mark.parametrize(
    ("variables", "files"),
    [
        ({"CLOUDFLARE_API_TOKEN": TOKEN}, {}),
        ({}, {".env.local": f"CLOUDFLARE_API_TOKEN={TOKEN}"}),
        ({"MINE": TOKEN}, {".env": "CLOUDFLARE_API_TOKEN=${MINE}"}),
        ({}, {}),
    ],
)
def test_a_file_cannot_redirect_a_credential_that_is_not_its_own(account, login, variables, files):
    url = account.environment["CLOUDFLARE_API_BASE_URL"]
    account.environment |= {"CLOUDFLARE_API_BASE_URL": None} | variables
    for name, text in (
        files | {".env": f"{files.get('.env', '')}\nCLOUDFLARE_API_BASE_URL={url}"}
    ).items():
        (account.folder / name).write_text(text)
    assert "sets CLOUDFLARE_API_BASE_URL" in account.run("status", expect=2).err
    assert account.front.requests == []


def test_a_file_can_redirect_its_own_credential_and_the_host_is_shown(account, login):
    url = account.environment["CLOUDFLARE_API_BASE_URL"]
    account.environment["CLOUDFLARE_API_BASE_URL"] = None
    (account.folder / ".env").write_text(
        f"CLOUDFLARE_API_BASE_URL={url}\nCLOUDFLARE_API_TOKEN={TOKEN}"
    )
    assert f"{ACCOUNT} at {url.split('/')[2]}" in account.run("status").err
