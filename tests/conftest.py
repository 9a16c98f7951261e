import gc
import json
import os
from functools import cache
from itertools import count

import pytest
import typer.testing

from tests.support.hostile import with_hostile_data
from tests.support.project import Project
from tests.support.runtime import IDLE_WORKER, serve, wrangler_config

STORES = 120  # of each kind, so that no test shares one

# Building the commands takes longer than most of them take to run, so do it once.
typer.testing._get_command = cache(typer.testing._get_command)
# By default a long run spends much of its time in collecting, over caches that never die.
gc.set_threshold(100_000)
# By default `wrangler dev` keeps a trace of every request, which slows it and which no test reads.
os.environ["X_LOCAL_OBSERVABILITY"] = "false"


@pytest.fixture(autouse=True)
def _no_account(monkeypatch):
    """Whatever a test forgets to say, it cannot reach a real account."""
    for name in ("API_KEY", "API_TOKEN", "EMAIL", "ACCOUNT_ID", "ENV"):
        monkeypatch.delenv(f"CLOUDFLARE_{name}", raising=False)
        monkeypatch.delenv(f"CF_{name}", raising=False)
    monkeypatch.setenv("CLOUDFLARE_API_BASE_URL", "ftp://unset")
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.setenv("KVD1_TRACEBACK", "1")


class SharedRuntime:
    def __init__(self, runtime):
        self.url, self._runtime, self._numbers = runtime.url, runtime, count()

    def new_stores(self):
        """An empty namespace and an empty database."""
        number = next(self._numbers)
        assert number < STORES
        return self._runtime.kv(f"kv{number}"), self._runtime.d1(f"db{number}")


@pytest.fixture(scope="session")
def runtime(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runtime")
    kv, d1 = ({f"{kind.upper()}{n}": f"{kind}{n}" for n in range(STORES)} for kind in ("kv", "db"))
    (folder / "wrangler.json").write_text(json.dumps(wrangler_config(kv, d1)))
    (folder / "worker.js").write_text(IDLE_WORKER)
    with serve(folder, direct=True) as running:
        yield SharedRuntime(running)


@pytest.fixture
def project(tmp_path):
    """On embedded stores."""
    return Project(tmp_path)


@pytest.fixture
def hostile(project):
    return with_hostile_data(project)


@pytest.fixture
def real(tmp_path, runtime):
    """On empty stores of `wrangler dev`, which `.kv` and `.d1` reach without kvd1."""
    project = Project(tmp_path)
    project.kv, project.d1 = runtime.new_stores()
    project.bind(project.kv.id, project.d1.id, runtime.url)
    return project


@pytest.fixture(scope="session")
def gateway(tmp_path_factory):
    """A project whose generated gateway runs on `wrangler dev`, at `.url`."""
    project = Project(tmp_path_factory.mktemp("gateway"))
    project.bind("state-id", "db-id")
    project.spec().run("gateway")
    folder = project.folder / "kvd1-gateway"
    (project.folder / ".env").write_text((folder / ".dev.vars").read_text())
    with serve(folder, direct=True) as running:
        project.url, project.kv, project.d1 = (
            running.url,
            running.kv("state-id"),
            running.d1("db-id"),
        )
        yield project
