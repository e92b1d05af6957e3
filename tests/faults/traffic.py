"""Generated live traffic, with every kind of odd device and record in it.

It goes in ticks. Kafka confirms a tick's screens and prompts before its utterances are sent. Every event says
when it was `sent`, so the oracle knows what was appended before what. Screens and prompts are partitioned by
librdkafka's CRC32, and utterances by murmur2.
"""

import random
import time
from itertools import count

import msgspec
from confluent_kafka import KafkaException, Producer

RAISES, HANGS = "a phrase that the model raises on", "a phrase that the model hangs on"
LONG = "play " + "the one about a very long engagement and " * 45
DAY = 86_400_000
SKEWS = {"ahead": DAY, "behind": -DAY}  # Until their clocks are put right.
_TICK = 0.1
_TEXTS = ("play the second one", "select the last one", "yes", "seven", "what is the weather", "read dune")
_TYPES = ("Onscreen_Movie", "Onscreen_Book", "Onscreen_Music", "Onscreen_Product")
_NAMES = ("Dune", "Heat", "Jane Eyre", "Night Train", "Jolene", "The Long Winter")


def now_ms():
    return time.time_ns() // 1_000_000


class Traffic:
    def __init__(self, address, topics, seed, rate, skewed_for):
        """`rate` is in utterances a second. Wrong clocks are put right after `skewed_for` seconds."""
        self._topics, self._rng, self._rate = topics, random.Random(seed), rate
        self._skewed_until = now_ms() + 1000 * skewed_for
        self._client = {"bootstrap.servers": address, "log_level": 0, "enable.idempotence": True}
        self._client |= {"queue.buffering.max.messages": 0, "compression.type": "lz4"}
        self._client |= {"reconnect.backoff.max.ms": 200, "retry.backoff.max.ms": 200}
        self._producers = {
            partitioner: Producer({**self._client, "partitioner": partitioner})
            for partitioner in ("consistent", "murmur2")
        }
        self._transactor = None
        self._devices, self._ids, self._sent = 3 * rate, count(), 0
        self._showing, self._failures = {}, []

    def run(self, stop):
        began = time.monotonic()
        for tick in count():
            if stop.wait(max(0, began + tick * _TICK - time.monotonic())):
                return
            began = max(began, time.monotonic() - tick * _TICK - 1)  # Kafka's outages leave no great burst.
            self._send("consistent", self._context(tick))
            self._send("murmur2", self._utterances())
            if tick % 10 == 0:
                self._transact()

    def _send(self, partitioner, records):
        producer = self._producers[partitioner]
        for record in records:
            self._produce(producer, *record)
        assert producer.flush(240) == 0
        assert not self._failures, self._failures

    def _produce(self, producer, topic, device, event):
        is_event = isinstance(event, dict)
        # Some producers give the record the device's time.
        at = event["timestamp"] if is_event and device in SKEWS and "fate" not in event else self._sent
        value = msgspec.json.encode(event) if is_event else event
        producer.produce(topic, value, device, timestamp=at, on_delivery=self._delivered)

    def _delivered(self, error, message):
        if error and message.key() != b"transactional":
            self._failures.append(error)

    def _stamp(self):
        self._sent = max(self._sent + 1, now_ms())

    def _event(self, device, ago=0, **fields):
        skew = SKEWS.get(device, 0) if self._sent < self._skewed_until else 0
        return {"device_id": device, "timestamp": self._sent + skew - ago, "sent": self._sent, **fields}

    def _screen(self, device, ago=0):
        rng, name = self._rng, f"s{next(self._ids)}"
        kind, size = rng.choice(_TYPES), 0 if rng.random() < 0.03 else 3
        items = [{"id": f"i{n}", "type": kind, "name": rng.choice(_NAMES)} for n in range(size)]
        return self._event(device, ago, screen_id=name, items=items)

    def _utterance(self, device, ago=0):
        return self._event(device, ago, utterance_id=f"u{next(self._ids)}", text=self._rng.choice(_TEXTS))

    def _some_devices(self, share):
        """Those whose number ends in 0 or 1 hold dialogues, and those ending in 2 are sometimes forgotten."""
        wanted = round(self._rate * _TICK * share)
        return [f"d{self._rng.randrange(self._devices)}" for _ in range(wanted)]

    def _context(self, tick):
        self._stamp()
        rng, screens = self._rng, self._topics.screens
        for device in (*self._some_devices(0.4), *(SKEWS if tick % 2 == 0 else ())):
            luck = rng.random()
            if device.endswith("2") and luck < 0.1:
                yield screens, device, None
                continue
            event = self._screen(device, rng.randrange(3000) if luck > 0.9 else 0)  # Late, or out of order.
            if 0.5 < luck < 0.502 and device not in SKEWS:
                event |= {"timestamp": event["timestamp"] // 1000, "fate": "invalid"}
            else:
                self._showing[device] = event["screen_id"]
            yield from [(screens, device, event)] * (2 if 0.6 < luck < 0.62 else 1)
        if tick % 300 < 50:  # A thousand a second.
            yield from ((screens, "chatty", self._screen("chatty", ago)) for ago in range(99, -1, -1))
        for device in (*self._some_devices(0.8), *(SKEWS if tick % 15 == 0 else ())):
            if device in SKEWS or device.endswith(("0", "1")):
                yield self._topics.prompts, device, self._event(device, text="For how many people?")

    def _utterances(self):
        self._stamp()
        rng, topic = self._rng, self._topics.utterances
        for device in (*self._some_devices(1), *rng.sample([*SKEWS, "chatty"], 2)):
            event, luck = self._utterance(device, rng.randrange(1200)), rng.random()
            if luck < 0.0005:
                event = b"\xff{" if luck < 0.00025 else event | {"timestamp": 1798761600, "fate": "invalid"}
            elif luck < 0.0006:
                event |= {"text": RAISES, "fate": "inference_failed"}
            elif luck < 0.001:
                event["text"] = LONG
            elif luck < 0.01:
                event["final"] = False
            elif luck < 0.06 and device.endswith("3") and device in self._showing:
                event["screen_id"] = self._showing[device]
            yield from [(topic, device, event)] * (2 if luck > 0.995 else 1)

    def _transact(self):
        """Commits or aborts a screen, and then an utterance. The oracle sees only what was committed."""
        device, topics = "transactional", self._topics
        try:
            if not self._transactor:
                identity = {"transactional.id": topics.screens, "transaction.timeout.ms": 5000}
                self._transactor = Producer({**self._client, **identity, "retry.backoff.ms": 10})
                self._transactor.init_transactions(5)
            producer = self._transactor
            for topic, make in ((topics.screens, self._screen), (topics.utterances, self._utterance)):
                self._stamp()
                producer.begin_transaction()
                self._produce(producer, topic, device, make(device))
                producer.flush(5)
                (producer.abort_transaction if self._rng.random() < 0.5 else producer.commit_transaction)(5)
        except KafkaException:
            self._transactor = None


def send_until(stop, *arguments):
    Traffic(*arguments).run(stop)
