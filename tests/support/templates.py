"""Key templates and keys for property tests."""

from hypothesis import settings
from hypothesis import strategies as st

seeded = settings(derandomize=True, max_examples=300, deadline=None, database=None)

TEMPLATES = st.lists(
    st.sampled_from(
        [
            "{a}",
            "{b+}",
            "{c:integer}",
            "{d}",
            "{",
            "}",
            "{{",
            ":",
            "::",
            "-",
            "\\",
            "]",
            "/",
            "🐈",
            "1",
        ]
    ),
    max_size=6,
).map("".join)

KEYS = st.text(":-\\]/🐈01x{\n", max_size=8)
