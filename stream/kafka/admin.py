"""Making, finding and describing topics."""

import asyncio
import math
from collections.abc import AsyncIterator, Container, Sequence
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from models.errors import UserError, some_of
from stream.addresses import Server
from stream.kafka.aiokafka_support import known_brokers, look_up, poll, read_carefully, stop_consumer
from stream.kafka.connection import client_options, diagnose
from stream.kafka.topics import Topics
from stream.settings import Settings

_TIMEOUT = 15
_AGES = 10**13  # Milliseconds.


class Described(NamedTuple):
    partitions: int
    replicas: int
    configs: dict[str, str]  # Empty where this user may not see them.

    def retention(self) -> float:
        """In milliseconds; infinite where nothing is known to end it."""
        retention = int(self.configs.get("retention.ms", -1))
        return (
            retention if retention >= 0 and "delete" in self.configs.get("cleanup.policy", "") else math.inf
        )

    def longest_life(self) -> int | None:
        """Of a record, which may be the first of its segment."""
        life = self.retention() + int(self.configs.get("segment.ms", 0))
        return int(life) if life < _AGES else None


class Cluster(NamedTuple):
    brokers: list[Server]
    topics: dict[str, Described]  # Those that exist.


async def create_topics(settings: Settings, topics: Topics) -> list[str]:
    """Creates those that are missing, and returns their names. Existing topics are left as they are."""
    async with _admin(settings) as admin:
        existing = set(await admin.list_topics())
        missing = [name for name in topics.every if name not in existing]
        if missing:
            replicas = settings.replicas or min(3, len(await _brokers(admin)))
            # With three copies, a write survives one broker's loss and needs no more than two to be up.
            in_sync = {"min.insync.replicas": "2" if replicas >= 3 else "1"}
            wanted = [
                NewTopic(name, partitions, replicas, topic_configs=configs | in_sync)
                for name, (partitions, configs) in zip(missing, map(topics.layout, missing), strict=True)
            ]
            for name, code, *reason in (await admin.create_topics(wanted)).topic_errors:
                if (error := errors.for_code(code)) not in (errors.NoError, errors.TopicAlreadyExistsError):
                    raise UserError(f"Kafka refused to create {name}: {next(iter(reason), error.__name__)}")
            while not set(missing) <= set(await admin.list_topics()):  # noqa: ASYNC110 - Kafka cannot notify.
                await asyncio.sleep(0.1)
        return missing


async def delete_topics(settings: Settings, topics: Topics) -> None:
    async with _admin(settings) as admin:
        if existing := set(await admin.list_topics()).intersection(topics.every):
            for name, code in (await admin.delete_topics(list(existing))).topic_error_codes:
                if code:
                    raise UserError(f"Kafka refused to delete {name}: {errors.for_code(code).__name__}")


async def partitions_of(
    settings: Settings, *topics: str, may_lack: Sequence[str] = ()
) -> list[TopicPartition]:
    """In the order of the topics. Raises UserError if one is missing, unless it `may_lack` that."""
    async with _admin(settings) as admin:
        counts = {topic: len(partitions) for topic, partitions in (await look_up(admin, topics)).items()}
    require([topic for topic in topics if topic not in may_lack], counts)
    return [TopicPartition(topic, number) for topic in topics for number in range(counts.get(topic, 0))]


async def describe(settings: Settings, topics: Sequence[str]) -> Cluster:
    async with _admin(settings) as admin:
        found = await look_up(admin, topics)
        configs: dict[str, dict[str, str]] = {topic: {} for topic in found}
        with suppress(errors.IncompatibleBrokerVersion):
            resources = [ConfigResource(ConfigResourceType.TOPIC, topic) for topic in found]
            for response in await admin.describe_configs(resources):
                for *_, topic, entries in response.resources:
                    configs[topic] = {name: value for name, value, *_ in entries}
        described = {
            topic: Described(len(parts), min((len(p["replicas"]) for p in parts), default=0), configs[topic])
            for topic, parts in found.items()
        }
        return Cluster(await _brokers(admin), described)


async def count_workers(settings: Settings) -> int:
    """The members of their consumer group. None count where Kafka will not say."""
    async with _admin(settings) as admin:
        with suppress(errors.BrokerResponseError, errors.IncompatibleBrokerVersion):
            (found,) = await admin.describe_consumer_groups([settings.group])
            return len(found.to_object()["groups"][0]["members"])
    return 0


async def require_reading(settings: Settings, topics: Topics) -> None:
    """Raises KafkaError unless this user may have the workers' group, and read what they read."""
    names = *topics.inputs, *topics.monitoring, topics.rollouts, topics.forgotten
    partitions = [TopicPartition(name, 0) for name in names]
    read_carefully()
    async with group_offsets(settings, settings.group, partitions) as consumer:
        await poll(consumer, 0.5, most_bytes=1)
        await consumer.committed(partitions[0])


@asynccontextmanager
async def group_offsets(
    settings: Settings, group: str, partitions: list[TopicPartition]
) -> AsyncIterator[AIOKafkaConsumer]:
    """A consumer that has the group's offsets and is no member of it."""
    consumer = AIOKafkaConsumer(**client_options(settings), group_id=group, enable_auto_commit=False)
    try:
        async with asyncio.timeout(_TIMEOUT):
            await consumer.start()
            consumer.assign(partitions)
            yield consumer
    finally:
        await stop_consumer(consumer)


def require(names: Sequence[str], existing: Container[str]) -> None:
    if missing := [name for name in names if name not in existing]:
        raise UserError(
            f"Kafka has no topic {some_of(missing)} that this user may see: run `deixis topics create`"
        )


async def _brokers(admin: AIOKafkaAdminClient) -> list[Server]:
    return [Server(each["host"], each["port"]) for each in (await admin.describe_cluster())["brokers"]]


@asynccontextmanager
async def _admin(settings: Settings) -> AsyncIterator[AIOKafkaAdminClient]:
    admin, brokers = AIOKafkaAdminClient(**client_options(settings)), settings.brokers()
    try:
        async with asyncio.timeout(_TIMEOUT):
            await admin.start()
            brokers = known_brokers(admin) or brokers  # They may advertise names that cannot be reached.
            yield admin
    except (errors.KafkaError, TimeoutError) as error:
        where = f"Kafka at {', '.join(map(str, brokers))} ({type(error).__name__})"
        raise UserError(f"cannot reach {await diagnose(settings, brokers) or where}") from None
    finally:
        await admin.close()
