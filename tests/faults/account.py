"""A user's project whose stores are reached through the front, as on a real account."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import chdir, contextmanager
from pathlib import Path
from tempfile import mkdtemp

from typer.testing import CliRunner

from kvd1.cli import app
from tests.faults import data
from tests.faults.virtual_time import Killed, VirtualTime
from tests.support import wrappers
from tests.support.front import TOKEN, Front, RateLimit
from tests.support.project import Project, Ran

KILLED = -signal.SIGKILL
PATIENCE = 120  # real seconds, after which a process counts as hung
_ROOT = Path(__file__).parents[2]
_MOST_REQUESTS = 5000  # of one command, after which it counts as hung


@contextmanager
def open_account(folder, url, kv, d1):
    data.empty(kv, d1)
    with VirtualTime().installed() as time, Front(url, rate=RateLimit(), now=time.now) as front:
        yield Account(folder, front, time, kv, d1)


class Account(Project):
    def __init__(self, folder, front, time, kv, d1):
        super().__init__(folder)
        self.front, self.time, self.kv, self.d1 = front, time, kv, d1
        theirs = (name for name in os.environ if name.startswith(("CLOUDFLARE_", "CF_")))
        self.environment = dict.fromkeys(theirs) | front.environment  # None unsets a variable
        self.process = None
        self.bind(kv.id, d1.id)

    def holding(self, records, to="d1"):
        """Puts the records in the store that a move to `to` leaves."""
        self.spec(data.FAMILIES, to)
        self.kv.put(records) if to == "d1" else data.put_rows(self.d1, records)
        self.wanted = data.expected(records)
        return self

    def assert_equal_stores(self):
        assert data.in_kv(self.kv) == self.wanted
        assert data.in_d1(self.d1) == self.wanted

    def check_in(self):
        wrappers.check_in(self.d1)
        return self

    def next_day(self):
        """Faults end, and so does a relay's lease, which D1 times by the real clock."""
        self.front.settle()
        self.front.faults.clear()
        self.time.killing = False  # a dead process's last request may have set it
        self.time.advance(86400)
        if self.d1.sql("SELECT 1 FROM sqlite_master WHERE name = '_kvd1_modes'"):
            self.d1.sql("UPDATE _kvd1_modes SET relay_until = 0")

    def times_ended(self, command):
        """A command can be stopped after its last write, with nothing left to do."""
        if not self.d1.sql("SELECT 1 FROM sqlite_master WHERE name = '_kvd1_history'"):
            return 0
        return self.d1.one(f"SELECT count(*) FROM _kvd1_history WHERE event = '{command} ended'")

    def move_to_another_machine(self):
        folder = Path(mkdtemp(dir=self.folder))
        for name in ("kvd1.toml", "wrangler.json"):
            shutil.copy(self.folder / name, folder)
        self.folder = folder

    def run(self, *words, expect=0):
        """`expect=None` accepts any exit code. A traceback or a printed token fails the test."""
        most = len(self.front.requests) + _MOST_REQUESTS

        def watchdog(request, forward):
            if self.time.killing:
                return None  # the dead send nothing more
            return forward(request) if len(self.front.requests) < most else self.kill()

        self.front.faults.insert(0, watchdog)
        try:
            with chdir(self.folder):
                done = CliRunner().invoke(app, words, env=self.environment, catch_exceptions=False)
            ran = Ran(done.exit_code, done.stdout, done.stderr)
        except Killed:
            ran = Ran(KILLED, "", "")
            self.front.settle()
        self.front.faults.remove(watchdog)
        self.time.killing = False
        assert len(self.front.requests) < most, "it would never end"
        return _checked(ran, expect)

    @contextmanager
    def started(self, *words, module="tests.faults.virtual_time"):
        """A real process, for `kill` and `ended`."""
        env = {name: text for name, text in (os.environ | self.environment).items() if text}
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [env.get("PYTHONPATH"), str(_ROOT)]))
        with subprocess.Popen(
            [sys.executable, "-m", module, *words],
            cwd=self.folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            # A shell starts its background jobs with SIGINT ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as self.process:
            try:
                yield self.process
            finally:
                self.process.kill()
        self.process = None

    def ended(self, expect=None, patience=PATIENCE):
        out, err = self.process.communicate(timeout=patience)
        return _checked(Ran(self.process.returncode, out, err), expect)

    def run_process(self, *words, expect=0):
        with self.started(*words):
            ran = self.ended(expect)
        self.front.settle()
        return ran

    def kill(self, *_):
        """A fault. A kvd1 in this process is cut off, and dies when it waits to try again."""
        if self.process:
            self.process.kill()
        else:
            self.time.killing = True

    def resume(self, *words):
        """As a user would: a command that stopped before it began, or keeps no checkpoint, is
        repeated."""
        ran = self.json("resume")
        return self.json(*words) if ran.json["command"] == "resume" else ran


def _checked(ran, expect):
    said = ran.out + ran.err
    assert "Traceback" not in said, said
    assert TOKEN not in said
    assert expect in (None, ran.code), f"exit code {ran.code}\n{said}"
    return ran
