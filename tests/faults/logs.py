"""All that a round left in Kafka, read back for the oracle."""

from collections import defaultdict
from contextlib import closing

import msgspec
from confluent_kafka import Consumer
from msgspec import Struct


class Sent(Struct, gc=False):
    """An input record. A tombstone or garbage has only its `sent` and its `place`."""

    sent: int
    timestamp: int = 0
    utterance_id: str | None = None
    screen_id: str | None = None
    items: list[msgspec.Raw] | bool = False
    final: bool = True
    fate: str | None = None  # The cause, if it has to be a dead letter.
    place: tuple[str, int, int] = ("", 0, 0)


class _Context(Struct, gc=False):
    status: str
    screen_id: str | None
    prompt_timestamp: int | None = None
    dialogue: str | None = None


class Answer(Struct, gc=False):
    utterance_id: str
    device_id: str
    route: str
    context: _Context
    late: bool = False
    appended: int = 0  # By the broker's clock.


class Logs(Struct):
    """By device, in the order of each partition."""

    screens: dict[str, list[Sent]]
    prompts: dict[str, list[Sent]]
    utterances: dict[str, list[Sent]]
    answers: dict[str, list[Answer]]
    dead_letters: dict[tuple[str, int, int], str]  # The cause, by the place of the record.


_sent, _answers = msgspec.json.Decoder(Sent), msgspec.json.Decoder(Answer)


def read_logs(deployment):
    topics = deployment.topics
    inputs = {topic: defaultdict(list) for topic in (topics.screens, topics.prompts, topics.utterances)}
    logs = Logs(*inputs.values(), defaultdict(list), {})
    for message in _messages(deployment, topics.used):
        topic, value, time = message.topic(), message.value(), message.timestamp()[1]
        if topic in inputs:
            is_event = value and value.startswith(b"{")
            event = _sent.decode(value) if is_event else Sent(time, fate=value and "not_json")
            event.items, event.place = bool(event.items), (topic, message.partition(), message.offset())
            inputs[topic][message.key().decode()].append(event)
        elif topic == topics.dead_letters:
            why = {name.removeprefix("__connect.errors."): text.decode() for name, text in message.headers()}
            place = why["topic"], int(why["partition"]), int(why["offset"])
            logs.dead_letters[place] = why["exception.class.name"]
        else:
            answer = _answers.decode(value)
            answer.appended = time
            logs.answers[message.key().decode()].append(answer)
    return logs


def _messages(deployment, topics):
    options = {"group.id": "oracle", "enable.auto.commit": False, "enable.partition.eof": True}
    with closing(Consumer({**deployment.client, **options, "fetch.queue.backoff.ms": 10})) as consumer:
        consumer.assign(partitions := deployment.partitions(consumer, topics))
        ended = set()
        while len(ended) < len(partitions):
            for message in consumer.consume(20_000, 0.2):
                if error := message.error():
                    assert error.name() == "_PARTITION_EOF", error
                    ended.add((message.topic(), message.partition()))
                else:
                    yield message
