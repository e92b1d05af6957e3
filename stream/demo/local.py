"""A worker and stand-in servers on this machine, for the demo and the tests. Not for production."""

import os
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from confluent_kafka import Producer
from fakeredis import TcpFakeServer


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


class EmbeddedBroker:
    """librdkafka's in-process cluster. It speaks Kafka's protocol, and lasts as long as this object."""

    def __init__(self) -> None:
        self._host = Producer({"test.mock.num.brokers": 1, "log_level": 0})
        (broker,) = self._host.list_topics(timeout=10).brokers.values()
        self.address = f"{broker.host}:{broker.port}"

    def create(self, topics: Iterable[str]) -> None:
        for topic in topics:
            self._host.list_topics(topic, timeout=10)  # Asking about a topic makes it, with four partitions.


@contextmanager
def embedded_redis() -> Iterator[str]:
    with TcpFakeServer(("127.0.0.1", 0)) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"redis://127.0.0.1:{server.server_address[1]}/0"
        finally:
            server.shutdown()


class Worker:
    """`faust -A stream.app worker`, as a child process."""

    def __init__(
        self,
        environment: Mapping[str, str],
        log: Path,
        *options: str,
        python: str = sys.executable,
        app: str = "stream.app",
    ) -> None:
        self.port, self.log = free_port(), log
        command = [python, "-m", "faust", "-A", app, "worker", "--web-port", str(self.port), *options]
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                command, env={**os.environ, **environment}, stdout=output, stderr=output, cwd=log.parent
            )

    def get(self, path: str) -> str:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{self.port}{path}", timeout=5) as response:
            return str(response.read().decode())

    def wait_until_ready(self, seconds: float = 60) -> None:
        deadline = time.monotonic() + seconds
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError):
                self.get("/readyz")
                return
            time.sleep(0.05)
        raise RuntimeError(f"the worker did not start:\n{self.log.read_text()}")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
