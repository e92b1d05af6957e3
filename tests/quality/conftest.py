from contextlib import closing

import pytest

from stream.quality.books import Books
from stream.quality.timeline import DAY
from stream.settings import Settings
from tests.support.monitoring import joined_traffic


@pytest.fixture
def books():
    with closing((books := Books(DAY)).ledger):
        yield books


@pytest.fixture(scope="session")
def traffic(starter):
    """Requests, their answers and their labels."""
    requests, labels = joined_traffic(starter, 8000, seed=3)
    return requests, starter.predict(requests), labels


@pytest.fixture(scope="session")
def expected(starter):
    return Settings().load_reference(starter.name).all_day()
