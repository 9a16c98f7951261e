"""What the application's SQL keeps beside two entries that it never deletes."""

from contextlib import suppress

from tests.sim.loop import Violation
from tests.sim.stores import Refused

PINNED = "a line that every version has"
_LINE = f"user_id = 'k' AND body = '{PINNED}'"
_SET = [
    "UPDATE users SET last_seen = 1 WHERE id = 'k'",
    f"UPDATE lines SET mark = 'read' WHERE {_LINE}",
    f"INSERT INTO stars SELECT user_id, id, position FROM lines WHERE {_LINE}"
    " EXCEPT SELECT * FROM stars",
]
_FIND = {
    "a user's column": "SELECT 1 FROM users WHERE id = 'k' AND last_seen",
    "a line's column": f"SELECT 1 FROM lines WHERE {_LINE} AND mark = 'read'",
    "a line's star": f"SELECT 1 FROM stars JOIN lines USING (user_id, id, position) WHERE {_LINE}",
}


class Marks:
    def __init__(self, site, counts):
        self._site, self._counts, self._expected = site, counts, set()

    def _present(self):
        return {what for what, query in _FIND.items() if self._site.d1.peek(query)}

    def check(self, after):
        self._counts["judged marks"] += len(self._expected)
        if missing := self._expected - self._present():
            raise Violation(f"C5: after {after}, {min(missing)} has gone")

    def renew(self):
        """Sets them wherever it can, and expects those that are there from now on."""
        for statement in _SET * self._site.has_unmapped_data:
            with suppress(Refused):  # a misfit hides the row, or the quota is spent
                self._site.d1.sql(statement)
        self._expected = self._present()
