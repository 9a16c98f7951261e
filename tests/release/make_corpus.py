"""Records what a release stores, and how that release itself carries it on.

    git archive --prefix=release/ f420fde | tar -x -C "$TMPDIR"
    PYTHONPATH="$TMPDIR/release/src" python -m tests.release.make_corpus tests/release/f420fde

It uses only the public interface. A file of the corpus never changes once it is committed.
"""

import json
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import kvd1
from kvd1.clock import Clock
from tests.live.specs import NOTES_TABLES, SPECS
from tests.release import stores
from tests.support import round_trip
from tests.support.project import SAMPLES, SESSIONS, Project, record, sessions
from tests.support.toolchain import ROOT

TABLES = (
    "CREATE TABLE users (id TEXT PRIMARY KEY, email TEXT UNIQUE)",
    "CREATE TABLE alerts (user_id TEXT REFERENCES users, id TEXT, n INTEGER,"
    " PRIMARY KEY (user_id, id))",
)
FAMILIES = f"""{SESSIONS}
[families.alerts]
key = "alert:{{user_id}}:{{id}}"
columns.n = "integer"
[families.users]
key = "user:{{id}}"
columns.email = "text"
[families.emails]
key = "email:{{address}}"
query = "SELECT email AS address, id AS value FROM users"
"""
RECORDS = [
    *sessions(4),
    record("session:odd:1", "not JSON"),
    record("flag:beta", "on"),
    *(record(f"user:{n}", {"email": f"e{n}"}) for n in range(3)),
    *(record(f"alert:{n}:a", {"n": n}) for n in range(3)),
    *(record(f"email:e{n}", str(n)) for n in (0, 1, 7, 8, 9)),
]
EVERY_KEY = """
[families.declared]
key = "declared:{id}:{n:integer}"
where = "scope = 'a'"
drop = ["$.cache", "metadata", "expiration"]
[families.declared.columns]
id = "text"
scope = { const = "a", type = "text" }
name = { from = ["$.name", "$.title", "key.id"], type = "text", required = true }
plan = { from = "$.billing.plan", type = "text", default = "free" }
note = { type = "text", null = "absent" }
at = { type = "timestamp", format = "seconds", store = "iso" }
size = { sql = "length(value)", type = "integer", required = true }
[families.declared.children.tags]
empty = "array"
order = ["tag"]
parent_key = { owner = "id", number = "n" }
drop = ["$.colour"]
columns = { tag = "text", upper = { sql = "upper(value ->> '$.tag')", type = "text" } }
[families.settings]
key = "settings"
rest = "body"
"""
ACCEPT = ["--accept", "rejects"]
SQL_WRITES = (
    "UPDATE sessions SET status = 'by SQL' WHERE n = 1",
    "DELETE FROM alerts WHERE n = 2",
    "INSERT INTO users VALUES ('sql', 'new')",
)


class StopAtBatch(kvd1.Observer):
    def __init__(self, number):
        self.left = number

    def progress(self, task, done, total):
        self.left -= 1
        if not self.left:
            raise KeyboardInterrupt


class StopInMode(kvd1.Observer):
    def __init__(self, project, mode):
        self.project, self.mode = project, mode

    def waiting(self, reason, seconds):
        if stores.sql(self.project, "SELECT mode FROM _kvd1_modes") == [(self.mode,)]:
            raise KeyboardInterrupt


class Recorder:
    def __init__(self, folder, project):
        self.folder, self.project = folder, project

    def begin(self, to="d1"):
        """The records in KV, or their rows in D1."""
        stores.restore(self.project, {"spec": "", "kv": RECORDS, "d1": TABLES})
        self.project.spec(FAMILIES)
        if to != "d1":
            self.project.run("copy", expect=1)
            self.project.run("cleanup")
            self.project.dump([]).spec(FAMILIES, to)

    def call(self, method, observer, **options):
        migration = kvd1.Migration(self.project.folder / "kvd1.toml", observer=observer, rate=2)
        with suppress(KeyboardInterrupt):
            return getattr(migration, method)(**options)

    def keep(self, name, *commands):
        """Saves the stores as they are, with the release's answers to `commands` from here."""
        saved = stores.save(self.project)
        answers = [[words, stores.answer(self.project, words)] for words in commands]
        stop = saved | {"answers": answers, "after": stores.contents(self.project)}
        (self.folder / f"{name}.json").write_text(json.dumps(stop, indent=1) + "\n")
        stores.restore(self.project, saved)

    def keep_checkpoints(self, name, method, *then, **options):
        """One stop for each stage of the pass, and each shape of position in it."""
        before, seen = stores.save(self.project), set()
        for batches in count(1):
            ended = self.call(method, StopAtBatch(batches), **options)
            running = "SELECT checkpoint FROM _kvd1_runs WHERE checkpoint NOTNULL AND NOT finished"
            for (text,) in stores.sql(self.project, running):
                saved = json.loads(text)
                place = f"{saved['task']}-stage-{saved['stage']}"
                if saved["position"] and saved["task"] in name and place not in seen:
                    seen.add(place)
                    self.keep(f"{name}-stage-{saved['stage']}", ["status"], ["resume"], *then)
            stores.restore(self.project, before)
            if ended:
                return

    def start(self):
        self.project.run("start", expect=None)
        mapping = self.project.json("status").json["mapping"]
        check_in = f"INSERT INTO _kvd1_wrappers VALUES ('test', '{mapping}/15/15', 1)"
        stores.sql(self.project, check_in)


def record_copies(recorder):
    project = recorder.project
    recorder.begin()
    recorder.keep_checkpoints("copy-to-d1", "copy", ["verify"])
    project.run("copy", expect=1)
    recorder.keep("copied", ["status"], ["rejects"], ["rejects", "--retry"], ["log"], ["cleanup"])
    stores.sql(project, *SQL_WRITES)
    recorder.keep_checkpoints("verify", "verify")
    recorder.begin("kv")
    project.dump([record(f"user:gone{n}", {}) for n in range(3)])
    recorder.keep_checkpoints("copy-to-kv", "copy", ["verify"], prune=True)


def record_promotion(recorder):
    project, status, cutover = recorder.project, ["status"], ["cutover", *ACCEPT]
    recorder.begin()
    recorder.keep_checkpoints("backfill", "start")
    recorder.start()
    recorder.keep("mode-2", status, ["start"], [*cutover, "--dry-run"], cutover, ["finish"])
    recorder.call("cutover", StopInMode(project, 3), accept=["rejects"])
    recorder.keep("mode-3", status, ["resume"], status)
    recorder.call("cutover", StopInMode(project, 4), accept=["rejects"])
    recorder.keep("mode-4", status, ["rollback"], status)
    project.run("resume")
    stores.sql(project, *SQL_WRITES)
    recorder.keep("mode-5", status, ["rejects"], ["rollback"], ["rollback"], status)
    recorder.keep_checkpoints("comparison", "rollback", status)
    project.run("finish")
    recorder.keep("mode-6", status, ["cleanup"], status)
    project.run("cleanup")
    recorder.keep("cleaned-up", status, ["start"], ["rejects"], ["cleanup"])


def record_demotion_and_cache(recorder):
    project, status = recorder.project, ["status"]
    recorder.begin("kv")
    recorder.start()
    project.run("cutover")
    project.run("finish")
    recorder.keep("mode-1", status, ["cleanup"], status)
    recorder.begin("cache")
    recorder.start()
    project.run("cutover")
    stores.sql(project, *SQL_WRITES)
    recorder.keep("mode-7", status, ["sync"], ["verify"], ["rollback"], ["rollback"])


def record_wrappers(folder, project):
    """Each with the stores as `start` leaves them, before any entry is written."""
    for to in ("d1", "cache"):
        stores.restore(project, {"spec": "", "kv": [], "d1": NOTES_TABLES})
        project.stores = (
            'kv = { binding = "STATE", file = "kv.json" }\n'
            'd1 = { binding = "DB", file = "d1.sqlite" }\n'
        )
        SPECS[f"busy_{to}"].write(project).run("worker", "--out", str(folder / f"busy_{to}.js"))
        (folder / f"busy_{to}.d.ts").unlink()
        project.run("start", "--allow-empty")
        (folder / f"busy_{to}.json").write_text(json.dumps(stores.save(project), indent=1) + "\n")
    SPECS["linked"].write(project).run("worker", "--out", str(folder / "linked.js"))
    (folder / "linked.d.ts").unlink()


def record_fingerprints(path, project):
    families = {name: spec.families for name, spec in SPECS.items()}
    families |= {sample.stem: sample.read_text() for sample in sorted(SAMPLES.glob("*.toml"))}
    families |= {"round-trip": round_trip.FAMILIES, "every-key": EVERY_KEY, "stops": FAMILIES}
    for spec in sorted(ROOT.glob("playbooks/*/kvd1.toml")):
        families[spec.parent.name] = "[families" + spec.read_text().split("[families", 1)[1]
    found = {}
    for name, text in families.items():
        project.spec(text)
        fingerprint = project.json("status").json["mapping"]
        found.setdefault(fingerprint, {"name": name, "fingerprint": fingerprint, "families": text})
    path.write_text(json.dumps(list(found.values()), indent=1) + "\n")


def main(corpus):
    with TemporaryDirectory() as scratch, patch.object(Clock, "sleep", lambda *_: None):
        project = Project(Path(scratch))
        for name in ("stops", "wrappers"):
            (corpus / name).mkdir(parents=True)
        record_fingerprints(corpus / "fingerprints.json", project)
        recorder = Recorder(corpus / "stops", project)
        record_copies(recorder)
        record_promotion(recorder)
        record_demotion_and_cache(recorder)
        record_wrappers(corpus / "wrappers", project)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
