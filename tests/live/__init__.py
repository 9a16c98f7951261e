import pytest

pytest.register_assert_rewrite("tests.live.app", "tests.live.traffic")
