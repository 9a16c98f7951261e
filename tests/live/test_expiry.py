from tests.support.project import record

LATER = 2_100_000_000
DOCUMENT = {"messages": [{"role": "user"}]}


def test_expired_entries_are_invisible_until_purge_removes_them(app):
    worker = app.use("mixed")
    app.kv.put([record("file:forever", "x")])
    app.cut_over()
    for key in ("doc:a:old", "doc:a:new", "plan:1", "count:misfit"):
        worker.put(key, DOCUMENT, expiration=LATER)
    app.d1.sql(
        "UPDATE docs SET expires_at = 1 WHERE id = 'old'",
        "UPDATE plans SET expires_at = '2001-01-01T00:00:00.000Z'",
        "UPDATE _kvd1_misfits SET expiration = 1",
    )
    expired = ["doc:a:old", "plan:1", "count:misfit"]
    assert [worker.get(key) for key in expired] == [None] * 3
    assert worker.call("get", expired)["entries"] == [[key, None] for key in expired]
    assert worker.keys(limit=1) == ["doc:a:new", "file:forever"]

    assert worker.call("purge") == {"purged": 3}
    assert worker.call("purge") == {"purged": 0}
    counts = ", ".join(
        f"(SELECT count(*) FROM {t})" for t in ("docs", "messages", "plans", "files")
    )
    assert app.d1.sql(f"SELECT {counts}, count(*) FROM _kvd1_misfits") == [(1, 1, 0, 1, 0)]

    app.run("rollback")
    assert list(app.kv.keys()) == ["doc:a:new", "file:forever"]


def test_purge_works_while_plain_sql_is_refused(app):
    worker = app.use("mixed")
    assert worker.call("purge") == {"purged": 0}  # there are no tables yet
    app.start("--allow-empty")
    app.force_mode(5)
    for name in "abc":
        worker.put(f"doc:a:{name}", DOCUMENT)
    app.d1.sql("UPDATE docs SET expires_at = 1")
    app.force_mode(2)
    assert [worker.call("purge", {"limit": 2})["purged"] for _ in range(3)] == [2, 1, 0]


def test_list_passes_any_number_of_expired_rows(app):
    worker = app.warmed(6)
    app.d1.sql(
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100)"
        " INSERT INTO files (name, body, expires_at) SELECT i, x'00', iif(i = 99, NULL, 1) FROM n"
    )
    assert worker.keys(prefix="file:", limit=1) == ["file:99"]
