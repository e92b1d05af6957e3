"""What Kafka or Redis has lost, or cannot give in time. On the simulation, so each story takes a moment."""

import asyncio
import json
import random
from collections import Counter
from contextlib import ExitStack, closing
from itertools import accumulate

import pytest
from msgspec.structs import replace

from stream.core import progress
from stream.kafka.records import size_of_headers
from stream.redis import board, store
from stream.redis.store import HistoryStore
from tests.stream.test_join import DAY, DEGRADED, MINUTE, NONE, by_topic, pass_time, stored
from tests.support.events import T0, prompt, screen, utterance
from tests.support.simulation import World


@pytest.fixture
def new_world(redis_url):
    with ExitStack() as stack:
        yield lambda *args, url=redis_url, **settings: stack.enter_context(
            closing(World(url, *args, **settings))
        )


@pytest.fixture
def world(new_world):
    return new_world()


def restart(world):
    world.assign(lambda partition: 0)


@pytest.fixture
def writes(monkeypatch):
    """Every batch of commands that has written histories."""
    sent, run_all = [], store.run_all
    monkeypatch.setattr(store, "run_all", lambda redis, calls: sent.append(calls) or run_all(redis, calls))
    return sent


@pytest.mark.parametrize("seed", range(15))
def test_writes_that_reach_redis_late_change_nothing(new_world, writes, seed):
    """As from a worker that was paused, or from a connection that timed out."""
    rng, world = random.Random(seed), new_world(2, 2, 2, model_turns=3)

    def contents():
        names = world.run(world.redis.keys(f"{world.settings.namespace}.*s.v1:*"))
        return {name: world.run(world.redis.zrange(name, 0, -1)) for name in names}

    for at in range(60):
        device, kind = f"d{rng.randrange(3)}", rng.randrange(7)
        if kind == 0:
            world.send_raw(world.topics.screens, device, None, T0 + at)
        else:
            events = (
                screen(f"s{at}", at, device=device),
                prompt(at, device=device),
                utterance(f"u{at}", at, device=device),
            )
            world.send(events[kind % 3])
        if rng.random() < 0.6:
            world.settle()
    world.settle()
    before = contents()
    for calls in rng.sample(writes, len(writes)):
        world.run(board.run_all(world.redis, calls))
    assert contents() == before


def test_a_topic_that_is_made_anew_is_not_held_to_an_old_tombstone(world):
    world.send(screen("a", 0), screen("b", 1))
    world.send_raw(world.topics.screens, "d1", None, T0 + 2)
    world.settle()
    world.log[world.topics.screens, 0].clear()
    del world.committed[world.topics.screens, 0]
    restart(world)
    world.send(screen("c", 3), utterance("u", 4))
    assert world.settle() == {"u": ("joined", "c")}


def test_screens_that_kafka_deleted_unread_do_not_leave_an_older_one_showing(new_world):
    world = new_world(2)
    devices = [f"d{n}" for n in range(8)]
    world.send(*(screen(f"old-{device}", 0, device=device) for device in devices))
    world.settle()
    world.send(screen("deleted", 10, device="d0"))
    (cut,) = (p for p, records in world.log.items() if records and b"deleted" in records[-1].value)
    neighbours = {record.key.decode() for record in world.log[cut]}
    world.delete_records(cut)
    restart(world)
    world.send(*(utterance(device, 20, device=device) for device in (*devices, "unseen")))
    world.send(screen("new", 30, device="d0"), utterance("recovered", 40, device="d0"))
    world.send(utterance("unseen, a day ahead", DAY, device="unseen"))
    assert world.settle()["unseen, a day ahead"] == DEGRADED
    world.answers.pop()
    world.epoch_ms += 31 * MINUTE
    world.send(utterance("unseen, much later", 31 * MINUTE, device="unseen"))
    assert 0 < len(neighbours) < len(devices)
    assert world.settle() == {
        **{device: DEGRADED if device in neighbours else ("joined", f"old-{device}") for device in devices},
        "unseen": DEGRADED,
        "recovered": ("joined", "new"),
        "unseen, much later": NONE,
    }


def test_ordinary_retention_puts_nothing_in_doubt(world):
    world.send(screen("expired", -9 * DAY, device="d2"))
    world.delete_records((world.topics.screens, 0))
    world.send(screen("old", -6 * DAY, device="d3"), screen("a", 0))
    world.send(utterance("u", 1), utterance("screenless", 1, device="d2"))
    restart(world)
    assert world.settle() == {"u": ("joined", "a"), "screenless": NONE}


def test_a_compacted_screen_is_degraded_and_the_last_one_is_joined(world):
    world.send(screen("a", 0))
    world.settle()
    world.send(screen("b", 10), screen("c", 20), screen("x", 10, device="d2"), screen("y", 20, device="d2"))
    world.compact((world.topics.screens, 0))
    world.send(screen("d", 30), *(utterance(f"at {at}", at) for at in (15, 25, 35)))
    world.send(utterance("first of its device", 15, device="d2"), utterance("screenless", 15, device="d3"))
    contexts = world.settle()
    assert contexts.pop("at 25") in (("joined", "c"), DEGRADED)
    world.send(screen("first", 50, device="d4"), utterance("before any", 45, device="d4"))
    assert world.settle()["before any"] == NONE
    assert contexts == {
        "at 15": DEGRADED,
        "at 35": ("joined", "d"),
        "first of its device": DEGRADED,
        "screenless": NONE,
    }


def test_a_long_rebuild_skips_what_has_expired(world, monkeypatch):
    monkeypatch.setattr(progress, "LONG_BACKLOG", 20)
    world.send(*(screen(f"s{n}", (n - 500) * MINUTE, device=f"d{n}") for n in range(500)))
    world.settle()
    world.flush_redis()
    world.send(*(utterance(f"u{n}", 0, device=f"d{n}") for n in (0, 470, 499)))
    assert world.settle() == {"u0": NONE, "u470": ("joined", "s470"), "u499": ("joined", "s499")}
    assert (stored(world, "d459"), stored(world, "d460")) == (0, 1)
    world.send(utterance("hours late", -499 * MINUTE, device="d0"))
    assert world.settle()["hours late"] == DEGRADED


def evict(world, history):
    name = world.settings.qualified(history)
    for key in world.run(world.redis.keys("*")):  # So that only this history can be evicted.
        world.run(world.redis.persist(key))
    world.run(world.redis.expire(name, 100))
    world.run(world.redis.config_set("maxmemory-policy", "volatile-lru", "maxmemory", 1))
    world.run(world.redis.ping())
    world.run(world.redis.config_set("maxmemory", int(1.5 * world.run(world.redis.info())["used_memory"])))
    assert not world.run(world.redis.exists(name))


def test_an_evicted_history_is_degraded_until_there_is_room_to_rebuild_it(own_redis, new_world):
    world = new_world(url=own_redis.url)
    world.send(screen("a", 0), screen("b", 0, device="d2"))
    world.settle()
    evict(world, "screens.v1:d1")
    world.send(screen("out of order", -5), utterance("evicted", 1), utterance("unseen", 1, device="d3"))
    world.settle()
    world.epoch_ms += MINUTE
    world.send(screen("new", MINUTE, device="d2"), utterance("shown since", MINUTE, device="d2"))
    assert world.settle() == {"evicted": DEGRADED, "unseen": DEGRADED, "shown since": ("joined", "new")}

    world.run(world.redis.config_set("maxmemory", 0))
    world.epoch_ms += 1000
    world.send(utterance("rebuilt", 2), utterance("screenless", 2, device="d3"))
    assert list(world.settle().values())[3:] == [("joined", "a"), NONE]


@pytest.mark.parametrize("model_turns", [1, 3])
@pytest.mark.parametrize("before", [[], [utterance("before the prompt", -DAY)]], ids=["empty", "begun again"])
def test_an_eviction_that_first_shows_when_turns_are_read_puts_them_in_doubt(
    own_redis, new_world, model_turns, before
):
    """The screen and the prompt are in the worker's copies, but the turn that used that prompt is not."""
    world = new_world(url=own_redis.url, model_turns=model_turns)
    world.epoch_ms += 1000
    world.send(screen("a", -DAY), prompt(0))
    for number in range(10):
        world.send(utterance(f"u{number}", 1 + 10 * number))
        world.settle()
    evict(world, "turns.v1:d1")
    world.send(*before, utterance("late", 2))
    world.settle()
    late, _ = world.answers[-1]
    assert (late.utterance.utterance_id, late.prompt, late.context.dialogue) == ("late", None, "degraded")


def test_lookups_that_keep_failing_hold_answers_only_briefly(world):
    world.run(world.redis.set(world.settings.qualified("screens.v1:d1"), "not a history"))
    world.send(utterance("u", 1))
    pass_time(world, world.workers[0], 3.5)
    world.send(screen("a", 0, device="d2"), utterance("next", 1, device="d2"))
    pass_time(world, world.workers[0], 1)
    assert world.contexts() == {"u": DEGRADED, "next": ("joined", "a")}


@pytest.mark.parametrize(("is_slow", "context"), [(True, DEGRADED), (False, ("joined", "a"))])
def test_a_slow_redis_is_left_out_once_utterances_have_waited_long(new_world, monkeypatch, is_slow, context):
    monkeypatch.setattr(board.Board, "is_slow", is_slow)
    world = new_world(join_wait_ms=6000)
    world.send(screen("a", 0), utterance("u", 1))
    pass_time(world, world.workers[0], 6.5)
    assert world.contexts() == {"u": context}


def test_a_device_recovers_when_its_clock_comes_back_from_tomorrow(world):
    world.epoch_ms += 300 * MINUTE
    world.send(
        *(screen(f"ahead{n}", DAY + n * MINUTE) for n in range(300)), utterance("ahead", DAY + 300 * MINUTE)
    )
    world.settle()
    world.send(screen("last ahead", DAY + 301 * MINUTE), utterance("before", 300 * MINUTE))
    world.settle()
    assert stored(world) < 300
    world.send(screen("right", 301 * MINUTE), utterance("after", 302 * MINUTE))
    assert world.settle() == {
        "ahead": ("joined", "ahead299"),
        "before": DEGRADED,
        "after": ("joined", "right"),
    }


def test_one_devices_flood_of_screens_takes_bounded_room(world, monkeypatch):
    monkeypatch.setattr(store, "MOST_BYTES", 200 * (16 + len(json.dumps(screen("s1000", 0)))))
    world.send(screen("calm", 0, device="d2"), *(screen(f"s{n}", n) for n in range(1000, 2000)))
    world.send(utterance("gone", 1500), utterance("kept", 1900), utterance("other", 1500, device="d2"))
    assert world.settle() == {"gone": DEGRADED, "kept": ("joined", "s1900"), "other": ("joined", "calm")}
    assert stored(world) == 201


def test_a_device_that_is_a_day_behind_does_not_make_others_wait_for_a_rebuild(world):
    world.send(*(screen(f"s{n}", n) for n in range(100)))
    world.settle()
    world.flush_redis()
    world.send(utterance("behind", -DAY, device="d2"))
    world.workers[0].step(lambda partition: 1)
    world.send(utterance("live", 100))
    for _ in range(10):
        world.now += 0.5
        world.workers[0].step(lambda partition: 1)
    assert world.contexts() == {"behind": DEGRADED, "live": DEGRADED}


@pytest.mark.parametrize("owner_of", [lambda partition: 0, by_topic], ids=["one worker", "three workers"])
def test_only_what_would_have_changed_an_answer_counts_as_late(world, owner_of):
    def counted(*events):
        world.send(*events)
        world.settle()
        for worker in world.workers:
            worker.step()
        return dict(sum((worker.joiner.too_late for worker in world.workers), start=Counter()))

    world.assign(owner_of)
    answered = screen("a", 10), prompt(10), utterance("u1", 20), screen("b", 30), utterance("u2", 40)
    assert counted(*answered, utterance("other", 20, device="d2")) == {}
    assert (
        counted(screen("a", 10), screen("older", 5), screen("between", 25), screen("c", 41), prompt(9)) == {}
    )
    assert counted(screen("for u1", 15), screen("for u2", 35), screen("first", 0, device="d2")) == {
        "screens": 3
    }
    assert counted(prompt(38)) == {"screens": 3, "prompts": 1}
    world.flush_redis()
    assert counted(utterance("u3", 50)) == {"screens": 3, "prompts": 1}


def test_a_dead_letter_waits_with_its_neighbours_so_a_handover_does_not_repeat_it(new_world):
    world = new_world(join_wait_ms=500)
    world.send(utterance("u", 0))
    world.send_raw(world.topics.utterances, "d1", b"not json", T0)
    pass_time(world, world.workers[0], 0.3)
    restart(world)
    pass_time(world, world.workers[0], 1)
    assert (len(world.answers), len(world.dead_letters)) == (1, 1)


def test_one_lost_connection_in_a_wait_for_another_worker_is_no_outage(world):
    world.assign(by_topic)
    _, answerer, _ = world.workers
    world.send(screen("before", -1))
    world.settle()
    world.send(screen("a", 0), utterance("u", 1))
    pass_time(world, answerer, 6)
    answerer.joiner.redis.failed(TimeoutError())
    world.now += 3
    pass_time(world, answerer, 1)
    assert world.settle() == {"u": ("joined", "a")}


def test_an_utterance_that_comes_after_its_history_may_have_expired_is_degraded(world):
    world.send(screen("a", 0), utterance("in time", 1))
    world.settle()
    world.epoch_ms += DAY
    world.run(world.redis.delete(world.settings.qualified("screens.v1:d1")))
    restart(world)
    world.send(utterance("sent again", 1), utterance("today", DAY))
    assert world.settle() == {"in time": ("joined", "a"), "sent again": DEGRADED, "today": NONE}


def test_the_first_prompt_is_used_up_by_an_utterance_that_was_answered_in_an_outage(world, monkeypatch):
    world.send(utterance("before any prompt", 0))
    world.settle()
    world.send(prompt(1), utterance("in the outage", 2))
    with monkeypatch.context() as outage:
        outage.setattr(store.HistoryStore, "responds", lambda store: asyncio.sleep(0, False))
        world.workers[0].joiner.redis.failed(OSError())
        pass_time(world, world.workers[0], 3)
    world.now += 1
    world.send(utterance("after", 3))
    world.settle()
    assert [(joined.prompt, joined.context.dialogue) for joined, _ in world.answers[1:]] == [
        (None, "degraded"),
        (None, None),
    ]


def test_large_headers_count_towards_what_a_worker_holds(new_world):
    world = new_world(join_wait_ms=500)
    world.send(*(utterance(f"u{n}", n) for n in range(100)))
    records, headers = world.log[world.topics.utterances, 0], [("trace", bytes(200_000))]
    records[:] = [replace(record, headers=headers, size=size_of_headers(headers)) for record in records]
    world.workers[0].step()
    assert world.workers[0].assignment.paused() == {(world.topics.utterances, 0)}


def test_large_screens_make_small_batches_and_each_is_committed_alone(world):
    large = [{"id": str(n), "type": "Onscreen_Movie", "name": "x" * 300} for n in range(500)]
    world.send(screen("s", 0, large), *(utterance(f"u{n}", n) for n in range(100)))
    assert set(world.settle().values()) == {("joined", "s")}
    counts = [len(batch.requests) for batch in world.batches if batch.requests]
    ends = [batch.offsets[world.topics.utterances, 0] for batch in world.batches if batch.requests]
    assert max(counts) <= 12
    assert ends == list(accumulate(counts))


def test_a_history_is_read_from_redis_only_if_it_had_begun_before(world, monkeypatch):
    world.send(screen("before", 0, device="old"))
    world.settle()
    world.workers[0].joiner.finder.local.clear()
    read, asked = HistoryStore.read, []

    async def watched(store, kind, utterances, *rest):
        utterances = list(utterances)
        asked.extend(said.device_id for said in utterances)
        return await read(store, kind, utterances, *rest)

    monkeypatch.setattr(HistoryStore, "read", watched)
    world.send(screen("after", 10, device="old"), screen("b", 10, device="new"), screen("a", 0, device="new"))
    world.send(utterance("old", 5, device="old"), utterance("new", 5, device="new"))
    assert world.settle() == {"old": ("joined", "before"), "new": ("joined", "a")}
    assert asked == ["old"]
