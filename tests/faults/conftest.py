import pytest

from tests.faults.account import open_account


@pytest.fixture(scope="session")
def _stores(runtime):
    return runtime.new_stores()


@pytest.fixture
def account(tmp_path, runtime, _stores):
    with open_account(tmp_path, runtime.url, *_stores) as opened:
        yield opened
