import pytest

from tests.sim.node import Node


@pytest.fixture(scope="module")
def node():
    with Node() as running:
        yield running
