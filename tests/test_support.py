"""The faults that other tests inject are real ones."""

import socket

import pytest
from redis import ConnectionError as RedisConnectionError
from redis import Redis

from tests.support import free_port
from tests.support.balancer import Balancer


def ping(connection):
    connection.sendall(b"PING\r\n")
    return connection.recv(100)


def test_postgres_keeps_what_it_committed_through_a_crash(postgres, database_url):
    postgres.sql("CREATE TABLE notes AS SELECT 7", database_url)
    postgres.crash()
    assert not postgres.running()
    postgres.start()
    assert postgres.sql("TABLE notes", database_url) == "7"


def test_redis_comes_back_empty_after_a_crash(redis):
    with Redis.from_url(redis.url, retry=None) as client:
        client.set("key", "value")
        redis.crash()
        with pytest.raises(RedisConnectionError):
            client.ping()
        redis.start()
        assert client.get("key") is None


def test_the_balancer_skips_dead_backends_and_can_be_silenced_and_cut(redis):
    with (
        Balancer(free_port(), redis.port) as network,
        socket.create_connection(("127.0.0.1", network.port)) as connection,
    ):
        assert ping(connection) == b"+PONG\r\n"
        network.silence()
        connection.settimeout(0.1)
        with pytest.raises(TimeoutError):
            ping(connection)
        network.restore()
        connection.settimeout(30)
        assert connection.recv(100) == b"+PONG\r\n"
        network.cut()
        assert connection.recv(100) == b""
