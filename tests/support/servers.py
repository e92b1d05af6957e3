"""Real Kafka and Redis on loopback."""

import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

from confluent_kafka.admin import AdminClient

from stream.demo.local import free_port

KAFKA_VERSION = "4.3.2"
INSTALL = "apt-get install default-jre-headless maven redis-server"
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
    def start(self):
        with (self.folder / "server.log").open("ab") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, cwd=self.folder)
        eventually(lambda: _is_listening(self.port), 60)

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
        self.folder, self.port = folder, free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]


class KafkaServer(_Server):
    def __init__(self, folder):
        self.folder, self.port, controller = folder, free_port(), f"127.0.0.1:{free_port()}"
        self.address = f"127.0.0.1:{self.port}"
        properties = {
            "node.id": 1,
            "process.roles": "broker,controller",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{controller}",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{controller}",
            "log.dirs": folder / "data",
            "log.retention.ms": -1,
            "log.message.timestamp.after.max.ms": 2**62,
            "auto.create.topics.enable": "false",
            "group.initial.rebalance.delay.ms": 0,
            **{f"{log}.num.partitions": 1 for log in ("offsets.topic", "transaction.state.log")},
            **{f"{log}.replication.factor": 1 for log in ("offsets.topic", "transaction.state.log")},
            "transaction.state.log.min.isr": 1,
        }
        config = folder / "server.properties"
        config.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
        java = ["java", "-Xmx1g", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", f"{_jars()}/*"]
        storage = [
            "kafka.tools.StorageTool",
            "format",
            "--cluster-id",
            "deixis-test-cluster-0w",
            "--config",
            config,
        ]
        subprocess.run([*java, *storage], check=True, capture_output=True)
        self.command = [*java, "kafka.Kafka", config]

    def start(self):
        super().start()
        self.admin = AdminClient({"bootstrap.servers": self.address, "log_level": 0})
        self.admin.list_topics(timeout=60)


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
