import pytest

from testing.graph import RosGraphFixture
from testing.hosts import create_network


@pytest.fixture
def graph():
    with RosGraphFixture() as running:
        yield running


@pytest.fixture
def network(tmp_path):
    with create_network(tmp_path) as switch_and_hosts:
        yield switch_and_hosts
