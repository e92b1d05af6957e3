"""The topics' names, and making sure that they exist."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager

from aiokafka import TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from models.errors import UserError
from stream.core.events import Feed
from stream.core.routing import Route
from stream.quality.records import Kind, Label, Sample, Tallied
from stream.settings import Settings

_LARGEST = 16 << 20  # More than the inputs allow by default, since headers or context are added.
_TIMEOUT = 15


class Topics:
    def __init__(self, settings: Settings, routes: Mapping[str, Route]) -> None:
        name = settings.qualified
        self.utterances, self.screens = name("asr.utterances"), name("screen.states")
        self.prompts = name("dialogue.prompts")
        self.feeds: dict[str, Feed] = {self.screens: "screens", self.prompts: "prompts"}
        self.inputs = [self.utterances, *self.feeds]
        self.dead_letters = name("nlu.dead-letters")
        self.intents = {route: name(f"nlu.intents.{route}") for route in routes}
        self.slots = {route: name(f"nlu.slots.{route}") for route in routes if routes[route].slot_events}
        self.used = [*self.inputs, self.dead_letters, *self.intents.values(), *self.slots.values()]
        self.samples, self.labels, self.tallies = name("nlu.samples"), name("nlu.labels"), name("nlu.tallies")
        self.monitoring: dict[str, Kind] = {self.labels: Label, self.samples: Sample, self.tallies: Tallied}
        self.every = [*self.used, *self.monitoring]  # Answers need only `used`.


async def create_topics(
    settings: Settings, topics: Topics, partitions: int, replicas: int | None
) -> list[str]:
    """Creates those that are missing, and returns their names. Existing topics are left as they are."""
    async with _admin(settings) as admin:
        existing = set(await admin.list_topics())
        missing = [name for name in topics.every if name not in existing]
        if missing:
            replicas = replicas or min(3, len((await admin.describe_cluster())["brokers"]))
            configs = {
                name: {"max.message.bytes": str(_LARGEST)} for name in (topics.dead_letters, topics.samples)
            }
            wanted = [
                NewTopic(name, partitions, replicas, topic_configs=configs.get(name)) for name in missing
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


async def require_topics(settings: Settings, topics: Topics) -> list[str]:
    """Gives those that monitoring lacks."""
    async with _admin(settings) as admin:
        existing = set(await admin.list_topics())
    _require(topics.used, existing)
    return [topic for topic in topics.monitoring if topic not in existing]


async def partitions_of(settings: Settings, *topics: str) -> list[TopicPartition]:
    """In the order of the topics."""
    async with _admin(settings) as admin:
        _require(topics, set(await admin.list_topics()))
        counts = {
            each["topic"]: len(each["partitions"]) for each in await admin.describe_topics(list(topics))
        }
    return [TopicPartition(topic, number) for topic in topics for number in range(counts[topic])]


def _require(names: Sequence[str], existing: set[str]) -> None:
    if missing := [name for name in names if name not in existing]:
        more = f" and {len(missing) - 3} more" if len(missing) > 3 else ""
        raise UserError(f"Kafka has no topic {', '.join(missing[:3])}{more}: run `deixis topics create`")


@asynccontextmanager
async def _admin(settings: Settings) -> AsyncIterator[AIOKafkaAdminClient]:
    admin = AIOKafkaAdminClient(**settings.kafka_client())
    try:
        async with asyncio.timeout(_TIMEOUT):
            await admin.start()
            yield admin
    except (errors.KafkaError, TimeoutError) as error:
        where, why = ", ".join(settings.brokers()), type(error).__name__
        raise UserError(f"cannot reach Kafka at {where} ({why}): check DEIXIS_BROKER") from None
    finally:
        await admin.close()
