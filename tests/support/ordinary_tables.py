"""Tables with what ORMs and people commonly add to them."""

CLIENTS = (
    "CREATE TABLE clients (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL,"
    " updated_at TEXT NOT NULL DEFAULT 'never')",
    "CREATE TRIGGER stamp AFTER UPDATE ON clients"
    " BEGIN UPDATE clients SET updated_at = CURRENT_TIMESTAMP WHERE id = NEW.id; END",
    "INSERT INTO clients (name) VALUES ('A')",
)
REPLIES = (
    "CREATE TABLE replies (id INTEGER PRIMARY KEY, body TEXT NOT NULL,"
    " parent_id INTEGER REFERENCES replies (id) ON DELETE CASCADE)",
    "INSERT INTO replies VALUES (1, 'a', NULL), (2, 'b', 1), (3, 'c', 2), (4, 'd', 3)",
)
REVALIDATIONS = (
    "CREATE TABLE revalidations (tag TEXT NOT NULL, stale INTEGER, slot INTEGER,"
    " UNIQUE (tag) ON CONFLICT REPLACE, UNIQUE (slot) ON CONFLICT REPLACE)",
    "INSERT INTO revalidations VALUES ('a', 1, 1), ('b', 1, 2)",
)
READINGS = (
    "CREATE TABLE readings (id TEXT PRIMARY KEY, raw TEXT NOT NULL,"
    " place TEXT AS (raw ->> 'place') STORED, n INTEGER AS (raw ->> 'n') VIRTUAL) STRICT",
    "CREATE VIEW by_place AS SELECT place, count(*) AS c FROM readings GROUP BY place",
)
PREFS = (
    "CREATE TABLE prefs (id INTEGER PRIMARY KEY, name TEXT, data BLOB)",
    """INSERT INTO prefs VALUES (1, 'a', CAST('{"x":1}' AS BLOB)), (2, 'b', '{"x":2}')""",
)
SEARCHED = (
    "CREATE TABLE pages (n INTEGER PRIMARY KEY, id TEXT UNIQUE, body TEXT)",
    "CREATE VIRTUAL TABLE search USING fts5(body, content = pages, content_rowid = n)",
    "CREATE TRIGGER added AFTER INSERT ON pages"
    " BEGIN INSERT INTO search (rowid, body) VALUES (NEW.n, NEW.body); END",
    "CREATE TRIGGER edited AFTER UPDATE ON pages BEGIN"
    " INSERT INTO search (search, rowid, body) VALUES ('delete', OLD.n, OLD.body);"
    " INSERT INTO search (rowid, body) VALUES (NEW.n, NEW.body); END",
    "INSERT INTO pages VALUES (1, 'a', 'old words')",
)
