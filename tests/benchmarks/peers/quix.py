"""Quix Streams: its as-of join, and a sink that answers a checkpoint's utterances together."""

from confluent_kafka import Producer
from quixstreams import Application
from quixstreams.sinks import BatchingSink

from tests.benchmarks.peers.answering import answer, settings, topics

SERVERS = ",".join(map(str, settings.brokers()))


class Answers(BatchingSink):
    def __init__(self):
        super().__init__()
        self._producer = Producer({"bootstrap.servers": SERVERS, "enable.idempotence": True, "linger.ms": 1})

    def write(self, batch):
        for topic, key, value in answer([item.value for item in batch]):
            self._producer.produce(topic, value, key)

    def flush(self):
        super().flush()
        self._producer.flush()


app = Application(
    SERVERS,
    consumer_group=settings.qualified("quix"),
    auto_offset_reset="earliest",
    commit_interval=0.1,
    consumer_poll_timeout=0.01,
    consumer_extra_config={"fetch.queue.backoff.ms": 10},
    loglevel="WARNING",
)


def by_event_time(name):
    return app.dataframe(app.topic(name, timestamp_extractor=lambda event, *_: event["timestamp"]))


said, shown = by_event_time(topics.utterances), by_event_time(topics.screens)
said.join_asof(shown, how="left", on_merge=lambda utterance, screen: (utterance, screen)).sink(Answers())
app.run()
