import pytest

from tests.support.model import ModelServer
from tests.support.stack import Stack


@pytest.fixture(scope="module")
def served(tmp_path_factory, postgres):
    """One replica and an offline device, shared by a module's tests."""
    name = postgres.create_database()
    with ModelServer() as model:
        stack = Stack(tmp_path_factory.mktemp("served"), postgres.url(name), model.env())
        stack.model = model
        stack.replica(LONGARM_PUBLIC_URL="https://agent.example.org")
        stack.laptop = stack.device(start=False)
        yield stack
        stack.close()
    postgres.drop_database(name)
