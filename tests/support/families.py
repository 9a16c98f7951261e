"""Families that tests on files and tests on `wrangler dev` both use."""

USERS = '[families.users]\nkey = "user:{id}"\ncolumns = { email = "text", boss = "text" }\n'
NOTES = """[families.notes]
key = "note:{id}"
value = { column = "body", type = "text" }
metadata = "meta"
expiration = "until"
"""


def numbers(count):
    return f"WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < {count})"
