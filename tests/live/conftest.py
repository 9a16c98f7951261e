import json
import shutil
from itertools import count
from pathlib import Path

import pytest

from kvd1.clock import Clock
from tests.live.app import App
from tests.live.layers import write_layers
from tests.live.specs import SPECS
from tests.release import CORPORA, FIRST
from tests.support import d1_limits
from tests.support.project import Project
from tests.support.runtime import serve, wrangler_config

STORES = 300  # of each kind, so that no test shares one
# A module remembers the newest record that it has seen, and one isolate serves every test.
_RESTART = "export function restart() { waves.length = 0; restingUntil.clear(); }\n"


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One `wrangler dev` with every spec's wrapper, and the numbers of its unused stores."""
    project = Project(tmp_path_factory.mktemp("live"))
    folder = project.folder
    project.bind("kv0", "db0")
    for name, spec in SPECS.items():
        spec.write(project).run("worker", "--out", f"{name}.js")
        with (folder / f"{name}.js").open("a") as module:
            module.write(_RESTART)
    wrappers = (path for corpus in CORPORA for path in corpus.glob("wrappers/*.js"))
    released = {f"{path.stem}_of_{path.parts[-3]}": path for path in wrappers}
    for name, path in released.items():
        is_first = FIRST in path.parents
        restart = "export function restart() { known = null; }\n" if is_first else _RESTART
        (folder / f"{name}.js").write_text(path.read_text() + restart)
    exports = (f'export * as {name} from "./{name}.js";\n' for name in [*SPECS, *released])
    layers = (f'export * as {name} from "./{name}.ts";\n' for name in write_layers(folder))
    (folder / "modules.js").write_text("".join([*exports, *layers]))
    shutil.copy(Path(__file__).with_name("worker.js"), folder)
    (folder / "limits.json").write_text(json.dumps(d1_limits.FOR_THE_WORKER))
    kv, d1 = ({f"{kind.upper()}{n}": f"{kind}{n}" for n in range(STORES)} for kind in ("kv", "db"))
    (folder / "wrangler.json").write_text(json.dumps(wrangler_config(kv, d1)))
    with serve(folder, direct=True) as runtime:
        yield runtime, count()


@pytest.fixture(scope="session")
def new_app(server, tmp_path_factory):
    runtime, numbers = server

    def new():
        number = next(numbers)
        assert number < STORES
        return App(tmp_path_factory.mktemp("app"), runtime, number)

    return new


@pytest.fixture
def app(new_app, monkeypatch):
    """No call is in flight while a command runs, so there is nothing for it to wait for."""
    monkeypatch.setattr(Clock, "sleep", lambda self, seconds: None)
    return new_app()
