"""Starts each part of the stack, says where it is, and stops them in the opposite order."""

import os
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from shutil import which

from deploy.local.kafka import KAFKA_VERSION, Broker, Cluster
from deploy.local.monitoring import Grafana, Prometheus, grafana_home
from deploy.local.servers import INSTALL, RedisServer, Server, last_lines
from models.errors import UserError
from stream.demo.local import EmbeddedBroker, embedded_redis
from stream.kafka.topics import Topics
from stream.process import Worker
from stream.settings import Settings

WORKERS = 2
SAMPLE_RATE = "0.05"  # So that F1 shows within a minute or two.
DEIXIS = Path(sys.executable).with_name("deixis")


def say(part: str, news: str) -> None:
    print(f"{part:11} {news}", flush=True)


class Stack(ExitStack):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder
        self._watched: dict[str, Server | Worker] = {}
        self._embedded: EmbeddedBroker | None = None
        self.addresses: dict[str, str] = {}  # As settings.

    def start(self, traffic_seconds: int) -> None:
        self._start_kafka()
        self._start_redis()
        workers = self._start_workers()
        self._start_monitoring(workers)
        self._start_traffic(traffic_seconds)

    def check(self) -> None:
        """Raises UserError if a part has stopped. Only the traffic may end, and only of its own accord."""
        for name, part in self._watched.items():
            if part.process.poll() is not None:
                raise UserError(f"{name} stopped:\n{last_lines(part.log)}")
        if self._traffic.poll():
            raise UserError("the simulated traffic stopped")

    def _start_kafka(self) -> None:
        if which("java") and which("mvn"):
            self._watched["Kafka"] = broker = Broker(self._folder / "kafka")
            address = self.enter_context(Cluster([broker])).address
            self.addresses["DEIXIS_BROKER"] = f"kafka://{address}"
            made = subprocess.run(
                [DEIXIS, "topics", "create"], env=os.environ | self.addresses, capture_output=True, text=True
            )
            if made.returncode:
                raise UserError(f"the topics were not created:\n{made.stderr}")
            say("Kafka", f"{address}, Apache Kafka {KAFKA_VERSION}")
        else:
            self._embedded = EmbeddedBroker()
            self._embedded.create(Topics(Settings(), Settings().load_routes()).every)
            self.addresses["DEIXIS_BROKER"] = f"kafka://{self._embedded.address}"
            say(
                "Kafka",
                f"{self._embedded.address}, an embedded stand-in, for one worker: there is no java or mvn",
            )

    def _start_redis(self) -> None:
        if which("redis-server"):
            self._watched["Redis"] = server = self.enter_context(RedisServer(self._folder / "redis"))
            url, kind = server.url, "redis-server"
        else:
            url, kind = self.enter_context(embedded_redis()), "an embedded stand-in: there is no redis-server"
        self.addresses["DEIXIS_REDIS_URL"] = url
        say("Redis", f"{url}, {kind}")

    def _start_workers(self) -> list[Worker]:
        workers: list[Worker] = []
        self.callback(_stop_gently, workers)
        environment = self.addresses | {"DEIXIS_SAMPLE_RATE": SAMPLE_RATE}
        # The embedded broker can refuse a group's second member, if the first has its assignment sooner.
        for number in range(1, 1 + (1 if self._embedded else WORKERS)):
            workers.append(Worker(environment, self._folder / f"worker-{number}.log"))
        for number, worker in enumerate(workers, start=1):
            try:
                worker.wait_until_ready()
            except RuntimeError as error:
                raise UserError(str(error)) from None
            self._watched[f"worker {number}"] = worker
            say(f"Worker {number}", f"http://127.0.0.1:{worker.port}/metrics")
        return workers

    def _start_monitoring(self, workers: list[Worker]) -> None:
        if not which("prometheus"):
            say("Prometheus", f"not installed, so no Grafana either. For the real servers: {INSTALL}")
            return
        self._watched["Prometheus"] = prometheus = Prometheus(self._folder / "prometheus")
        prometheus.scrape(workers)
        say("Prometheus", self.enter_context(prometheus).url)
        if home := grafana_home():
            self._watched["Grafana"] = grafana = Grafana(self._folder / "grafana", home, prometheus.url)
            say("Grafana", self.enter_context(grafana).url)
        else:
            say("Grafana", "not installed")

    def _start_traffic(self, seconds: int) -> None:
        command = [str(DEIXIS), "simulate", "--send", "--drift", "--seconds", str(seconds)]
        self._traffic = self.enter_context(subprocess.Popen(command, env=os.environ | self.addresses))
        self.callback(self._traffic.kill)
        say("Traffic", f"simulated for {seconds} s, with mishaps from half-way")


def _stop_gently(workers: list[Worker]) -> None:
    for worker in workers:
        worker.process.terminate()
    for worker in workers:
        with suppress(subprocess.TimeoutExpired):
            worker.process.wait(6)
        worker.kill()
