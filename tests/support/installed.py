"""Copies on `wrangler dev` with an installed command: `python -m tests.support.installed KVD1`."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.project import Project, sessions
from tests.support.runtime import serve

WORKER = (
    'import { wrap } from "./kvd1.js"; export default { fetch: () => new Response(wrap.name) };'
)

with TemporaryDirectory() as folder:
    project = Project(Path(folder))
    project.bind("state", "db")
    project.spec()
    (project.folder / "worker.js").write_text(WORKER)
    subprocess.run([sys.argv[1], "worker"], cwd=folder, check=True, capture_output=True)
    with serve(project.folder) as runtime:
        runtime.kv("state").put(sessions(1500))
        for words in (["plan", "--html", "plan.html"], ["copy"], ["verify"]):
            command = [sys.argv[1], *words, "--local-url", runtime.url]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
        assert runtime.d1("db").sql("SELECT count(*), sum(n) FROM sessions") == [(1500, 1499 * 750)]
