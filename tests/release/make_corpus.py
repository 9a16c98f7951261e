"""Records what a release stores, and how that release itself carries it on.

    git archive --prefix=release/ f420fde | tar -x -C "$TMPDIR"
    PYTHONPATH="$TMPDIR/release/src" python -m tests.release.make_corpus tests/release/f420fde

It uses only the public interface, and the specs in `tests/` as that release had them. A file of the
corpus never changes once it is committed.
"""

import json
import re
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
CHECK_INS = {"f420fde": "{mapping}/15/15", "9bc3954": "follows/45"}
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
        """Then the release's own wrapper checks in."""
        self.project.run("start", expect=None)
        mapping = self.project.json("status").json["mapping"]
        wrapper = CHECK_INS[self.folder.parent.name].format(mapping=mapping)
        stores.sql(self.project, f"INSERT INTO _kvd1_wrappers VALUES ('test', '{wrapper}', 1)")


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


def record_waves_and_remap(recorder):
    """For a release that has them."""
    project, status = recorder.project, ["status"]
    kept = FAMILIES.replace('columns.n = "integer"', "keep = true")
    recorder.begin()
    project.spec(kept)
    recorder.start()
    for words in (["cutover", *ACCEPT], ["finish"]):
        project.run(*words)
    project.spec(kept.replace('n = "integer" }', 'n = "integer", note = "text" }'))
    recorder.keep_checkpoints("rewrite", "remap", status)
    project.run("remap", expect=None)
    recorder.keep("remapped", status, ["rejects"], ["cleanup"])
    project.spec(FAMILIES.replace('n = "integer" }', 'n = "integer", note = "text" }'))
    project.run("start", expect=None)
    stores.sql(project, "INSERT INTO _kvd1_wrappers VALUES ('test+2', 'follows/45', 1)")
    recorder.keep("second-wave", status, ["cutover"], ["finish"], status)


def record_wrappers(recorder):
    """Each with the stores in every mode on its way, before any entry is written."""
    project, folder = recorder.project, recorder.folder
    project.stores = 'kv = { binding = "STATE", file = "kv.json" }\n'
    project.stores += 'd1 = { binding = "DB", file = "d1.sqlite" }\n'

    def keep(name):
        [(mode,)] = stores.sql(project, "SELECT mode FROM _kvd1_modes")
        text = json.dumps(stores.save(project), indent=1) + "\n"
        (folder / f"{name}-mode-{mode}.json").write_text(text)

    for to in ("d1", "kv", "cache"):
        name = f"busy_{to}"
        stores.restore(project, {"spec": "", "kv": [], "d1": NOTES_TABLES})
        SPECS[name].write(project).run("worker", "--out", str(folder / f"{name}.js"))
        (folder / f"{name}.d.ts").unlink()
        project.run("start", "--allow-empty")
        mapping = project.json("status").json["mapping"]
        wrapper = CHECK_INS[folder.parent.name].format(mapping=mapping).replace("15/15", "0.1/60")
        stores.sql(project, f"INSERT INTO _kvd1_wrappers VALUES ('test', '{wrapper}', 1)")
        keep(name)
        for mode in (3, 4) if to == "d1" else ():
            recorder.call("cutover", StopInMode(project, mode))
            keep(name)
        for command in ["cutover"] if to == "cache" else ["cutover", "finish"]:
            project.run(command)
            keep(name)


def record_fingerprints(path, project):
    families = {name: spec.families for name, spec in SPECS.items()}
    families |= {sample.stem: sample.read_text() for sample in sorted(SAMPLES.glob("*.toml"))}
    families |= {"round-trip": round_trip.FAMILIES, "every-key": EVERY_KEY, "stops": FAMILIES}
    for spec in sorted(ROOT.glob("playbooks/*/kvd1.toml")):
        families[spec.parent.name] = "[families" + spec.read_text().split("[families", 1)[1]
    found = {}
    for name, text in families.items():
        project.spec(text, "cache" if re.search("readonly|same_as", text) else "d1")
        fingerprint = kvd1.Migration(project.folder / "kvd1.toml").mapping.fingerprint
        found.setdefault(fingerprint, {"name": name, "fingerprint": fingerprint, "families": text})
    path.write_text(json.dumps(list(found.values()), indent=1) + "\n")


def main(corpus):
    with (
        TemporaryDirectory() as scratch,
        patch.object(Clock, "sleep", lambda *_: None),
        patch("socket.gethostname", lambda: "host"),
        patch("getpass.getuser", lambda: "user"),
    ):
        project = Project(Path(scratch))
        for name in ("stops", "wrappers"):
            (corpus / name).mkdir(parents=True)
        record_fingerprints(corpus / "fingerprints.json", project)
        recorder = Recorder(corpus / "stops", project)
        record_copies(recorder)
        record_promotion(recorder)
        record_demotion_and_cache(recorder)
        if hasattr(kvd1.Migration, "remap"):
            record_waves_and_remap(recorder)
        record_wrappers(Recorder(corpus / "wrappers", project))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
