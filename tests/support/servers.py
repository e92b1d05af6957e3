"""Real Kafka, Redis and Prometheus on loopback."""

import json
import os
import shutil
import socket
import subprocess
import time
import urllib.request
from pathlib import Path
from urllib.parse import urlencode

from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource

from stream.process import free_port
from tests.support.proxy import Proxy

KAFKA_VERSION = "4.3.2"
INSTALL = "apt-get install default-jre-headless maven redis-server prometheus"
DEPLOY = Path(__file__).parents[2] / "deploy"
_POM = f"""<project><modelVersion>4.0.0</modelVersion>
<groupId>deixis</groupId><artifactId>test-broker</artifactId><version>0</version><packaging>pom</packaging>
<dependencies>
  <dependency>
    <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{KAFKA_VERSION}</version>
  </dependency>
  <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
</dependencies></project>"""


def installed(*programs):
    """Whether the programs are there. In CI they have to be."""
    missing = [program for program in programs if not shutil.which(program)]
    if missing and os.environ.get("CI") == "true":
        raise RuntimeError(f"CI needs {', '.join(missing)}: {INSTALL}")
    return not missing


def eventually(check, seconds=30):
    """The first true value that `check` gives."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.05)
    return result


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class _Server:
    def launch(self):
        with (self.folder / "server.log").open("ab") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, cwd=self.folder)

    def start(self):
        self.launch()
        self.wait_until_up()

    def wait_until_up(self):
        eventually(lambda: _is_listening(self.port), 90)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


class RedisServer(_Server):
    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self.folder, self.port = folder, free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.command += ["--repl-diskless-sync-delay", "0"]


class Prometheus(_Server):
    """Scrapes the workers that it is told of, with the rules in deploy/."""

    def __init__(self, folder):
        folder.mkdir()
        self.folder, self.port = folder, free_port()
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [f"{DEPLOY}/prometheus/rules/*"],
            "scrape_configs": [
                {
                    "job_name": "deixis",
                    "file_sd_configs": [{"files": ["workers.json"], "refresh_interval": "1s"}],
                }
            ],
        }
        (folder / "prometheus.yml").write_text(json.dumps(config))
        self.command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        self.command.append(f"--web.listen-address=127.0.0.1:{self.port}")

    def scrape(self, workers):
        targets = [f"127.0.0.1:{worker.port}" for worker in workers]
        (self.folder / "workers.json").write_text(json.dumps([{"targets": targets}]))

    def query(self, expression):
        """Each series' labels and value. NaN is no data."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        url, form = f"http://127.0.0.1:{self.port}/api/v1/query", urlencode({"query": expression}).encode()
        with direct.open(url, form, timeout=10) as response:
            found = json.load(response)["data"]["result"]
        return [(each["metric"], float(each["value"][1])) for each in found if each["value"][1] != "NaN"]


class _Broker(_Server):
    def __init__(self, folder, node, controllers, secured, settings):
        folder.mkdir()
        self.folder, self.port, proxied = folder, free_port(), free_port()
        self.proxy, copies = Proxy(proxied), len(controllers)
        direct, controller = f"DIRECT://127.0.0.1:{self.port}", f"CONTROLLER://{controllers[node]}"
        self.ports = {name: free_port() for name in secured}
        more = "".join(f",{name}://127.0.0.1:{port}" for name, port in self.ports.items())
        protocols = dict.fromkeys(("DIRECT", "PROXIED", "CONTROLLER"), "PLAINTEXT") | secured
        logs = "offsets.topic", "transaction.state.log"
        properties = {
            "node.id": node,
            "process.roles": "broker,controller",
            "listeners": f"{direct},PROXIED://127.0.0.1:{proxied},{controller}{more}",
            "advertised.listeners": f"{direct},PROXIED://127.0.0.1:{self.proxy.port},{controller}{more}",
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            "inter.broker.listener.name": "DIRECT",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": ",".join(f"{n}@{address}" for n, address in controllers.items()),
            "num.network.threads": 1,
            "log.dirs": folder / "data",
            "log.retention.ms": -1,
            "log.cleaner.backoff.ms": 200,
            "log.segment.delete.delay.ms": 1000,
            "log.message.timestamp.after.max.ms": 2**62,
            "auto.create.topics.enable": "false",
            "group.initial.rebalance.delay.ms": 0,
            **{f"{log}.num.partitions": 1 for log in logs},
            **{f"{log}.replication.factor": copies for log in logs},
            **dict.fromkeys(("min.insync.replicas", "transaction.state.log.min.isr"), min(2, copies)),
            **settings,
        }
        config = folder / "server.properties"
        config.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
        # The quick compiler alone, so that a restart leaves the workers some CPU.
        java = ["java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", f"{_jars()}/*"]
        java.append("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")
        storage = ["kafka.tools.StorageTool", "format", "--cluster-id", "deixis-test-cluster-0w", "--config"]
        subprocess.run([*java, *storage, config], check=True, capture_output=True)
        self.command = [*java, "kafka.Kafka", config]


class KafkaCluster:
    """Clients that start from `proxied_address` reach every broker through its proxy."""

    def __init__(self, folder, size=1, secured=None, **settings):
        """`secured` gives further listeners' protocols by name."""
        controllers = {node: f"127.0.0.1:{free_port()}" for node in range(size)}
        self.brokers = [
            _Broker(folder / f"broker-{node}", node, controllers, secured or {}, settings)
            for node in controllers
        ]
        self.address = ",".join(f"127.0.0.1:{broker.port}" for broker in self.brokers)
        self.proxied_address = ",".join(f"127.0.0.1:{broker.proxy.port}" for broker in self.brokers)

    def __enter__(self):
        for broker in self.brokers:
            broker.launch()
        for broker in self.brokers:
            broker.wait_until_up()
        self.admin = AdminClient({"bootstrap.servers": self.address, "log_level": 0})
        eventually(lambda: len(self.admin.list_topics(timeout=60).brokers) == len(self.brokers), 60)
        return self

    def __exit__(self, *_):
        for broker in self.brokers:
            broker.stop()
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


def _jars():
    """Apache Kafka, fetched by Maven the first time."""
    cache = (
        Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "deixis" / f"kafka-{KAFKA_VERSION}"
    )
    if not (cache / "jars").exists():
        cache.mkdir(parents=True, exist_ok=True)
        (cache / "pom.xml").write_text(_POM)
        subprocess.run(["mvn", "-q", "-B", "dependency:copy-dependencies"], cwd=cache, check=True)
        (cache / "target" / "dependency").rename(cache / "jars")
    return cache / "jars"
