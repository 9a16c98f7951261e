"""Provides Node and Wrangler. A missing runtime fails the run; it never skips a test."""

import fcntl
import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools"
WRANGLER = ROOT / "node_modules/.bin/wrangler"
OLDEST_NODE = (22, 19)


def _new_enough(path):
    node = shutil.which("node", path=path)
    if node is None:
        return False
    version = subprocess.run([node, "--version"], capture_output=True, text=True).stdout
    return tuple(map(int, version.strip("v\n").split(".")[:2])) >= OLDEST_NODE


@cache
def environment():
    """The environment in which `node` is new enough and the npm packages are installed."""
    TOOLS.mkdir(exist_ok=True)
    path = os.pathsep.join([str(TOOLS / "node/bin"), os.environ["PATH"]])
    env = {**os.environ, "PATH": path, "NODE_COMPILE_CACHE": str(TOOLS / "compiled")}
    with (TOOLS / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not _new_enough(path):
            manager = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
            if manager is None:
                raise RuntimeError(
                    "The tests run `wrangler dev`, which needs Node 22.19 or later. Install it "
                    "(https://nodejs.org), or install micromamba and the tests will fetch it."
                )
            create = ["create", "-y", "-q", "-p", TOOLS / "node", "-c", "conda-forge", "nodejs=24"]
            subprocess.run([manager, *create], check=True)
        installed = TOOLS / "package.json"
        wanted = (ROOT / "package.json").read_bytes()
        if not (WRANGLER.exists() and installed.exists() and installed.read_bytes() == wanted):
            npm = ["npm", "install", "--no-audit", "--no-fund", "--loglevel=error"]
            subprocess.run(npm, cwd=ROOT, env=env, check=True)
            installed.write_bytes(wanted)
    return env


if __name__ == "__main__":
    environment()
