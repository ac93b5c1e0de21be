import pytest

from tests.session_store.store import emptied


@pytest.fixture
async def store(postgres):
    async with emptied(postgres) as store:
        yield store
