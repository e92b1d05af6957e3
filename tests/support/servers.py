"""The servers of deploy/local, with what only tests need of them."""

import json
import os
import shutil
import urllib.request
from urllib.parse import urlencode

from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from deploy.local import monitoring
from deploy.local.kafka import Broker, Cluster, Listener
from deploy.local.servers import DEPLOY, INSTALL, RedisServer, wait_for
from stream.process import free_port
from tests.support.proxy import Proxy

__all__ = ["DEPLOY", "INSTALL", "KafkaCluster", "Prometheus", "RedisServer", "eventually", "installed"]

# Events at any time are taken and kept, and compaction and deletion are prompt.
_FOR_TESTS = {
    "log.retention.ms": -1,
    "log.cleaner.backoff.ms": 200,
    "log.segment.delete.delay.ms": 1000,
    "log.message.timestamp.after.max.ms": 2**62,
}


def installed(*programs, install=INSTALL):
    """Whether the programs are there. In CI they have to be."""
    missing = [program for program in programs if not shutil.which(program)]
    if missing and os.environ.get("CI") == "true":
        raise RuntimeError(f"CI needs {', '.join(missing)}: {install}")
    return not missing


def eventually(check, seconds=30):
    """The first true value that `check` gives."""
    result = wait_for(check, seconds)
    assert result, f"still false after {seconds} s"
    return result


class Prometheus(monitoring.Prometheus):
    def query(self, expression):
        """Each series' labels and value. NaN is no data."""
        return query(self.url, expression)


def query(url, expression):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(
        f"{url}/api/v1/query", urlencode({"query": expression}).encode(), timeout=10
    ) as response:
        found = json.load(response)["data"]["result"]
    return [(each["metric"], float(each["value"][1])) for each in found if each["value"][1] != "NaN"]


class _Broker(Broker):
    def __init__(self, folder, node, controllers, secured, settings):
        self.proxy, self.ports = Proxy(free_port()), {name: free_port() for name in secured}
        more = [Listener("PROXIED", "PLAINTEXT", self.proxy.target, self.proxy.port)]
        more += [Listener(name, protocol, self.ports[name]) for name, protocol in secured.items()]
        super().__init__(folder, node, controllers, more, _FOR_TESTS | settings)


class KafkaCluster(Cluster):
    """Clients that start from `proxied_address` reach every broker through its proxy."""

    def __init__(self, folder, size=1, secured=None, **settings):
        """`secured` gives further listeners' protocols by name."""
        controllers = {node: free_port() for node in range(size)}
        super().__init__(
            [_Broker(folder / f"broker-{n}", n, controllers, secured or {}, settings) for n in controllers]
        )
        self.proxied_address = ",".join(f"127.0.0.1:{broker.proxy.port}" for broker in self.brokers)

    def __exit__(self, *_):
        super().__exit__()
        for broker in self.brokers:
            broker.proxy.close()

    def configure(self, topic, settings):
        """Returns once a broker shows them."""
        change = {"incremental_operation": AlterConfigOpType.SET}
        entries = [ConfigEntry(name, str(value), **change) for name, value in settings.items()]
        resource = ConfigResource("topic", topic, incremental_configs=entries)
        self.admin.incremental_alter_configs([resource])[resource].result()

        def shown():
            found = self.admin.describe_configs([resource])[resource].result()
            return all(found[entry.name].value == entry.value for entry in entries)

        eventually(shown)
