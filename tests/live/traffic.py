"""Clients that keep calling the `busy_*` wrappers, and their own record of what was acknowledged.

Each client owns its keys, so every key has one last write. It reads a key before it changes it,
so a later write cannot hide a loss.
"""

import random
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import contextmanager

from tests.live.specs import MODE_CACHE
from tests.support.runtime import SqlFailedError

KEYS_EACH = 30
SQL_WRITES = ("sql insert", "sql delete", "sql rename", "sql child", "sql unchild")
_PATIENCE = 120  # seconds, so that a hang ends
# The real CLI, except that it tells its parent of each wait, and waits for a line in reply.
_PACED_CLI = """
from kvd1.cli import main
from kvd1.clock import Clock
Clock.sleep = lambda self, seconds: input("waiting\\n")
main()
"""


class Client:
    """Writes through the wrapper, and with plain SQL too once that is switched on."""

    def __init__(self, traffic, owner):
        self.traffic, self.owner, self.pick = traffic, owner, random.Random(owner)
        self.worker, self.d1 = traffic.app.worker, traffic.app.d1
        self.turn = threading.Lock()  # held from a read to the record of the write after it
        self.turns, self.done = 0, Counter()
        self.held = {str(n): self.note() for n in range(0, KEYS_EACH, 2)}
        self.ever = {name: [None, value] for name, value in self.held.items()}

    def key(self, name):
        return f"note:{self.owner}:{name}"

    def note(self):
        lines = [f"é{self.pick.random()}" for _ in range(self.pick.randrange(3))]
        return {"n": self.pick.randrange(10**9), "lines": lines}

    def run(self):
        while not self.traffic.stopped.wait(0.03):
            with self.turn:
                try:
                    self.step(str(self.pick.randrange(KEYS_EACH)))
                except Exception as error:
                    self.traffic.failures.append(f"{self.owner}: {error!r}")
                self.turns += 1

    def step(self, name):
        lagging, found = self.traffic.lagging, self.worker.get(self.key(name))
        allowed = self.ever.get(name, [None]) if lagging else [self.held.get(name)]
        assert found in allowed, f"{self.key(name)} read as {found}, not {allowed}"
        if self.traffic.sql and self.pick.random() < 0.5:
            self.write_sql(name)
        elif self.pick.random() < 0.3:
            self.worker.delete(self.key(name))
            self.acknowledge("delete", {name: None})
        else:
            note = self.note()
            self.worker.put(self.key(name), note)
            self.acknowledge("put", {name: note})

    def write_sql(self, name):
        kind, statement, changes = self.plan_sql(name)
        try:
            self.d1.sql(statement)
        except SqlFailedError as error:
            if "plain SQL cannot write this table" not in str(error):
                raise
            self.done["refused"] += 1
        else:
            self.acknowledge(kind, changes)

    def plan_sql(self, name):
        note, number = self.held.get(name), self.pick.randrange(10**9)
        mine, values = f"owner = '{self.owner}' AND id = '{name}'", f"'{self.owner}', '{name}'"
        if note is None:
            insert = f"INSERT INTO notes VALUES ({values}, {number})"
            return "sql insert", insert, {name: {"n": number, "lines": []}}
        free = [str(n) for n in range(KEYS_EACH) if str(n) not in self.held]
        longer = note | {"lines": [*note["lines"], "by SQL"]}
        plans = {
            "sql delete": (f"DELETE FROM notes WHERE {mine}", {name: None}),
            "sql child": (
                f"INSERT INTO lines VALUES ({values}, {len(note['lines'])}, 'by SQL')",
                {name: longer},
            ),
        }
        if note["lines"]:
            plans["sql unchild"] = f"DELETE FROM lines WHERE {mine}", {name: note | {"lines": []}}
        if free:
            rename = f"UPDATE notes SET id = '{free[0]}' WHERE {mine}"
            plans["sql rename"] = rename, {name: None, free[0]: note}
        kind = min(plans, key=self.done.__getitem__)
        return kind, *plans[kind]

    def acknowledge(self, kind, changes):
        self.done[kind] += 1
        for name, note in changes.items():
            self.ever.setdefault(name, [None]).append(note)
        self.held = {name: note for name, note in (self.held | changes).items() if note}


class Traffic:
    def __init__(self, app, client=Client):
        self.app, self.failures, self.stopped = app, [], threading.Event()
        self.sql = False  # whether the clients also try plain SQL
        self.lagging = False  # whether a read may give an older value, as a cache's does
        self.clients = [client(self, f"c{n}") for n in range(3)]
        # A quiet key is only ever moved by kvd1.
        self.quiet = {f"note:quiet:{n}": {"n": n, "lines": ["a"] * (n % 3)} for n in range(60)}

    @property
    def expected(self):
        return self.quiet | {
            c.key(name): note for c in self.clients for name, note in c.held.items()
        }

    @property
    def done(self):
        return sum((Counter(dict(client.done)) for client in self.clients), Counter())

    @contextmanager
    def running(self):
        threads = [threading.Thread(target=client.run) for client in self.clients]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self.stopped.set()
            for thread in threads:
                thread.join()
        assert self.failures == []

    @contextmanager
    def paused(self):
        for client in self.clients:
            client.turn.acquire()
        try:
            yield
        finally:
            for client in self.clients:
                client.turn.release()

    def until(self, condition):
        deadline = time.monotonic() + _PATIENCE
        while not condition():
            assert self.failures == []
            assert time.monotonic() < deadline, "the clients are making no progress"
            time.sleep(0.01)

    def settle(self):
        """What the CLI's waits are for: no cached mode, and no call, is older than the wait.

        Waiting for that itself, and not for a bound on it, holds on a machine of any speed.
        """
        time.sleep(MODE_CACHE + 0.02)
        goals = [(client, client.turns + 2) for client in self.clients]
        self.until(lambda: all(client.turns >= goal for client, goal in goals))

    def until_done(self, *kinds):
        before = self.done
        self.until(lambda: all(self.done[kind] > before[kind] for kind in kinds))

    def check(self, *readers):
        """Every key, through the application's wrapper and any other reader."""
        with self.paused():
            assert self.failures == []
            for reader in (self.app.worker, *readers):
                assert reader.everything() == self.expected

    def kill(self, *words, when):
        """Runs a command in a process of its own, and sends SIGKILL once `when` holds."""
        command = [sys.executable, "-c", _PACED_CLI, *words, *self.app.flags]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        with subprocess.Popen(command, cwd=self.app.folder, **pipes) as process:
            try:
                while True:
                    assert process.stdout.readline() == b"waiting\n"
                    self.settle()
                    last = when()
                    process.stdin.write(b"\n")  # so that the signal finds it at work
                    if last:
                        return
            finally:
                process.kill()
