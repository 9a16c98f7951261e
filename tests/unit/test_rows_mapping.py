"""Rows that an earlier mapping wrote are written again, whatever happened in between."""

import pytest

import kvd1
from kvd1.clock import Clock
from tests.release.stores import sql
from tests.support.interrupting import StopAfterOneBatch
from tests.support.project import record

USERS = '[families.users]\nkey = "user:{id}"\nrest = "extra"\ncolumns = { n = "integer" }\n'
WITH_REGION = USERS.replace('n = "integer"', 'n = "integer", region = "text"')


@pytest.fixture
def users(project, monkeypatch):
    monkeypatch.setattr(Clock, "sleep", lambda *_: None)
    return project.dump([record(f"user:{n}", {"n": n, "region": "eu"}) for n in range(6)]).spec(
        USERS
    )


def with_a_region(project):
    return sql(project, "SELECT count(region) FROM users")[0][0]


def interrupt(project, command, **options):
    migration = kvd1.Migration(project.folder / "kvd1.toml", observer=StopAfterOneBatch(), rate=2)
    with pytest.raises(KeyboardInterrupt):
        getattr(migration, command)(**options)


def test_start_after_a_copy(users):
    users.run("copy")
    users.spec(WITH_REGION).run("start")
    assert with_a_region(users) == 6


def test_overwrite_after_a_cleanup(users):
    users.run("copy")
    users.run("cleanup")
    users.spec(WITH_REGION).run("copy", "--overwrite")
    assert with_a_region(users) == 6


def test_an_interrupted_start(users):
    users.run("start")
    interrupt(users.spec(WITH_REGION), "start")
    assert with_a_region(users) == 2
    users.run("resume")
    assert with_a_region(users) == 6


def test_going_back_to_a_mapping_after_half_a_rewrite(users):
    users.spec(WITH_REGION).run("copy")
    interrupt(users.spec(USERS), "copy", overwrite=True)
    assert "earlier mapping" in users.spec(WITH_REGION).run("copy").out
    users.run("copy", "--overwrite")
    assert sql(users, "SELECT DISTINCT extra FROM users") == [("{}",)]
    assert "earlier mapping" not in users.run("copy").out
