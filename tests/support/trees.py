"""Arbitrary trees of arrays, maps and lookups: a spec, its tables, and entries that mostly fit."""

import json
from dataclasses import dataclass, field
from itertools import count

import tomlkit

from tests.support.project import as_json, entries_of, record
from tests.support.round_trip import Inputs

KEYS = ["", "a.b", 'q"', "0", "007", "7", "-1", "$", "[0]", "é", "a,b", "},{", "\\", " ", "A", "a"]
BAD_KEYS = ["x\0", "\ud83d"]
TEAMS = {1: "red", 2: "Red", 3: None}
PEOPLE = {1: ("ann", 1), 2: ("bob", 2), 3: ("", None), 4: ("twin", 3), 5: ("twin", 1)}
ROLES = {1: ["admin", "a,b"], 2: ["guest"]}
SHARED = ("teams", "people", "roles", "tags")
_TYPES = {"t": "text", "i": "integer", "r": "real", "flag": "boolean", "j": "json"}


def _values(rows):
    spelled = (", ".join("NULL" if v is None else repr(v) for v in row) for row in rows)
    return ", ".join(f"({row})" for row in spelled)


SHARED_TABLES = [
    "CREATE TABLE teams (id INTEGER PRIMARY KEY, name TEXT)",
    "CREATE TABLE people (id INTEGER PRIMARY KEY, name TEXT, team_id INTEGER)",
    "CREATE TABLE roles (person_id INTEGER, position INTEGER, role TEXT)",
    "CREATE TABLE tags (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE)",
    "CREATE TABLE touched (what TEXT)",
    f"INSERT INTO teams VALUES {_values(TEAMS.items())}",
    f"INSERT INTO people VALUES {_values((n, *rest) for n, rest in PEOPLE.items())}",
    f"INSERT INTO roles VALUES {_values((n, *r) for n in ROLES for r in enumerate(ROLES[n]))}",
    "INSERT INTO tags VALUES (1, 'a')",
    *(
        f"CREATE TRIGGER {table}_{event} AFTER {event} ON {table}"
        f" BEGIN INSERT INTO touched VALUES ('{table}'); END"
        for table in SHARED
        for event in ("UPDATE", "DELETE")
    ),
]


@dataclass
class Shape:
    """A document; or with `scalar` or `only`, an element that is nothing else."""

    fields: list = field(default_factory=list)
    rest: bool = False
    collections: dict = field(default_factory=dict)  # name to (is a map, its elements' shape)
    person: tuple | None = None  # how the row is found, and whether it has a team and roles
    scalar: str | None = None  # a field's name, or "tag"
    only: tuple | None = None


class Tree(Inputs):
    def __init__(self, seed):
        super().__init__(seed)
        self._numbers, self.tables = count(), list(SHARED_TABLES)
        self._has_own_tables = seed % 3 == 2  # with surrogate ids, and no positions
        section = {"key": "t:{id}", "table": "root"}
        if self._has_own_tables:
            self.tables.append("CREATE TABLE root (n INTEGER PRIMARY KEY, id TEXT UNIQUE)")
        self.shape = self._document(section, depth=0)
        self.families = tomlkit.dumps({"families": {"root": section}})

    # The spec

    def _document(self, section, depth):
        shape = Shape(self.sample(list(_TYPES), self.randint(1, 2)), self.random() < 0.8)
        section["columns"] = {name: _TYPES[name] for name in shape.fields}
        section |= {"rest": "extra"} if shape.rest else {}
        if depth < 4 and self.random() < 0.5:
            shape.person = self._person(section)
        for name in self.sample(
            KEYS, self.choice([1, 1, 2] if depth < 2 else [0, 1]) * (depth < 5)
        ):
            source = f"$.{json.dumps(name)}"
            shape.collections[name] = self._collection(section, source, depth + 1)
        return shape

    def _person(self, section):
        way = self.choice(["mapped", "by id", "by name"])
        has_team, has_roles = self.random() < 0.5, self.random() < 0.5
        lookup = {"table": "people", "on": {"id": "person_id"}, "columns": {"name": "text"}}
        section["columns"] |= {"person_id": "integer"} if way == "mapped" else {}
        lookup["columns"] |= {"id": "integer"} if way == "by id" else {}
        if has_team:
            team = {"table": "teams", "on": {"id": "team_id"}, "columns": {"name": "text"}}
            lookup["lookups"] = {"team": team}
        if has_roles:
            role = {"column": "role", "type": "text"}
            lookup["children"] = {"roles": {"parent_key": {"person_id": "id"}, "value": role}}
        section["lookups"] = {"person": lookup}
        return way, has_team, has_roles

    def _collection(self, parent, source, depth):
        table, is_map = f"c{next(self._numbers)}", self.random() < 0.45
        section = parent.setdefault("children", {})[table] = {"from": source}
        section |= {"map": "name"} if is_map else {}
        section |= {"position": "position"} if is_map and self.random() < 0.5 else {}
        if self._has_own_tables:
            above = parent["table"]
            self.tables.append(
                f"CREATE TABLE {table} (n INTEGER PRIMARY KEY, up INTEGER NOT NULL"
                f" REFERENCES {above} (n){self.choice(['', ' ON DELETE CASCADE'])})"
            )
            section |= {"table": table, "parent_key": {"up": "n"}}
            section |= {"order": ["n"]} if not is_map and self.random() < 0.7 else {}
        kind = self.random()
        if kind < 0.12 and depth < 5:
            value = {"column": "name", "type": "text"}
            tag = {"table": "tags", "on": {"id": "tag_id"}, "value": value, "create": True}
            section["lookups"] = {"tag": tag}
            return is_map, Shape(scalar="tag")
        if kind < 0.35:
            name = self.choice(list(_TYPES))
            section["value"] = {"column": "item", "type": _TYPES[name]}
            return is_map, Shape(scalar=name)
        if kind < 0.5 and depth < 5:
            return is_map, Shape(only=self._collection(section, "$", depth + 1))
        return is_map, self._document(section, depth)

    # The entries, as text. Each part has its own seed, so that an edit leaves most of them alone.

    def entries(self, how_many, edit):
        self._edit = edit
        return [record(f"t:{n}", self._text(self.shape, f"{n}")) for n in range(how_many)]

    def _seed_at(self, place):
        self.seed(f"{place} edited {self._edit}")
        self.seed(f"{place} {self._edit if self.random() < 0.15 else 0}")

    def _text(self, shape, place):
        self._seed_at(place)
        if shape.only:
            return self._elements(*shape.only, place + "/")
        if shape.scalar:
            return (
                self.quoted(self.choice(KEYS)) if shape.scalar == "tag" else self._of(shape.scalar)
            )
        members = [(name, self._of(name)) for name in shape.fields if self.random() < 0.9]
        members += [("other", self.anything(3))] * (self.random() < (0.3 if shape.rest else 0.005))
        members += self._a_person(*shape.person) if shape.person and self.random() < 0.8 else []
        for name, collection in shape.collections.items():
            text = self._elements(*collection, f"{place}/{name}")
            is_kept = shape.rest or len(text) > 4
            if self.random() < (0.9 if is_kept else 0.02):
                members.append((name, "null" if shape.rest and self.random() < 0.05 else text))
        return self._object(members)

    def _object(self, members):
        return "{" + ", ".join(f"{self.quoted(name)}: {text}" for name, text in members) + "}"

    def _of(self, name):
        if self.random() < 0.02:
            return self.field(name, 2)
        return {
            "t": lambda: self.quoted(self.text(False) + self.choice(["", ",", "],[", "},{"])),
            "i": lambda: str(self.randint(-(2**63), 2**63 - 1)),
            "r": lambda: repr(self.random()),
            "flag": lambda: self.choice(["true", "false"]),
            "j": lambda: self.choice([self.number(), "[1.10,[2,3]]", '{"a":1,"b":[]}', '"a,b"']),
        }[name]()

    def _elements(self, is_map, shape, place):
        self._seed_at(place + "#")
        keys = self.sample(KEYS, self.choice([0, 1, 1, 2, 3]))
        keys += [self.choice([*BAD_KEYS, *keys])] * (self.random() < 0.01)
        texts = [self._text(shape, f"{place}.{n}") for n in range(len(keys))]
        return self._object(zip(keys, texts, strict=True)) if is_map else f"[{', '.join(texts)}]"

    def _a_person(self, way, has_team, has_roles):
        number = self.choice([1, 1, 2, 2, 3] * 8 + [4])
        name, team = PEOPLE[number]
        person = {"name": "nobody" if self.random() < 0.01 else name}
        person |= {"id": number} if way == "by id" else {}
        person |= {"team": {"name": TEAMS[team]}} if has_team and TEAMS.get(team) else {}
        if has_roles and number in ROLES:
            person["roles"] = ROLES[number][:: -1 if self.random() < 0.01 else 1]
        link = [("person_id", str(number))] if way == "mapped" else []
        return [*link, ("person", json.dumps(person))]


def check_a_tree(tree, how_many, project, sql, set_kv, back_to_kv):
    """Copies entries, and then edited ones over them. Gives how many were accepted, of how many."""
    sql(*tree.tables)
    shared = [sql(f"SELECT * FROM {table}") for table in SHARED[:-1]]
    wanted, accepted = {}, 0
    for edit in (0, 1):
        records = tree.entries(how_many, edit)
        set_kv(records)
        ran = project.spec(tree.families).json("copy", "--overwrite", expect=None)
        assert ran.code in (0, 1), ran.out
        rejected = ran.found("rejected")
        fitting = {key: entry for key, entry in entries_of(records).items() if key not in rejected}
        wanted, accepted = wanted | fitting, accepted + len(fitting)
    assert as_json(back_to_kv()) == as_json(wanted)
    assert [sql(f"SELECT * FROM {table}") for table in SHARED[:-1]] == shared
    assert sql("SELECT * FROM touched") == []
    return accepted, 2 * how_many
