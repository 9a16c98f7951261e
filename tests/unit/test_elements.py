"""An element keeps its row, with what the mapping does not hold, when a copy rewrites its entry."""

import pytest

from tests.support.edits import TREES, Editor, Oracle
from tests.support.project import record


@pytest.mark.parametrize("shape", TREES)
def test_random_edits_keep_each_elements_row(project, shape):
    editor, oracle = Editor(shape), Oracle(TREES[shape], project.sql)
    chats = {f"chat:{n}": editor.chat() for n in range(20)}
    project.spec(TREES[shape].families).dump([record(*item) for item in chats.items()]).run("copy")
    refused = 0
    for _ in range(8):
        oracle.mark(editor.random.random)
        edited = {key: editor.edited(chat) for key, chat in chats.items()}
        unfit = {key for key in chats if not oracle.fits(chats[key], edited[key])}
        project.dump([record(*item) for item in edited.items()])
        ran = project.json("copy", "--overwrite", expect=None)
        assert set(ran.found("rejected")) == unfit
        edited |= {key: chats[key] for key in unfit}
        for key in chats:
            oracle.check(key, chats[key], edited[key])
        chats, refused = edited, refused + len(unfit)
    assert 0 < refused < 100


LOG = """[families.logs]
key = "log:{id}"
children.lines = { from = "$", value = { column = "line", type = "text" } }"""


@pytest.mark.parametrize(
    ("before", "after", "rows"),
    [
        ("abc", "aXc", "012"),
        ("abc", "bcd", "12."),
        ("abc", "Xabc", ".012"),
        ("abc", "cab", "201"),
        ("abcd", "aXYd", "0123"),
        ("abcd", "aXd", "0.3"),
        ("abcd", "aXYZd", "0...3"),
        ("oobo", "oboo", "1230"),
        ("oobc", "obcd", "123."),
        ("oaoob", "aoobX", "1234."),
        ("axoo", "aoo", "023"),
        ("oo", "ooo", "01."),
        ("aba", "bab", "12."),
        ("aabab", "ababb", "1234."),
        ("ab", "", ""),
    ],
)
def test_rows_are_paired_by_content_and_then_by_their_neighbours(project, before, after, rows):
    """`rows` has, for each new element, the old position of its row, or a dot for a new row."""
    project.spec(LOG).dump([record("log:1", list(before))]).run("copy")
    project.sql("ALTER TABLE lines ADD COLUMN mark", "UPDATE lines SET mark = position")
    project.dump([record("log:1", list(after))]).run("copy", "--overwrite")
    found = project.sql("SELECT line, coalesce('' || mark, '.') FROM lines ORDER BY position")
    assert found == list(zip(after, rows, strict=True))


def edited(project, child, tables, before, after, root=""):
    """Gives each row's `t`, with the one that it had before the edit."""
    project.sql("CREATE TABLE p (id TEXT PRIMARY KEY, slug TEXT UNIQUE)", *tables)
    project.spec(f'[families.p]\nkey = "p:{{id}}"\n{root}\n[families.p.children.c]\n{child}')
    project.dump([record("p:1", before)]).run("copy")
    project.sql("UPDATE c SET mark = t")
    project.dump([record("p:1", after)]).run("copy", "--overwrite")
    project.run("verify")
    return project.sql("SELECT t, mark FROM c ORDER BY t")


def texts(letters, **more):
    return {
        "c": [{"t": t} | {name: of[t] for name, of in more.items() if t in of} for t in letters]
    }


C = "CREATE TABLE c (n INTEGER PRIMARY KEY, id TEXT, position INTEGER, t TEXT, u TEXT, mark TEXT{})"
BOTH = 'columns = { t = "text", u = "text" }'


@pytest.mark.parametrize(
    ("more", "before", "after", "marks"),
    [
        (", UNIQUE (u), UNIQUE (t)", texts("a", u={"a": "1"}), texts("b", u={"b": "1"}), ["a"]),
        (", UNIQUE (u)", texts("ab"), texts("ab", u={"a": "1"}), ["a", "b"]),
        (", UNIQUE (u)", texts("a", u={"a": "1"}), texts("a", u={"a": "2"}), [None]),
        (", CHECK (position < 9)", texts("abc"), texts("bc"), ["b", "c"]),
        (
            "CREATE UNIQUE INDEX one ON c (id) WHERE u = 'main'",
            texts("ab", u={"b": "main"}),
            texts("ab", u={"a": "main"}),
            ["a", "b"],
        ),
        (
            "CREATE TRIGGER stale AFTER UPDATE OF t ON c BEGIN UPDATE c SET mark = NULL; END",
            texts("abc"),
            texts("bc"),
            ["b", "c"],
        ),
    ],
)
def test_the_users_indexes_checks_and_triggers(project, more, before, after, marks):
    tables = [C.format(""), more] if more.startswith("CREATE") else [C.format(more)]
    assert [mark for _, mark in edited(project, BOTH, tables, before, after)] == marks


def test_a_window_of_repeated_content_slides_in_the_order_of_ids(project):
    found = edited(project, f'order = ["n"]\n{BOTH}', [C.format("")], texts("abab"), texts("baba"))
    assert (sorted(mark or "" for _, mark in found), project.sql("SELECT min(n) FROM c")) == (
        ["", "a", "b", "b"],
        [(2,)],
    )


@pytest.mark.parametrize(
    ("after", "rows"), [(texts("a") | {"slug": "new"}, [("a", "a")]), ({}, [])]
)
@pytest.mark.parametrize("reference", ["", ", FOREIGN KEY (id) REFERENCES p (slug)"])
def test_children_follow_the_field_that_they_point_at(project, reference, after, rows):
    child, root = f'parent_key = {{ id = "slug" }}\n{BOTH}', 'columns.slug = "text"'
    before = texts("a") | {"slug": "old"}
    assert edited(project, child, [C.format(reference)], before, after, root) == rows


def test_an_element_goes_with_another_childs_element_that_refers_to_it(project):
    tables = [
        C.format(", UNIQUE (t)"),
        "CREATE TABLE e (id TEXT, position INT, t REFERENCES c (t))",
    ]
    child = BOTH + '\n[families.p.children.e]\ncolumns.t = "text"'
    before = texts("ab") | {"e": [{"t": "a"}]}
    assert edited(project, child, tables, before, texts("b")) == [("b", "b")]


def test_an_element_with_an_id_moves_between_parents_but_not_out_of_one_that_goes(project):
    tree = TREES["mapped ids"]
    part = {"id": "p", "text": "x"}
    first, second = {"id": "1", "text": "a"}, {"id": "2", "text": "b"}
    project.sql(*tree.tables)
    project.spec(tree.families)

    def copy(messages, expect=0):
        project.dump([record("chat:1", {"messages": messages})])
        project.run("copy", "--overwrite", expect=expect)
        return project.sql("SELECT message, mark FROM parts")

    copy([first | {"parts": [part]}, second])
    project.sql("UPDATE parts SET mark = 'kept'")
    assert copy([first, second | {"parts": [part]}]) == [("2", "kept")]
    assert copy([first | {"parts": [part]}], expect=1) == [("2", "kept")]
