"""Checks of a deployment's settings, model and servers. Each finding that is not well says what to do."""

import math
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from aiokafka.errors import KafkaError

from models.errors import UserError, some_of
from models.verification import load_verified
from stream.core.routing import Router
from stream.kafka import admin, connection
from stream.kafka.admin import Cluster
from stream.kafka.orders import read_plan
from stream.kafka.topics import Topics
from stream.operations.orders import workers
from stream.redis.checks import require_redis
from stream.settings import Settings, misspelt

Level = Literal["ok", "warn", "fail"]


class Finding(NamedTuple):
    level: Level
    subject: str
    message: str


_Found = tuple[Level, str]


async def examine(environment: Mapping[str, str]) -> AsyncIterator[Finding]:
    for message in misspelt(environment):
        yield Finding("warn", "settings", message)
    try:
        settings = Settings.from_environment(environment)
        Topics(settings, routes := settings.load_routes())
    except UserError as error:
        yield Finding("fail", "settings", str(error))
        return
    yield Finding(
        "ok", "settings", f"{len(routes)} routes, in the namespace {settings.namespace or '(none)'}"
    )
    failed = set[str | None]()
    for subject, check, needs in (
        ("kafka", _kafka, None),
        ("topics", _topics, "kafka"),
        ("redis", _redis, None),
        ("workers", _workers, "redis"),
        ("model", _model, None),
    ):
        if needs in failed:
            continue
        try:
            async for level, message in check(settings):
                yield Finding(level, subject, message)
        except (UserError, KafkaError, TimeoutError) as error:
            failed.add(subject)
            yield Finding(
                "fail", subject, str(error) if isinstance(error, UserError) else connection.explain(error)
            )


async def _kafka(settings: Settings) -> AsyncIterator[_Found]:
    brokers = (await admin.describe(settings, [])).brokers
    if fault := await connection.diagnose(settings, brokers):
        raise UserError(f"cannot reach {fault}")
    yield "ok", f"{', '.join(map(str, brokers))}, by {connection.security(settings)['security_protocol']}"


async def _redis(settings: Settings) -> AsyncIterator[_Found]:
    address = settings.redis_address()
    for advice in await require_redis(settings):
        yield "warn", advice
    yield "ok", f"{address} ({address.kind}, {'with' if address.has_tls else 'no'} TLS)"


async def _topics(settings: Settings) -> AsyncIterator[_Found]:
    topics = Topics(settings, settings.load_routes())
    cluster = await admin.describe(settings, topics.every)
    for advice in _unwise(topics, cluster):
        yield "warn", advice
    admin.require(topics.every, cluster.topics)
    await admin.require_reading(settings, topics)
    yield "ok", f"all {len(topics.every)} exist; up to {cluster.topics[topics.utterances].partitions} workers"


def _unwise(topics: Topics, cluster: Cluster) -> Iterator[str]:
    found, inputs, enough = cluster.topics, topics.inputs, min(3, len(cluster.brokers))
    kept = {name: topic.retention() for name, topic in found.items() if topic.configs}

    def having(setting: str, value: str) -> list[str]:
        return [name for name, topic in found.items() if value in topic.configs.get(setting, "").split(",")]

    others = [name for name in kept if name not in (topics.rollouts, topics.forgotten)]
    faults = {
        "their settings are hidden from this user: allow it DescribeConfigs": found.keys() - kept.keys(),
        f"a lost broker can lose records: give them {enough} replicas": [
            name for name, topic in found.items() if topic.replicas < enough
        ],
        "one copy confirms a write: set min.insync.replicas=2": [
            name for name in having("min.insync.replicas", "1") if found[name].replicas >= 3
        ],
        "confirmed records can be lost: set unclean.leader.election.enable=false": having(
            "unclean.leader.election.enable", "true"
        ),
        "compaction removes records that are needed: set cleanup.policy=delete": [
            name for name in having("cleanup.policy", "compact") if name in others
        ],
        "the plan will expire: set cleanup.policy=compact": [
            name for name in having("cleanup.policy", "delete") if name == topics.rollouts
        ],
        "records never expire: set retention.ms": [name for name in others if kept[name] == math.inf],
        "they keep records longer than the settings say: set retention.ms with Kafka's own tools": [
            name
            for name in others
            if int(topics.layout(name).configs["retention.ms"]) < kept[name] < math.inf
        ],
        f"a backlog would be degraded: keep them as long as {topics.utterances}": [
            name for name in inputs if kept.get(name, math.inf) < kept.get(topics.utterances, 0)
        ],
        f"a forgotten device could come back: keep {topics.forgotten} longer than these": [
            name for name in others if kept[name] > kept.get(topics.forgotten, math.inf)
        ],
    }
    return (f"{some_of(sorted(names))}: {fault}" for fault, names in faults.items() if names)


async def _model(settings: Settings) -> AsyncIterator[_Found]:
    """The one that a worker here would serve."""
    planned = None
    with suppress(UserError, KafkaError):  # Found above.
        planned = (await read_plan(settings)).serving
    settings = settings.serving(planned)
    model = load_verified(Path(settings.model), settings.device, planned.name if planned else None)
    if advice := Router(settings.load_routes(), model.name, model.spec).advice():
        yield "warn", advice
    if not settings.load_reference(model.name):
        yield "warn", "it has no reference, so drift is not measured: run `deixis reference`"
    why = ", by a rollout that overrides DEIXIS_MODEL" if planned else ""
    yield "ok", f"{model.name} answers on {model.backend.device}{why}"


async def _workers(settings: Settings) -> AsyncIterator[_Found]:
    reports = await workers(settings)
    for report in reports:
        if report.failure:
            yield "fail", f"{report.worker} does not follow the rollout: {report.failure}"
    yield "ok", f"{len(reports)} running"
