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
