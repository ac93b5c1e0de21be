"""Fixtures for every test. Each xdist worker has its own servers."""

import pytest

from tests.support.servers import PostgresServer, RedisServer
from tests.support.stack import Stack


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
def stack(tmp_path, database_url, model):
    stack = Stack(tmp_path, database_url, model.url)
    yield stack
    stack.close()
