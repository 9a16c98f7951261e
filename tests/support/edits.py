"""Random edits of a tree, and an oracle that follows each element's row through them.

Every element has an `id` that the test gives it. The oracle writes it into an unmapped column,
`mark`, and into rows that refer to the element. It never asks kvd1 which row is which.
"""

import copy
import random
from dataclasses import dataclass
from itertools import count

_COLUMNS = 'rest = "extra"\ncolumns = { text = "text" }'
_KEYED = 'rest = "extra"\ncolumns = { id = "text", text = "text" }'
_ROOT = '[families.chats]\nkey = "chat:{chat}"\nrest = "extra"\n'
_CHATS = "CREATE TABLE chats (chat TEXT PRIMARY KEY, extra TEXT)"
_CASCADE = "ON DELETE CASCADE ON UPDATE CASCADE"


@dataclass(frozen=True)
class Tree:
    """Chats, their messages, and each message's parts."""

    families: str
    tables: list
    pointer: str  # the columns of `messages` that a note refers to
    joined: str  # the condition for a part `p` to belong to a message `m`
    order: str = "position"
    keeps_any_order: bool = True


def _families(messages, parts):
    section = "[families.chats.children.messages"
    return f"{_ROOT}{section}]\n{messages}\n{section}.children.parts]\n{parts}\n"


def _by_position(foreign_key):
    tables = [
        _CHATS,
        "CREATE TABLE messages (chat TEXT, position INTEGER CHECK (position >= 0), text TEXT,"
        " extra TEXT, mark TEXT, PRIMARY KEY (chat, position)) WITHOUT ROWID",
        "CREATE TABLE parts (chat TEXT, messages_position INTEGER, position INTEGER, text TEXT,"
        f" extra TEXT, mark TEXT, PRIMARY KEY (chat, messages_position, position){foreign_key})",
    ]
    joined = "(p.chat, p.messages_position) = (m.chat, m.position)"
    return Tree(_families(_COLUMNS, _COLUMNS), tables, "chat, position", joined)


def _by_number(place, order, keeps_any_order=True):
    tables = [
        _CHATS,
        "CREATE TABLE messages (n INTEGER PRIMARY KEY, chat TEXT, position INTEGER, text TEXT,"
        " extra TEXT, mark TEXT)",
        "CREATE TABLE parts (n INTEGER PRIMARY KEY,"
        f" message INTEGER REFERENCES messages {_CASCADE},"
        " position INTEGER, text TEXT, extra TEXT, mark TEXT)",
    ]
    link = 'parent_key = { message = "n" }'
    families = _families(f"{place}\n{_COLUMNS}", f"{link}\n{place}\n{_COLUMNS}")
    return Tree(families, tables, "n", "p.message = m.n", order, keeps_any_order)


def _by_id(place, order, unique=""):
    tables = [
        _CHATS,
        "CREATE TABLE messages (id TEXT PRIMARY KEY, chat TEXT, position INTEGER, text TEXT,"
        f" extra TEXT, mark TEXT{unique})",
        "CREATE TABLE parts (id TEXT UNIQUE, message TEXT REFERENCES messages, position INTEGER,"
        " text TEXT, extra TEXT, mark TEXT)",
    ]
    link = 'parent_key = { message = "id" }'
    families = _families(f"{place}\n{_KEYED}", f"{link}\n{place}\n{_KEYED}")
    return Tree(families, tables, "id", "p.message = m.id", order)


_TIE = ", FOREIGN KEY (chat, messages_position) REFERENCES messages"
TREES = {
    "position with a cascade": _by_position(f"{_TIE} {_CASCADE}"),
    "position with a plain foreign key": _by_position(_TIE),
    "position with no foreign key": _by_position(""),
    "surrogate ids": _by_number("", "position"),
    "the order of surrogate ids": _by_number('order = ["n"]', "n", keeps_any_order=False),
    "mapped ids": _by_id("", "position", ", UNIQUE (chat, position)"),
    "mapped ids in the order of rowids": _by_id('order = ["rowid"]', "rowid"),
}


class Editor:
    """Makes edits after which a reader of the two documents could tell which element is which."""

    def __init__(self, seed):
        self.random, self._ids = random.Random(seed), count()

    def element(self, with_parts):
        found = {"id": f"e{next(self._ids)}", "text": self.random.choice(["yes", "no", "é"])}
        if with_parts:
            found["parts"] = [self.element(False) for _ in range(self.random.randrange(3))]
        return found

    def chat(self):
        return {"messages": [self.element(True) for _ in range(self.random.randrange(1, 7))]}

    def edited(self, chat):
        chat = copy.deepcopy(chat)
        messages = chat["messages"]
        in_a_message = bool(messages) and self.random.random() < 0.4
        siblings = self.random.choice(messages)["parts"] if in_a_message else messages
        edits = [self._append, self._insert]
        edits += [self._remove, self._slide, self._move, self._shuffle, self._reword] * bool(
            siblings
        )
        self.random.choice(edits)(siblings, not in_a_message)
        if in_a_message and self.random.random() < 0.5:
            self.random.choice([self._append, self._insert])(messages, True)
        return chat

    def _append(self, siblings, with_parts):
        siblings.append(self.element(with_parts))

    def _insert(self, siblings, with_parts):
        siblings.insert(self.random.randint(0, len(siblings)), self.element(with_parts))

    def _remove(self, siblings, _):
        siblings.remove(self.random.choice(siblings))

    def _slide(self, siblings, with_parts):
        if len(siblings) > 1:  # one that replaces the only other is an edit of it
            del siblings[0]
        self._append(siblings, with_parts)

    def _move(self, siblings, _):
        moved = siblings.pop(self.random.randrange(len(siblings)))
        siblings.insert(self.random.randint(0, len(siblings)), moved)

    def _shuffle(self, siblings, _):
        self.random.shuffle(siblings)

    def _reword(self, siblings, _):
        self.random.choice(siblings)["text"] += "!"


class Oracle:
    def __init__(self, tree, sql):
        self._tree, self._sql, self._noted = tree, sql, set()
        pointer = tree.pointer
        notes = f"of TEXT, {pointer}, FOREIGN KEY ({pointer}) REFERENCES messages {_CASCADE}"
        sql(*tree.tables, f"CREATE TABLE notes ({notes})")

    def mark(self, chance):
        """Marks every row, and gives some messages a note."""
        pointer, own_id = self._tree.pointer, "coalesce(extra ->> 'id', {})"
        for table in ("messages", "parts"):
            self._sql(f"UPDATE {table} SET mark = {own_id.format('id' if pointer == 'id' else 0)}")
        for (mark,) in self._sql("SELECT mark FROM messages ORDER BY mark"):
            if mark not in self._noted and chance() < 0.1:
                self._noted.add(mark)
                self._sql(
                    f"INSERT INTO notes SELECT mark, {pointer} FROM messages WHERE mark = '{mark}'"
                )

    def fits(self, before, after):
        """Whether the edit can be written with no row lost but those of removed elements."""
        if self._noted & (set(_ids(before["messages"])) - set(_ids(after["messages"]))):
            return False
        old = {message["id"]: message["parts"] for message in before["messages"]}
        lists = [(before["messages"], after["messages"])]
        lists += [(old.get(message["id"], []), message["parts"]) for message in after["messages"]]
        return self._tree.keeps_any_order or all(_only_grows_at_its_end(*pair) for pair in lists)

    def check(self, key, before, after):
        """Each element that was there has its mark, each new one has none, and each note holds."""
        had = {
            *_ids(before["messages"]),
            *(i for m in before["messages"] for i in _ids(m["parts"])),
        }
        wanted = [
            tuple(e and (e["id"] if e["id"] in had else "new") + e["text"] for e in (message, part))
            for message in after["messages"]
            for part in message["parts"] or [None]
        ]
        tree = self._tree
        marks = ", ".join(f"coalesce({t}.mark, 'new') || {t}.text" for t in "mp")
        rows = f"messages AS m LEFT JOIN parts AS p ON {tree.joined} WHERE m.chat = '{key[5:]}'"
        assert (
            self._sql(f"SELECT {marks} FROM {rows} ORDER BY m.{tree.order}, p.{tree.order}")
            == wanted
        )
        notes = self._sql(f"SELECT of, mark FROM notes JOIN messages USING ({tree.pointer})")
        assert sorted(notes) == [(mark, mark) for mark in sorted(self._noted)]
        orphans = f"NOT EXISTS (SELECT 1 FROM messages AS m WHERE {tree.joined})"
        assert self._sql(f"SELECT mark FROM parts AS p WHERE {orphans}") == []


def _ids(elements):
    return [element["id"] for element in elements]


def _only_grows_at_its_end(before, after):
    kept = [own for own in _ids(before) if own in _ids(after)]
    return _ids(after)[: len(kept)] == kept
