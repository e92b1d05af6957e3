import os
import re
import signal
from contextlib import closing

import pytest
import torch
from hypothesis import HealthCheck, settings

from models.model import Model
from models.starter.generator import Generator
from stream.demo.local import EmbeddedBroker, embedded_redis
from tests.support.deployment import Deployment
from tests.support.servers import INSTALL, KafkaCluster, Prometheus, RedisServer, installed

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

_GROUPS = {
    "operating": r"test_(manual|secured_\w+|rollout_live|doctor)\.py",
    "training": r"models/test_(dialogue|training|own_data)\.py",
}
_NICENESS = {"workers": 0, "operating": 5, "training": 19, "rest": 19}

# A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Read when the kernels are first imported.


def pytest_addoption(parser):
    parser.addoption("--data", help="the folder of public data sets, for tests/benchmarks")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests of running workers mostly wait, so `make test` runs four groups side by side."""
    for item in items:
        is_served = {"kafka", "own_redis"} & {*item.fixturenames} or item.path.parent.name == "faults"
        group = next((name for name, files in _GROUPS.items() if re.search(files, item.nodeid)), None)
        group = group or ("workers" if is_served else "rest")
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(group))


def pytest_runtest_setup(item):
    """Groups give way to those whose deadlines are tighter."""
    if "PYTEST_XDIST_WORKER" in os.environ:
        (group,) = item.get_closest_marker("xdist_group").args
        os.setpriority(os.PRIO_PROCESS, 0, max(_NICENESS[group], os.getpriority(os.PRIO_PROCESS, 0)))


@pytest.fixture(scope="session")
def starter():
    return Model.load(device="cpu")


@pytest.fixture(scope="session")
def generated():
    """Generated requests of many lengths, with and without screens."""
    generator = Generator(["Night Train", "A Very Long Engagement in the Middle of the Long Winter"], seed=7)
    return [generator.example() for _ in range(1500)]


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    if installed("java", "mvn"):
        with KafkaCluster(tmp_path_factory.mktemp("kafka")) as server:
            yield server
    else:
        yield EmbeddedBroker()


@pytest.fixture
def real_kafka(kafka):
    if isinstance(kafka, EmbeddedBroker):
        pytest.skip(f"needs a real Kafka: {INSTALL}")
    return kafka


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory):
    if installed("redis-server"):
        with RedisServer(tmp_path_factory.mktemp("redis")) as server:
            yield server.url
    else:
        with embedded_redis() as url:
            yield url


@pytest.fixture
def own_redis(tmp_path):
    """A real Redis that the test may stop."""
    if not installed("redis-server"):
        pytest.skip(f"needs a real Redis: {INSTALL}")
    with RedisServer(tmp_path) as server:
        yield server


@pytest.fixture
def prometheus(tmp_path):
    if not installed("prometheus"):
        pytest.skip(f"needs a real Prometheus: {INSTALL}")
    with Prometheus(tmp_path / "prometheus") as server:
        yield server


@pytest.fixture
def deployment(kafka, redis_url, tmp_path):
    """Has no topics yet, so that a test can change its settings first."""
    with closing(Deployment(kafka, redis_url, tmp_path)) as deployment:
        yield deployment
