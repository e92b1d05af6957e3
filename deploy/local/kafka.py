"""Apache Kafka on loopback, from Maven's jars."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, Self

from confluent_kafka.admin import AdminClient
from filelock import FileLock

from deploy.local.servers import Server, wait_for
from models.errors import UserError
from stream.process import free_port

KAFKA_VERSION = "4.3.2"
_POM = f"""<project><modelVersion>4.0.0</modelVersion>
<groupId>deixis</groupId><artifactId>local-broker</artifactId><version>0</version><packaging>pom</packaging>
<dependencies>
  <dependency>
    <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{KAFKA_VERSION}</version>
  </dependency>
  <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
</dependencies></project>"""


class Listener(NamedTuple):
    name: str
    protocol: str
    port: int
    advertised_port: int | None = None  # Where clients are sent, if not to `port`.


class Broker(Server):
    def __init__(
        self,
        folder: Path,
        node: int = 0,
        controllers: Mapping[int, int] | None = None,
        more: Sequence[Listener] = (),
        settings: Mapping[str, object] | None = None,
    ) -> None:
        """`controllers` gives each node's controller port. Without it, this broker is the only one."""
        super().__init__(folder)
        controllers = controllers or {node: free_port()}
        listeners = [
            Listener("DIRECT", "PLAINTEXT", self.port),
            Listener("CONTROLLER", "PLAINTEXT", controllers[node]),
            *more,
        ]
        logs, copies = ("offsets.topic", "transaction.state.log"), len(controllers)
        properties = {
            "node.id": node,
            "process.roles": "broker,controller",
            "listeners": ",".join(f"{each.name}://127.0.0.1:{each.port}" for each in listeners),
            "advertised.listeners": ",".join(
                f"{each.name}://127.0.0.1:{each.advertised_port or each.port}" for each in listeners
            ),
            "listener.security.protocol.map": ",".join(f"{each.name}:{each.protocol}" for each in listeners),
            "inter.broker.listener.name": "DIRECT",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": ",".join(f"{n}@127.0.0.1:{port}" for n, port in controllers.items()),
            "num.network.threads": 1,
            "log.dirs": folder / "data",
            "auto.create.topics.enable": "false",
            "group.initial.rebalance.delay.ms": 0,
            **{f"{log}.num.partitions": 1 for log in logs},
            **{f"{log}.replication.factor": copies for log in logs},
            **dict.fromkeys(("min.insync.replicas", "transaction.state.log.min.isr"), min(2, copies)),
            **(settings or {}),
        }
        config = folder / "server.properties"
        config.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
        # The quick compiler alone, so that a restart leaves the workers some CPU.
        java = ["java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", f"{kafka_jars()}/*"]
        java.append("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")
        storage = ["kafka.tools.StorageTool", "format", "--cluster-id", "deixis-test-cluster-0w", "--config"]
        _run([*java, *storage, str(config)], folder, "Kafka, which needs Java 17 or later, did not start")
        self.command = [*java, "kafka.Kafka", str(config)]


class Cluster:
    def __init__(self, brokers: Sequence[Broker]) -> None:
        self.brokers = brokers
        self.address = ",".join(f"127.0.0.1:{broker.port}" for broker in brokers)

    def __enter__(self) -> Self:
        with ExitStack() as launched:
            for broker in self.brokers:  # All at once, since each waits for a quorum.
                broker.launch()
                launched.callback(broker.stop)
            for broker in self.brokers:
                broker.wait_until_up()
            self.admin = AdminClient({"bootstrap.servers": self.address, "log_level": 0})
            if not wait_for(lambda: len(self.admin.list_topics(timeout=60).brokers) == len(self.brokers), 60):
                raise UserError("Kafka's brokers did not find each other")
            launched.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        for broker in self.brokers:
            broker.stop()


def kafka_jars() -> Path:
    """Fetched the first time, by one process while any others wait."""
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache = caches / "deixis" / f"kafka-{KAFKA_VERSION}"
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(cache / "lock"):
        if not (cache / "jars").exists():
            with TemporaryDirectory(dir=cache) as name:
                work = Path(name)
                (work / "pom.xml").write_text(_POM)
                _run(["mvn", "-q", "-B", "dependency:copy-dependencies"], work, "Maven could not fetch Kafka")
                (work / "target" / "dependency").rename(cache / "jars")
    return cache / "jars"


def _run(command: Sequence[str], folder: Path, failure: str) -> None:
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if result.returncode:
        raise UserError(f"{failure}:\n{result.stdout}{result.stderr}")
