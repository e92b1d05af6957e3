"""A namespace of its own on Kafka and Redis, which is deleted afterwards."""

import asyncio
import logging
import os
import secrets
import time
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import msgspec
from aiokafka import AIOKafkaConsumer
from msgspec.structs import replace

from models.errors import UserError
from stream.bench.checking import Answer
from stream.bench.traffic import Event
from stream.kafka.admin import create_topics, delete_topics, partitions_of
from stream.kafka.aiokafka_support import poll, read_carefully, stop_consumer
from stream.kafka.connection import client_options
from stream.kafka.logs import Prober
from stream.kafka.sender import Sender
from stream.kafka.topics import Topics
from stream.redis.checks import info, require_redis
from stream.redis.client import FAILURES, run_all
from stream.redis.connection import connect
from stream.settings import VARIABLES, Settings, variable_of

log = logging.getLogger("deixis.bench")

_KAFKA_PATIENCE = 20.0
_ROOM = 0.8  # The share of its memory that Redis may come to use.
_SENT_TOGETHER = 20_000
_POLL_BYTES = 8 << 20
_decode = msgspec.json.Decoder(Answer).decode


class Stage:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings = replace(settings, namespace=f"bench-{secrets.token_hex(4)}")
        self.topics = Topics(settings, settings.load_routes())
        self._sender, self._prober = Sender(settings), Prober(settings, "read_committed")

    @asynccontextmanager
    async def opened(self, partitions: int, redis_bytes: int) -> AsyncIterator[None]:
        """`redis_bytes` is about how much the run will store."""
        settings = self.settings
        await require_redis(settings)
        self._redis = connect(settings)
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._redis.aclose)
            await self._require_room(redis_bytes)
            where = f"{', '.join(map(str, settings.brokers()))} and {settings.redis_address()}"
            log.info("using the namespace %s on %s", settings.namespace, where)
            stack.push_async_callback(self._clear_up)
            await create_topics(replace(settings, partitions=partitions), self.topics)
            self._outputs = await partitions_of(settings, *self.topics.intents.values())
            read_carefully()
            self._consumer = AIOKafkaConsumer(**client_options(settings), auto_offset_reset="earliest")
            stack.push_async_callback(stop_consumer, self._consumer)
            stack.push_async_callback(self._prober.aclose)
            stack.push_async_callback(self._sender.aclose)
            await self._consumer.start()
            self._consumer.assign(self._outputs)
            yield

    def environment(self) -> dict[str, str]:
        """For a worker that runs in another folder."""
        settings = self.settings
        paths = {variable_of(name): getattr(settings, name) for name in ("model", "routes", "reference")}
        paths |= {name: os.environ.get(name, "").strip() for name in VARIABLES if name.endswith("_FILE")}
        shared = "broker", "redis_url", "namespace", "screen_max_age_s"
        values = {variable_of(name): str(getattr(settings, name)) for name in shared}
        return values | {name: str(Path(path).resolve()) for name, path in paths.items() if path}

    async def send(self, events: Sequence[Event]) -> None:
        """Kafka does not order one topic against another, so the context goes first."""
        for kind in ("screens", "prompts", "utterances"):
            records = [(event.device, event.value) for event in events if event.kind == kind]
            for start in range(0, len(records), _SENT_TOGETHER):
                await self._sender.send(getattr(self.topics, kind), records[start : start + _SENT_TOGETHER])

    async def answered(self) -> int:
        """How many answers Kafka has. It costs the brokers far less than reading them."""
        async with asyncio.timeout(_KAFKA_PATIENCE):
            while (ends := await self._prober.ends(self._outputs)) is None:  # noqa: ASYNC110 - It was slow.
                await asyncio.sleep(0.1)
        return sum(ends.values())

    async def answers(self, utterances: Collection[str], patience: float) -> list[tuple[float, Answer]]:
        """Theirs, each with when it was read, until all have one or none has come for `patience` seconds."""
        found, waiting, last = list[tuple[float, Answer]](), set(utterances), time.time()
        while waiting and time.time() - last < patience:
            polled = await poll(self._consumer, 0.1, _POLL_BYTES)
            last = time.time() if polled.records else last
            for records in polled.records.values():
                for record in records:
                    if (answer := _decode(record.value or b"")).utterance_id in utterances:
                        found.append((last, answer))
                        waiting.discard(answer.utterance_id)
        return found

    async def redis_use(self) -> tuple[float, int]:
        """Its CPU seconds and its bytes, for all its clients. Zeros where it will not say."""
        servers = await info(self._redis)
        cpu = sum(server["used_cpu_user"] + server["used_cpu_sys"] for server in servers)
        return cpu, sum(server["used_memory"] for server in servers)

    async def _require_room(self, needed: int) -> None:
        """A namespace does not keep others from a Redis that is full."""
        with suppress(KeyError):
            rooms = [
                _ROOM * (server["maxmemory"] or server["total_system_memory"]) - server["used_memory"]
                for server in await info(self._redis)
            ]
            if rooms and needed > (room := max(0, int(min(rooms) * len(rooms)))):
                raise UserError(
                    f"the run would store about {needed >> 20} MB, and Redis has {room >> 20} "
                    "to spare: use fewer --utterances, or another Redis"
                )

    async def _clear_up(self) -> None:
        """A failure here spoils no figure, and must not hide the error that may have ended the run."""
        namespace = self.settings.namespace
        try:
            await delete_topics(self.settings, self.topics)
        except UserError as error:
            log.warning("delete the topics %s.* yourself: %s", namespace, error)
        try:
            keys = [key async for key in self._redis.scan_iter(f"{namespace}.*", 2000)]
            await run_all(self._redis, [("DEL", key) for key in keys])
        except FAILURES as error:
            log.warning("the Redis keys %s.* are left to expire (%s)", namespace, type(error).__name__)
