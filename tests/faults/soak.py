"""Seeded migrations with random faults and kills, then a SIGKILL at every request of a copy.

python -m tests.faults.soak --runs 200
python -m tests.faults.soak --first 17 --runs 1 --no-every-request    # one seed again
"""

import argparse
import json
import sys
import time
import traceback
from collections import Counter
from contextlib import contextmanager
from itertools import count, product
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from tests.faults.account import open_account
from tests.faults.chaos import Chaos
from tests.faults.kills import kill_and_resume
from tests.support.runtime import IDLE_WORKER, serve, wrangler_config


class Soak:
    def __init__(self, folder, runtime):
        self.folder, self.runtime = folder, runtime
        self.totals, self.failed = Counter(), []

    @contextmanager
    def case(self, name):
        """A failure is printed and counted, and the soak goes on."""
        stores = self.runtime.kv("kv"), self.runtime.d1("db")
        with open_account(Path(mkdtemp(dir=self.folder)), self.runtime.url, *stores) as account:
            try:
                yield account
            except Exception:
                self.failed.append(name)
                print(f"{name} FAILED\n{traceback.format_exc()}", flush=True)

    def seeded(self, seed):
        with self.case(f"seed {seed}") as account:
            chaos = Chaos(account, seed)
            chaos.run()
            self.totals += chaos.seen + Counter({f"runs of {chaos.name}": 1})
            print(f"seed {seed}: {chaos.name}, {dict(chaos.seen)}", flush=True)

    def every_request(self, to, committed):
        when = "after" if committed else "before"
        for number in count():
            killed = False
            with self.case(f"copy to {to}, killed {when} request {number}") as account:
                killed = kill_and_resume(account, to, number, committed)
            if not killed:
                break
        self.totals[f"copies to {to} killed {when} a request"] = number
        print(f"copy to {to}: killed {when} each of {number} requests", flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--every-request", action=argparse.BooleanOptionalAction, default=True)
    options, began = parser.parse_args(), time.monotonic()
    with TemporaryDirectory(prefix="kvd1-soak-") as name:
        folder = Path(name, "runtime")
        folder.mkdir()
        (folder / "wrangler.json").write_text(
            json.dumps(wrangler_config({"KV": "kv"}, {"DB": "db"}))
        )
        (folder / "worker.js").write_text(IDLE_WORKER)
        with serve(folder) as runtime:
            soak = Soak(name, runtime)
            for seed in range(options.first, options.first + options.runs):
                soak.seeded(seed)
            for to, committed in product(["d1", "kv"], [False, True] * options.every_request):
                soak.every_request(to, committed)
    for what, number in sorted(soak.totals.items()):
        print(f"{number:6,} {what}")
    print(f"{len(soak.failed)} failed in {time.monotonic() - began:.0f} s", *soak.failed, sep="\n")
    return 1 if soak.failed else 0


if __name__ == "__main__":
    sys.exit(main())
