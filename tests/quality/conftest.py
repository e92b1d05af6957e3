from contextlib import closing

import pytest
from msgspec.structs import replace

from stream.core.durations import DAY
from stream.quality.books import Books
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
def reference(starter):
    """The starter's, which is of traffic just like this."""
    return replace(Settings().load_reference(starter.name), source="traffic")
