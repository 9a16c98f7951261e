-- SQLite cannot add a CHECK to a column, so the table is created again.
PRAGMA defer_foreign_keys = ON;
CREATE TABLE new_plans (id INTEGER PRIMARY KEY, name TEXT NOT NULL, cents INTEGER NOT NULL CHECK (cents >= 0));
INSERT INTO new_plans SELECT id, name, cents FROM plans;
DROP TABLE plans;
ALTER TABLE new_plans RENAME TO plans;
PRAGMA defer_foreign_keys = OFF;
