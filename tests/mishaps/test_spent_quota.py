"""When KV stops taking writes, kvd1 does not leave the application in a strict mode."""

import pytest

from kvd1.errors import QuotaError
from kvd1.stores.file_kv import FileKV


def spend_after(monkeypatch, allowed):
    put, calls = FileKV.put, []

    def limited(self, entries):
        calls.append(entries)
        if len(calls) > allowed:
            raise QuotaError("KV's daily quota is spent.")
        return put(self, entries)

    monkeypatch.setattr(FileKV, "put", limited)


# The writes are: the trial, mode 4, the drain's push, and mode 3.
@pytest.mark.parametrize("allowed", range(4))
def test_a_rollback_leaves_d1_serving(site, monkeypatch, allowed):
    site.begin("d1").up_to("cutover").sql("UPDATE users SET n = 7 WHERE id = '1'")
    with monkeypatch.context() as patch:
        spend_after(patch, allowed)
        site.run("rollback", expect=3)
    assert site.mode() == 5
    site.run("resume")
    assert (site.mode(), site.in_kv()["user:1"], site.problems()) == (2, 7, [])


# The writes are: the trial, mode 3, and mode 4.
@pytest.mark.parametrize("allowed", range(3))
def test_a_cutover_leaves_kv_serving(site, monkeypatch, allowed):
    site.begin("d1").up_to("start")
    with monkeypatch.context() as patch:
        spend_after(patch, allowed)
        site.run("cutover", expect=3)
    assert site.mode() == 2
    site.run("resume")
    assert (site.mode(), site.problems()) == (5, [])


@pytest.mark.parametrize("command", ["repair", "resume"])
def test_a_cli_that_died_in_a_strict_mode_is_not_trapped_there(site, monkeypatch, command):
    site.begin("d1").up_to("cutover").interrupt("rollback", batches=1, accept=["bypass"])
    assert site.mode() == 4
    spend_after(monkeypatch, 0)
    site.run(command, expect=3)
    assert site.mode() == 5
    assert "copy_behind" in site.problems()
