import pytest


@pytest.fixture(autouse=True)
def _no_programs(monkeypatch):
    """These tests need neither Node nor a browser, and fail if they look for one."""
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr("tests.support.toolchain.TOOLS", None)
