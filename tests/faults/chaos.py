"""One seeded run: a migration under random passing faults, stopped at random and resumed.

The seed fixes the journey and the draws. Which of several concurrent reads meets a draw can vary.
"""

from collections import Counter
from random import Random

from tests.faults.account import KILLED
from tests.faults.journeys import COPIES, LIVE, SMALL_BATCHES
from tests.support import front_faults as faults

_STOPS = {"kill": 5, "SIGKILL": 1, "outage": 2, "token": 1, "D1 quota": 1, "KV quota": 1}
_LASTING = {
    "outage": faults.html_error,
    "token": faults.expired_token,
    "D1 quota": faults.d1_quota,
    "KV quota": faults.kv_quota("list", "get", "bulk_get", "put", "delete"),
}
_TYPICAL_REQUESTS = {"copy": 20, "verify": 15, "start": 70, "cutover": 45, "rollback": 45}
_MOST_IN_A_ROW = 3  # so that passing faults alone never use up the retries


class Chaos:
    def __init__(self, account, seed):
        self.account, self.random, self.seen = account, Random(seed), Counter()
        journeys = LIVE if seed % 5 == 4 else COPIES
        self.name = self.random.choice(list(journeys))
        self._journey = journeys[self.name]
        self._weather, self._chance = Random(f"weather {seed}"), self.random.uniform(0.02, 0.2)
        self._late, self._cursors = faults.LateWrites(), faults.ExpiringCursors()
        self._kv = [faults.short_pages, *[faults.empty_pages] * self.random.randint(0, 1)]
        self._in_a_row = 0
        self._passing = faults.passing(self._late)

    def run(self):
        self._journey(self.account, self._see_through)

    def _strike_at_random(self, request, forward):
        calm = self._in_a_row >= _MOST_IN_A_ROW or self._weather.random() > self._chance
        self._in_a_row = 0 if calm else self._in_a_row + 1
        if calm:
            return forward(request)
        self.seen["passing faults"] += 1
        return self._weather.choice(self._passing)(request, forward)

    def _see_through(self, *words):
        ended, stops = self._ended(words[0]), self.random.choice([1, 1, 2])
        ran = self._attempt(words, words[0] if stops else None)
        while ran.code != 0:
            stops -= 1
            ran = self._attempt(("resume", *SMALL_BATCHES), words[0] if stops > 0 else None)
            nothing_to_resume = ran.code == 0 and ran.json["command"] == "resume"
            if nothing_to_resume and self._ended(words[0]) == ended:
                ran = self._attempt(words, None)
        return ran

    def _ended(self, command):
        """A second copy would count every entry as the same, and a second rollback go further."""
        return command in ("copy", "rollback") and self.account.times_ended(command)

    def _attempt(self, words, command_to_stop):
        account, random, kind = self.account, self.random, None
        account.front.faults[:] = [self._late, self._strike_at_random, self._cursors, *self._kv]
        if command_to_stop:
            (kind,) = random.choices(list(_STOPS), list(_STOPS.values()))
            at = random.randrange(_TYPICAL_REQUESTS.get(command_to_stop, 8))
            stop = faults.Only(_LASTING.get(kind, account.kill), skip=at)
            if kind not in _LASTING and random.random() < 0.5:
                stop.fault = faults.after_commit(account.kill)
            account.front.faults.insert(0, stop)
        run = account.run_process if kind == "SIGKILL" else account.run
        ran = run(*words, "--json", expect=None)
        self._late.land_all()
        if ran.code != 0:
            assert kind and stop.hits, ran.err
            assert ran.code == (3 if kind in _LASTING else KILLED), ran.err
            self.seen[kind] += 1
            self._cursors.expire()
            account.next_day()
            account.move_to_another_machine()
        return ran
