"""Secrets are planted everywhere that one can be, and must come out nowhere."""

import json
import random
import string
import uuid

import pytest

from tests.support.project import record

FAMILIES = """
[families.logins]
key = "login:{code}"
rest = "extra"
metadata = "kv_metadata"
secrets = ["$.vault", "metadata.proof"]

[families.logins.columns]
code = { type = "text", secret = true }
n = "integer"
link = "text"

[families.users]
key = "user:{id}"
rest = "extra"
metadata = "kv_metadata"
columns = { n = "integer", pin = { type = "text", secret = true }, note = "text" }

[families.users.children.devices]
columns = { n = "integer", unlock = { type = "text", secret = true } }

[families.pins]
key = "pin:{id}"
query = "SELECT id, pin AS value FROM users"

[families.by_pin]
key = "by-pin:{pin}"
query = "SELECT pin, min(id) AS value FROM users GROUP BY pin"
"""


class Planter:
    """`word` looks harmless, so only the spec or a name can say what it is. `token` shows it."""

    def __init__(self, seed):
        self.chance, self.planted = random.Random(seed), set()

    def _plant(self, text):
        self.planted.add(text)
        return text

    def word(self):
        return self._plant("".join(self.chance.choices("ghjkmnpqrstvwxyz", k=9)))

    def token(self):
        alphabet = self.chance.choice(["0123456789abcdef", string.ascii_letters + string.digits])
        return self._plant("".join(self.chance.choices(alphabet, k=self.chance.choice([32, 64]))))

    def uuid(self):
        return self._plant(str(uuid.UUID(int=self.chance.getrandbits(128))))

    def number(self):
        """At times one that does not fit, which may itself be a secret."""
        return self.chance.choice([int, int, int, self.token])()

    def login(self):
        code = self.word()
        value = {"code": code, "n": self.number(), "link": f"https://example.com/?c={code}"}
        value["vault"] = {self.word(): self.word(), "list": [self.word()]}
        return record(f"login:{code}", value, metadata={"proof": self.word(), "for": code})

    def user(self, number):
        pin = self.word()
        value = {"n": self.number(), "pin": pin, "note": f"It is {pin}", pin: 1, self.token(): 2}
        value |= {"passwordHash": self.word(), "salt": self.word(), "other": self.token()}
        value["devices"] = [{"n": self.number(), "unlock": self.word()}]
        shown = value if self.chance.random() < 0.85 else json.dumps(value)[:-1]
        return [
            record(f"user:{number}", shown, metadata={"apiKey": self.word(), "x": self.token()}),
            record(f"pin:{number}", self.word()),
            record(f"by-pin:{pin}", "someone else"),
        ]

    def records(self):
        users = [found for number in range(6) for found in self.user(number)]
        unmatched = [record(f"other:{self.token()}", "1"), record(f"token:{self.uuid()}", "1")]
        return [*(self.login() for _ in range(6)), *users, *unmatched]


def everything_said(project, *words):
    said = [project.run(*words, expect=None), project.json(*words, expect=None)]
    assert all(ran.code in (0, 1) for ran in said), said
    texts = [ran.out + ran.err for ran in said]
    if words[0] in ("plan", "verify"):
        project.run(*words, "--html", "page.html", "--markdown", "page.md", expect=None)
        texts += [(project.folder / name).read_text() for name in ("page.html", "page.md")]
    return "\n".join(texts)


@pytest.mark.parametrize("seed", range(6))
def test_no_planted_secret_is_in_any_output(project, seed):
    planter = Planter(seed)
    project.dump(planter.records()).spec(FAMILIES)
    said = {word: everything_said(project, word) for word in ("plan", "copy", "rejects")}
    project.sql(
        f"UPDATE users SET pin = '{planter.word()}', extra = '{{}}', kv_metadata = NULL",
        f"UPDATE logins SET link = code || '!', extra = '{{\"vault\":\"{planter.word()}\"}}'",
        f"UPDATE devices SET unlock = '{planter.word()}'",
    )
    said |= {word: everything_said(project, word) for word in ("verify", "status", "log")}
    project.spec(FAMILIES, to="kv", name="back")
    said["plan to KV"] = everything_said(project, "plan", "--overwrite", "--prune")
    assert "user:" in said["verify"]
    assert "login:***" in said["verify"]
    leaks = {
        (command, text[max(0, text.index(secret) - 60) :][:140])
        for command, text in said.items()
        for secret in (planted[:24] for planted in planter.planted)
        if secret in text
    }
    assert leaks == set()


@pytest.mark.parametrize("seed", range(3))
def test_with_no_spec_a_secret_is_known_by_its_name_or_its_look(project, seed):
    planter = Planter(seed)
    tokens = [planter.uuid() for _ in range(8)]
    records = [record(f"s:{token}", {"token": token, "n": 1}) for token in tokens]
    records += [
        record(f"user:{n}", {"hash": planter.word(), "salt": planter.word(), planter.token(): n})
        for n in range(8)
    ]
    records += [record(planter.token(), planter.token()), record(f"odd:{planter.token()}", b"\xff")]
    project.dump(records)
    said = everything_said(project, "inspect", "--kv", "kv.json")
    said += everything_said(project, "init", "--kv", "kv.json", "--force")
    said += (project.folder / "kvd1.toml").read_text() + everything_said(project, "plan")
    assert "user:" in said
    assert [secret for secret in planter.planted if secret[:24] in said] == []


def test_the_spec_can_say_that_what_looks_secret_is_not(project):
    digest = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b"
    project.dump([record(f"commit:{digest}", {"hash": digest[::-1]})])
    family = '[families.commits]\nkey = "commit:{id}"\n%s\ncolumns.hash = { type = "integer"%s }'
    assert digest not in project.spec(family % ("", "")).run("plan", expect=1).out
    shown = project.spec(family % ("secret_key = false", ", secret = false")).run("plan", expect=1)
    assert f'commit:{digest}: "{digest[::-1]}"' in shown.out


SESSION_ID = "3f2b8c1e-5d4a-4e6f-9a7b-0c1d2e3f4a5b"
SESSION = {
    "otp": "918273",
    "userPwd": "hunter2b",
    "SSN": "078-05-1120",
    "db": "postgres://app:tiger9x@db.example/main?sslpassword=lion77",
    "self": f"/me/{SESSION_ID}",
    "footprint": "size nine",
}


def outputs_about_a_session(project, *flags):
    """What `plan` and `verify` print, and the pages that they write, when every field differs."""
    project.spec('[families.sessions]\nkey = "session:{id}"\nrest = "extra"\ncolumns.otp = "text"')
    project.dump([record(f"session:{SESSION_ID}", SESSION)]).run("copy", "--overwrite")
    pages, printed = ["--html", "p.html", "--markdown", "p.md", *flags], ""
    for fields in (list(SESSION)[:3], list(SESSION)[3:]):
        edited = SESSION | {name: SESSION[name] + "!" for name in fields}
        project.dump([record(f"session:{SESSION_ID}", edited)])
        for words in (["verify"], ["verify", "--json"], ["plan", "--overwrite"]):
            ran = project.run(*words, *pages, expect=None)
            printed += ran.out + ran.err
            yield printed, "".join((project.folder / f"p.{x}").read_text() for x in ("html", "md"))


def test_a_sessions_id_its_codes_and_a_urls_password_are_masked_everywhere(project):
    outputs = list(outputs_about_a_session(project, "--show-values"))
    for secret in (SESSION_ID, "918273", "hunter2b", "078-05-1120", "tiger9x", "lion77"):
        assert [secret for output in outputs if secret in "".join(output)] == []
    assert all("size nine" in text for text in outputs[-1])


def test_a_page_has_only_types_and_lengths_unless_it_is_asked_for_values(project):
    pages = [pages for _, pages in outputs_about_a_session(project)]
    assert [page for page in pages if "size nine" in page or "db.example" in page] == []
    assert "text, 9 characters" in pages[-1]
