"""Fixtures for every test. Each xdist worker has its own servers."""

import signal

import pytest

from tests.support.model import ModelServer
from tests.support.servers import PostgresServer, RedisServer
from tests.support.stack import Stack

# A shell starts a background job with Ctrl-C ignored, which the programs under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with PostgresServer(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture
def database_url(postgres):
    """A new, empty database. The test may crash `postgres` and leave it down."""
    name = postgres.create_database()
    yield postgres.url(name)
    if not postgres.running():
        postgres.start()
    postgres.drop_database(name)


@pytest.fixture
def redis(tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("redis"))
    server.start()
    yield server
    server.crash()


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server
    assert not server.faults, "a provider would have refused a request, or the script raised"


@pytest.fixture
def stack(tmp_path, database_url, model):
    stack = Stack(tmp_path, database_url, model.env())
    yield stack
    stack.close()
