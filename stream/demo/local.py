"""Stand-in servers on this machine, for the demo and the tests. Not for production."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from confluent_kafka import Producer
from fakeredis import TcpFakeServer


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
