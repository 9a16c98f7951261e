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
FRESH = """
import { wrap } from "./kvd1.js";

interface Env { STATE: KVNamespace; DB: D1Database }
type Doc = { n: number };
type Meta = { v: string };
type With<Value, Metadata = unknown> = KVNamespaceGetWithMetadataResult<Value, Metadata>;
// Unlike an assignment, this tells `any` from every other type.
type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? [] : [0];
declare function gives<Wanted>(): <Found>(read: Promise<Found>, ..._: Same<Found, Wanted>) => void;
declare const env: Env;

const kv = wrap(env);
const fresh = true;
gives<string | null>()(kv.get("k", { fresh: true }));
gives<string | null>()(kv.get("k", { type: "text", cacheTtl: 60, fresh }));
gives<unknown>()(kv.get("k", { type: "json", fresh: true }));
gives<Doc | null>()(kv.get<Doc>("k", { type: "json", fresh }));
gives<ArrayBuffer | null>()(kv.get("k", { type: "arrayBuffer", fresh }));
gives<ReadableStream | null>()(kv.get("k", { type: "stream", fresh }));
gives<Map<string, string | null>>()(kv.get(["k"], { fresh }));
gives<Map<string, Doc | null>>()(kv.get<Doc>(["k"], { type: "json", fresh }));
gives<With<string>>()(kv.getWithMetadata("k", { fresh: true }));
gives<With<string, Meta>>()(kv.getWithMetadata<Meta>("k", { fresh }));
gives<With<unknown>>()(kv.getWithMetadata("k", { type: "json", fresh: true }));
gives<With<Doc>>()(kv.getWithMetadata<Doc>("k", { type: "json", fresh }));
gives<With<Doc, Meta>>()(kv.getWithMetadata<Doc, Meta>("k", { type: "json", fresh }));
gives<With<ArrayBuffer, Meta>>()(kv.getWithMetadata<Meta>("k", { type: "arrayBuffer", fresh }));
gives<With<ReadableStream>>()(kv.getWithMetadata("k", { type: "stream", fresh }));
gives<Map<string, With<string> | null>>()(kv.getWithMetadata(["k"], { fresh }));
gives<Map<string, With<Doc, Meta> | null>>()(
  kv.getWithMetadata<Doc, Meta>(["k"], { type: "json", fresh }),
);
gives<Doc | null>()(kv.get<Doc>("k", "json"));
gives<With<Doc, Meta>>()(kv.getWithMetadata<Doc, Meta>("k", { type: "json" }));
// @ts-expect-error a bulk read gives only text or JSON
kv.get(["k"], { type: "stream", fresh });
// @ts-expect-error without a type it gives text
kv.get<Doc>("k", { fresh });

export const binding: KVNamespace = kv;
export const wrapped: Env = { ...env, STATE: kv };
wrap(wrapped);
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
    (project.folder / "fresh.ts").write_text(FRESH)
    types = ROOT / "node_modules/@cloudflare/workers-types/index.d.ts"
    options = {"strict": True, "noEmit": True, "lib": ["es2023"], "types": [], "module": "preserve"}
    config = {"compilerOptions": options, "files": ["worker.ts", "fresh.ts", str(types)]}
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
