import pytest

from support.kafka import mock_kafka
from support.postgres import postgres_server


@pytest.fixture(scope="session")
def postgres():
    with postgres_server() as server:
        yield server


@pytest.fixture
def kafka():
    with mock_kafka() as cluster:
        yield cluster
