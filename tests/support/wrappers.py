"""Stands in for a deployed wrapper, where a test runs no Worker."""

from kvd1.state.revisions import create_all_sql

WRAPPER = "format 2/0"  # how a current one names itself


def check_in(d1, name="test"):
    """As a wrapper does on a request, even before `start`."""
    if not d1.sql("SELECT 1 FROM sqlite_master WHERE name = '_kvd1_wrappers'"):
        d1.sql(*create_all_sql())
    d1.sql(f"REPLACE INTO _kvd1_wrappers VALUES ('{name}', '{WRAPPER}', unixepoch() * 1000)")
