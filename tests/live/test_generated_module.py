import json
import subprocess

from tests.live.specs import AWKWARD, AWKWARD_PREFIX, SPECS
from tests.support.project import record
from tests.support.toolchain import ROOT, environment

CONSUMER = """
import { purge, relay, wrap } from "./kvd1.js";

interface Env { STATE: KVNamespace; DB: D1Database; OTHER: string }

export default {
  async fetch(_request, env, ctx) {
    const state: KVNamespace = wrap(env, ctx, { kv: wrap(env) });
    // @ts-expect-error the database is missing
    wrap({ STATE: env.STATE });
    return Response.json((await state.get<{ n: number }>("key", "json"))?.n);
  },
  async scheduled(_controller, env) {
    const done: number = (await purge(env)).purged + (await relay(env, { limit: 9 })).pushed;
    console.log(done);
  },
} satisfies ExportedHandler<Env>;
"""


def generate(project, spec, out="kvd1.js", expect=0):
    project.bind("kv", "db")
    return SPECS[spec].write(project).run("worker", "--out", out, expect=expect)


def run(project, *command):
    done = subprocess.run(
        command, cwd=project.folder, env=environment(), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_module_loads_without_a_bundler_and_exports_four_functions(project):
    generate(project, "awkward", "kvd1.mjs")
    script = "import('./kvd1.mjs').then((found) => console.log(Object.keys(found).join()))"
    assert run(project, "node", "-e", script) == "purge,refresh,relay,wrap\n"


def test_types_fit_a_typescript_worker(project):
    generate(project, "sessions")
    (project.folder / "worker.ts").write_text(CONSUMER)
    types = ROOT / "node_modules/@cloudflare/workers-types/index.d.ts"
    options = {"strict": True, "noEmit": True, "lib": ["es2023"], "types": [], "module": "preserve"}
    config = {"compilerOptions": options, "files": ["worker.ts", str(types)]}
    (project.folder / "tsconfig.json").write_text(json.dumps(config))
    run(project, ROOT / "node_modules/.bin/tsc")


def test_only_a_generated_file_is_overwritten(project):
    generate(project, "sessions")
    generate(project, "mixed")
    (project.folder / "mine.js").write_text("// mine")
    assert "did not generate" in generate(project, "mixed", "mine.js", expect=2).err
    assert (project.folder / "mine.js").read_text() == "// mine"


def test_code_in_names_and_keys_stays_text(app):
    first, second = AWKWARD_PREFIX + "1", AWKWARD_PREFIX + AWKWARD
    app.kv.put([record(first, {"a": "old"})])
    worker = app.use("awkward")
    app.cut_over()
    worker.put(second, {"a": AWKWARD})
    assert worker.without("kv").keys(prefix=AWKWARD_PREFIX) == sorted([first, second])
    table, column = ('"' + name.replace('"', '""') + '"' for name in (AWKWARD, AWKWARD + "!"))
    assert app.d1.sql(f"SELECT id, {column} FROM {table} WHERE id != '1'") == [(AWKWARD, AWKWARD)]
    app.d1.sql(f"UPDATE {table} SET {column} = 'new' WHERE id = '1'")
    app.run("rollback")
    assert worker.everything() == {first: {"a": "new"}, second: {"a": AWKWARD}}
