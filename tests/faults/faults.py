"""The faults. Each one strikes a stage, lasts a while, and mends what an operator would."""

import signal
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from confluent_kafka import ElectionType, KafkaException

from tests.support.servers import RedisServer


class Fault(NamedTuple):
    strike: Callable
    may_degrade: bool
    may_repeat: bool
    resumes_within_s: int


FAULTS = {}


def fault(name, may_degrade=False, may_repeat=False, resumes_within_s=15):
    def register(strike):
        FAULTS[name] = Fault(strike, may_degrade, may_repeat, resumes_within_s)

    return register


def broker_fault(name):
    """Much of the wait is Kafka's own."""
    return fault(name, may_degrade=True, may_repeat=True, resumes_within_s=60)


def redis_fault(name):
    return fault(name, may_degrade=True)


@fault("kill -9", may_repeat=True)
def _(stage):
    stage.take_worker().kill()
    stage.wait(stage.rng.choice([0, 2, 8]))
    stage.add_worker()


@fault("pause past the session timeout", may_repeat=True)
def _(stage):
    _suspend(stage, stage.rng.choice(stage.workers).process, stage.rng.uniform(7, 10))
    stage.wait(1)


@fault("short pause")
def _(stage):
    _suspend(stage, stage.rng.choice(stage.workers).process, stage.rng.uniform(1, 3))


@fault("SIGTERM")
def _(stage):
    stage.terminate(stage.take_worker())
    stage.add_worker()


@fault("1 to 4 to 2 workers")
def _(stage):
    for count in (1, 4, 2):
        stage.scale_to(count)
        stage.wait(stage.rng.uniform(0.5, 1.5))


@broker_fault("broker killed")
def _(stage):
    _restart(stage, stage.rng.choice(stage.kafka.brokers), signal.SIGKILL)


@broker_fault("leaders moved")
def _(stage):
    """A broker that is told to stop hands its partitions over. An election gives them back."""
    _restart(stage, stage.rng.choice(stage.kafka.brokers), signal.SIGTERM)
    with suppress(KafkaException):
        stage.kafka.admin.elect_leaders(ElectionType.PREFERRED).result()


@broker_fault("broker connections cut")
def _(stage):
    for _ in range(3):
        for broker in stage.kafka.brokers:
            broker.proxy.cut()
        stage.wait(stage.rng.uniform(0.1, 0.6))


@broker_fault("broker connections silenced")
def _(stage):
    broker = stage.rng.choice(stage.kafka.brokers)
    broker.proxy.silence()
    stage.wait(1)
    stage.settle()
    broker.proxy.cut()  # Any that were idle would otherwise strike during a later fault.


@fault("long answers refused")
def _(stage):
    _limit_answers(stage, 2100)
    stage.wait(3)
    _limit_answers(stage, 1 << 20)


@fault("all answers refused", may_repeat=True, resumes_within_s=30)
def _(stage):
    stage.exits_are_expected, before = True, set(stage.workers)
    _limit_answers(stage, 100)
    stage.until(lambda: set(stage.workers) != before)
    _limit_answers(stage, 1 << 20)
    stage.settle()
    stage.exits_are_expected = False


@redis_fault("Redis stopped")
def _(stage):
    stage.redis_server.stop()
    stage.wait(stage.rng.uniform(1, 5))
    stage.redis_server.start()


@redis_fault("Redis frozen")
def _(stage):
    """It then carries out commands that have timed out, and replies to them."""
    _suspend(stage, stage.redis_server.process, stage.rng.uniform(2.5, 6))


@redis_fault("Redis slow")
def _(stage):
    stage.redis_proxy.delay = stage.rng.choice([0.05, 0.2, 0.5, 1.1])
    stage.wait(6)
    stage.redis_proxy.delay = 0


@redis_fault("Redis full")
def _(stage):
    _limit_redis(stage, "noeviction")


@redis_fault("Redis evicting")
def _(stage):
    _limit_redis(stage, stage.rng.choice(["allkeys-lru", "allkeys-random", "volatile-ttl"]))
    stage.wait(2)  # Until the workers see that there is room.


@redis_fault("Redis flushed")
def _(stage):
    stage.redis.flushall(asynchronous=True)


@redis_fault("Redis failed over")
def _(stage):
    """To a replica that lacks the last writes."""
    primary, replica = stage.redis_server, RedisServer(stage.folder / f"redis-{stage.redis_server.port}")
    replica.start()
    stage.redis_server = replica
    try:
        stage.redis.replicaof("127.0.0.1", primary.port)
        stage.until(lambda: stage.redis.info("replication")["master_link_status"] == "up")
        stage.redis.replicaof("NO", "ONE")
        (replica.folder / "dump.rdb").unlink(missing_ok=True)
        stage.wait(stage.rng.uniform(0, 1.5))
        stage.redis_proxy.target = replica.port
    finally:
        primary.stop()


def _suspend(stage, process, seconds):
    process.send_signal(signal.SIGSTOP)
    stage.wait(seconds)
    process.send_signal(signal.SIGCONT)


def _restart(stage, broker, how):
    def is_whole():
        with suppress(KafkaException):
            topics = stage.kafka.admin.list_topics(timeout=3).topics.values()
            return all(len(p.isrs) == len(p.replicas) for topic in topics for p in topic.partitions.values())

    broker.process.send_signal(how)
    broker.process.wait()
    broker.start()
    stage.until(is_whole)


def _limit_answers(stage, size):
    for route in ("movies", "fallback"):
        stage.kafka.configure(stage.topics.intents[route], {"max.message.bytes": size})


def _limit_redis(stage, policy):
    redis = stage.redis
    redis.config_set("maxmemory-policy", policy, "maxmemory", int(0.8 * redis.info("memory")["used_memory"]))
    stage.wait(stage.rng.uniform(1, 4))
    redis.config_set("maxmemory-policy", "noeviction", "maxmemory", 0)
