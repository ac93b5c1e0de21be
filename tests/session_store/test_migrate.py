import asyncio

import pytest

from session_store import migrate as migrating
from session_store.errors import StoreError
from session_store.migrate import migrate, migrations


async def test_replicas_that_start_together_apply_each_migration_once(database_url):
    applied = await asyncio.gather(*(migrate(database_url) for _ in range(4)))

    assert sorted(applied) == [[], [], [], list(migrations())]


async def test_a_newer_database_is_refused_only_if_it_says_that_it_must_be(database_url, postgres):
    await migrate(database_url)
    postgres.sql("INSERT INTO migrations (name) VALUES ('9999_future')", database_url)
    assert await migrate(database_url) == []

    postgres.sql("UPDATE migrations SET breaking = true", database_url)

    with pytest.raises(StoreError, match=r"too new.*9999_future.*\nUpgrade"):
        await migrate(database_url)


async def test_a_migration_that_fails_leaves_nothing_behind(database_url, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(migrating, "migrations", lambda: {**migrations(), "9999_bad": "SELECT 1 / 0"})
        with pytest.raises(StoreError, match="division by zero"):
            await migrate(database_url)

    assert await migrate(database_url) == list(migrations())


async def test_a_database_in_another_encoding_is_refused(postgres):
    postgres.sql("CREATE DATABASE ascii TEMPLATE template0 ENCODING 'SQL_ASCII' LOCALE 'C'")

    with pytest.raises(StoreError, match="ENCODING 'UTF8'"):
        await migrate(postgres.url("ascii"))
