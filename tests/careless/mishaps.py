"""What happens to the stores between two commands, and which of it the health check must see."""

import json
from typing import NamedTuple

from tests.careless.application import QUIET_KEYS
from tests.careless.oracle import Write
from tests.careless.site import TABLES
from tests.sim.loop import Violation
from tests.sim.stores import Refused

_KVD1S = "SELECT name FROM sqlite_master WHERE type = ? AND name GLOB '_kvd1_*'"


class Backup(NamedTuple):
    image: bytes
    epoch: int


class Mishaps:
    def __init__(self, site, oracle):
        self.site, self.loop, self.oracle = site, site.loop, oracle
        self.random = site.scenario.random("mishaps")
        self._backups = []
        kinds = [self.bypass, self.rebuild, self.drop_tables, self.restore, self.spend_a_quota]
        # Each seed has only some, since one loss that is excused could hide another.
        self._kinds = self.random.sample(kinds, self.random.choice([1, 2, 2, 5]))

    def strike(self):
        kind = self.random.choice(self._kinds)
        self.loop.log("mishap", kind.__name__)
        self.oracle.counts[kind.__name__.replace("_", " ")] += 1
        kind()

    def back_up(self):
        self._backups.append(Backup(self.site.d1.connection.serialize("main"), self._epoch()))

    def bypass(self):
        """A Worker without the wrapper. No comparison is near, so it must not go unseen."""
        site, key = self.site, self.random.choice(QUIET_KEYS)
        value = site.clients.new_value(key)
        try:
            site.kv.write(key, json.dumps(value), "bypasser")
        except Refused:
            return
        now, mode = self.loop.now, site.mode()
        # Nothing reads KV again in mode 6, a cache is refilled, and a strict mode has compared.
        excused = mode in (3, 4, 6, 7) or (mode > 2 and not self._is_backfilled())
        write = Write(value, now, now, now, trusted=mode <= 2, excused=excused)
        self.oracle.writes[key].append(write)
        self.loop.sleep(site.staleness)

    def rebuild(self):
        """As an ORM does. Then SQL writes the table, with no trigger to see or stop it."""
        site, table = self.site, self.random.choice(list(TABLES))
        [(created,)] = site.d1.peek("SELECT sql FROM sqlite_master WHERE name = ?", table)
        statements = [
            "PRAGMA defer_foreign_keys = ON",
            f"CREATE TABLE new_{table} {created[created.index('(') :]}",
            f"INSERT INTO new_{table} SELECT * FROM {table}",
            f"DROP TABLE {table}",
            f"ALTER TABLE new_{table} RENAME TO {table}",
            "PRAGMA defer_foreign_keys = OFF",
        ]
        try:
            site.d1.batch([(text,) for text in statements])
        except Refused as error:
            if site.d1.is_spent or not self._has_kvd1s_tables():
                return
            raise Violation(f"C4: the rebuild of {table} failed: {error}") from None
        hidden = site.d1.peek("SELECT 1 FROM _kvd1_misfits WHERE key = 'user:r'")
        if table == "users" and site.mode() >= 2 and not hidden:
            value = site.clients.new_value("user:r")
            site.clients.sql("user:r", value, excused=site.mode() < 5 and not self._is_backfilled())

    def drop_tables(self):
        """As `drizzle-kit push` does."""
        d1, had = self.site.d1, self._in_d1()
        for (name,) in d1.peek(_KVD1S, "table"):
            d1.connection.execute(f"DROP TABLE {name}")
        self._d1_went_back(had)

    def restore(self):
        site, had = self.site, self._in_d1()
        was_behind = self._is_behind()
        site.d1.restore(self.random.choice(self._backups).image)
        self._d1_went_back(had)
        if was_behind and site.mode() > 3:  # D1 is the record again, and has missed KV's writes
            for key in self.oracle.writes:
                for write in self.oracle.current(key):
                    write.trusted &= write.value == site.in_d1(key)

    def spend_a_quota(self):
        store = self.random.choice([self.site.kv, self.site.kv, self.site.d1])
        self.loop.after(self.random.uniform(0, 4 * self.site.settle), self._spend, store)

    def _spend(self, store):
        if not self.site.clients.behaves:
            self.loop.log("mishap", f"{type(store).__name__} has spent its quota")
            store.is_spent = True

    def midnight(self):
        self.site.kv.is_spent = self.site.d1.is_spent = False

    def unreported(self):
        """What a health check that passes now would have missed."""
        site = self.site
        if self._is_behind():
            return "D1 has gone back"
        if site.mode() in (3, 4):
            return "the mode is strict"
        for (run,) in site.d1.peek("SELECT command FROM _kvd1_runs WHERE NOT finished"):
            if run in ("start", "rollback"):  # one installs the triggers, and one removes them
                return None
        if site.d1.peek("SELECT 1 FROM _kvd1_modes WHERE active"):
            guarded = site.d1.peek("SELECT tbl_name FROM sqlite_master WHERE type = 'trigger'")
            for table in {"users", "notes", "lines"} - {name for (name,) in guarded}:
                return f"{table} has no trigger"
        return None

    def _d1_went_back(self, had):
        self.site.d1.refresh_record()
        self.oracle.d1_lost_data(had, is_noticeable=self._is_behind())
        self.oracle.d1_lost_its_journal(is_noticeable=self._is_behind())

    def _is_behind(self):
        copy = self.site.published()
        return copy is not None and copy["epoch"] > self._epoch()

    def _is_backfilled(self):
        """Until then the stores differ anyway, so no comparison can find a bypass."""
        return bool(self.site.d1.peek("SELECT 1 FROM _kvd1_modes WHERE backfill_seq >= 0"))

    def _epoch(self):
        return max(self.site.d1.peek("SELECT epoch FROM _kvd1_modes"), default=[-1])[0]

    def _has_kvd1s_tables(self):
        return bool(self.site.d1.peek(_KVD1S, "table"))

    def _in_d1(self):
        return {key: self.site.in_d1(key) for key in self.oracle.writes}
