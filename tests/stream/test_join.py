"""The time rules, one story each."""

import json
import time
from contextlib import ExitStack, closing

import pytest

from stream.core import progress
from stream.redis import board, client, store
from tests.support.events import T0, interleaved, right_contexts, screen, utterance
from tests.support.simulation import World

MINUTE, DAY = 60_000, 86_400_000
NONE, DEGRADED, STALE = ("none", None), ("degraded", None), ("stale", None)


@pytest.fixture
def new_world(redis_url):
    with ExitStack() as stack:
        yield lambda *args, **settings: stack.enter_context(closing(World(redis_url, *args, **settings)))


@pytest.fixture
def world(new_world):
    return new_world()


def stored(world, device="d1"):
    return world.run(world.redis.zcard(world.settings.qualified(f"screens.v1:{device}")))


def by_topic(partition):
    return partition.topic


def pass_time(world, worker, seconds):
    for _ in range(round(seconds * 10)):
        world.now += 0.1
        worker.step()


def test_a_busy_machine_changes_nothing_in_a_simulation(world, monkeypatch):
    run = client._run_on_server
    monkeypatch.setattr(client, "_run_on_server", lambda *call: time.sleep(board.SLOW + 0.01) or run(*call))
    world.send(screen("a", 0), utterance("u", 5))
    for _ in range(2):
        world.workers[0].step()
    assert world.contexts() == {"u": ("joined", "a")}
    assert not world.workers[0].store.board.is_slow


def test_either_side_of_each_boundary(world):
    world.send(
        screen("a", 10), screen("b", 20), screen("b-again", 20), screen("off", 30, items=[]), screen("c", 40)
    )
    times = [9, 10, 19, 20, 30, 40 + 30 * MINUTE, 41 + 30 * MINUTE]
    world.send(*(utterance(str(at), at) for at in times), utterance("other", 20, device="d2"))
    assert list(world.settle().values()) == [
        *(NONE, ("joined", "a"), ("joined", "a"), ("joined", "b-again"), ("blank", "off")),
        *(("joined", "c"), STALE, NONE),
    ]


def test_a_named_screen_beats_the_clock_and_an_unknown_name_gets_none(world):
    world.send(*(screen(f"s{n}", n) for n in range(100)))
    world.send(*(utterance(name, 50, screen_id=name) for name in ("s0", "s99", "s100")))
    assert world.settle() == {"s0": ("joined", "s0"), "s99": ("joined", "s99"), "s100": DEGRADED}


def test_a_tombstone_forgets_the_device_until_its_next_screen(world):
    world.send(screen("secret", 0), utterance("first", 1))
    world.settle()
    world.send_raw(world.topics.screens, "d1", None, T0 + 10)
    world.send(utterance("before", 5), utterance("after", 15), screen("new", 20), utterance("later", 25))
    assert world.settle() == {
        "first": ("joined", "secret"),
        "before": DEGRADED,
        "after": NONE,
        "later": ("joined", "new"),
    }
    assert b"secret" not in b"".join(
        world.run(world.redis.zrange(world.settings.qualified("screens.v1:d1"), 0, -1))
    )


def test_a_refused_screen_does_not_leave_the_one_before_it_showing(world):
    world.send(screen("a", 0), screen("broken", 10, items=[{"id": 7}]), screen("c", 20))
    world.send_raw(world.topics.screens, "d1", b"not json", T0 + 22)
    world.send(utterance("u5", 5), utterance("u15", 15), utterance("u21", 21), utterance("u25", 25))
    assert world.settle() == {"u5": ("joined", "a"), "u15": DEGRADED, "u21": ("joined", "c"), "u25": DEGRADED}
    assert [letter.cause for letter in world.dead_letters] == ["invalid", "not_json"]


@pytest.mark.parametrize("unit", [1000, 0.001])
@pytest.mark.parametrize("body", [{}, {"timestamp": T0 // 1000 + 5}])
def test_nor_does_a_screen_whose_record_has_its_time_in_the_wrong_unit(world, unit, body):
    world.send(screen("a", 0))
    event = json.dumps({"device_id": "d1", "items": [], **body}).encode()
    world.send_raw(world.topics.screens, "d1", event, round((T0 + 5000) / unit))
    world.send(utterance("before", 4000), utterance("after", 6000))
    assert world.settle() == {"before": ("joined", "a"), "after": DEGRADED}
    assert ("seconds" if body or unit > 1 else "finer unit") in world.dead_letters[0].message


def test_a_crash_after_storing_screens_still_sends_their_dead_letters_and_a_rebuild_does_not(world):
    world.send(screen("a", 0), screen("broken", 10, items=[{}]))
    for _ in range(2):
        world.workers[0].step(commit=False)
    world.dead_letters.clear()  # Lost with the worker.
    world.assign(lambda partition: 0)
    world.settle()
    world.flush_redis()
    world.send(utterance("u", 5))
    assert world.settle() == {"u": ("joined", "a")}
    assert len(world.dead_letters) == 1


def test_a_history_is_trimmed_once_nothing_needs_it_and_what_was_trimmed_is_degraded(world):
    world.epoch_ms += 300 * MINUTE
    world.send(*(screen(f"s{n}", n * MINUTE) for n in range(300)))
    world.settle()
    assert stored(world) == 1 + store.KEPT_ENTRIES
    world.send(
        screen("late", 5 * MINUTE + 1), utterance("gone", 171 * MINUTE), utterance("kept", 172 * MINUTE)
    )
    assert world.settle() == {"gone": DEGRADED, "kept": ("joined", "s172")}
    assert 0 < world.run(world.redis.ttl(world.settings.qualified("screens.v1:d1"))) <= 7 * 3600


def test_a_backlog_far_longer_than_the_history_is_right_and_so_is_its_replay(world):
    screens, utterances = interleaved(devices=2, rounds=1500, gap=MINUTE)
    world.send(*screens, *utterances)
    for _ in range(6):
        world.workers[0].step(commit=False)
    assert world.contexts() == right_contexts(utterances)
    world.send(screen("one-more", 2000 * MINUTE, device="d0"))
    world.workers[0].step(commit=False)
    world.answers.clear()
    world.assign(lambda partition: 0)
    assert world.settle() == right_contexts(utterances)


@pytest.mark.parametrize("skew", [0, DAY, -DAY])
@pytest.mark.parametrize("owner_of", [lambda partition: 0, by_topic], ids=["one worker", "two workers"])
def test_a_long_backlog_is_paced_and_one_wrong_clock_harms_no_other_device(
    world, monkeypatch, skew, owner_of
):
    monkeypatch.setattr(progress, "LONG_BACKLOG", 100)
    monkeypatch.setattr(store, "MOST_ENTRIES", 200)
    screens, utterances = interleaved(devices=5, rounds=600, gap=MINUTE)
    for event in (*screens, *utterances):
        event["timestamp"] += skew if event["device_id"] == "d0" else 0
    world.send(*screens, *utterances)
    world.assign(owner_of)
    contexts = world.settle(lambda partition: 100 if partition.topic == world.topics.screens else 40)
    for name, right in right_contexts(utterances).items():
        assert contexts[name] == right or (skew and "d0" in name and contexts[name] == DEGRADED)


def test_screens_that_reached_kafka_hours_late_are_paced_by_the_times_that_they_show(world, monkeypatch):
    monkeypatch.setattr(progress, "LONG_BACKLOG", 100)
    screens, utterances = interleaved(devices=5, rounds=200, gap=MINUTE)
    for event in screens:
        world.send_raw(world.topics.screens, event["device_id"], json.dumps(event).encode(), T0 + DAY)
    world.send(*utterances)
    assert world.settle(lambda partition: 50) == right_contexts(utterances)


def test_sparse_utterances_in_a_paced_backlog_are_all_joined(world, monkeypatch):
    monkeypatch.setattr(progress, "LONG_BACKLOG", 100)
    screens, utterances = interleaved(devices=31, rounds=120, gap=MINUTE)
    world.send(*screens, *utterances[::100])
    assert world.settle(lambda partition: 50) == right_contexts(utterances[::100])


def test_a_worker_that_stops_in_a_paced_backlog_does_not_hold_the_others_for_ever(new_world, monkeypatch):
    monkeypatch.setattr(progress, "LONG_BACKLOG", 100)
    world = new_world(1, 2, join_timeout_ms=1000)
    screens, utterances = interleaved(devices=8, rounds=200, gap=MINUTE)
    world.send(*screens, *utterances)
    world.assign(lambda partition: partition.partition)
    healthy, stopped = world.workers
    for _ in range(2):
        stopped.step(lambda partition: 5)
    for _ in range(100):
        world.now += 0.1
        healthy.step(lambda partition: 50)
    assert len(world.answers) == len(world.log[world.topics.utterances, 0]) > 0


@pytest.mark.parametrize(("age", "context"), [(0, DEGRADED), (DAY, ("joined", "s99"))])
def test_a_long_rebuild_degrades_live_utterances_but_a_backlog_waits_for_it(world, age, context):
    world.send(*(screen(f"s{n}", n) for n in range(100)))
    world.settle()
    world.flush_redis()
    world.epoch_ms += age
    world.send(utterance("u", 100))
    for _ in range(110):
        world.now += 0.5
        world.workers[0].step(lambda partition: 1)
    assert world.contexts() == {"u": context}


def test_a_replaced_worker_does_not_apply_its_tombstone_late(world):
    world.send(screen("a", 0))
    world.settle()
    (replaced,) = world.workers
    world.send_raw(world.topics.screens, "d1", None, T0 + 10)
    world.send(screen("b", 20))
    world.assign(lambda partition: 0)
    world.settle()
    replaced.step(lambda partition: 1, commit=False)
    world.send(utterance("u", 25))
    assert world.settle() == {"u": ("joined", "b")}


def test_a_screen_reader_that_stops_delays_answers_only_until_the_timeout(new_world, caplog):
    world = new_world(join_timeout_ms=5000)
    world.assign(by_topic)
    screen_reader, answerer, _ = world.workers
    world.send(screen("a", 0))
    world.settle()
    world.send(screen("b", 10), utterance("waits", 15))
    pass_time(world, answerer, 4.8)
    assert not world.answers
    pass_time(world, answerer, 0.5)
    world.send(utterance("does not wait", 16))
    answerer.step()
    screen_reader.step()
    world.send(utterance("recovered", 17))
    assert world.settle() == {"waits": DEGRADED, "does not wait": DEGRADED, "recovered": ("joined", "b")}
    assert caplog.text.count("nobody is storing screens[0]") == 1


def test_a_slow_screen_reader_and_a_paused_process_are_not_stalls(new_world):
    world = new_world(join_timeout_ms=3000)
    world.assign(by_topic)
    screen_reader, answerer, _ = world.workers
    world.send(*(screen(f"s{n}", n) for n in range(10)), utterance("u", 20))
    for _ in range(12):
        pass_time(world, answerer, 1)
        world.now += 600
        answerer.step()
        screen_reader.step(lambda partition: 1)
    assert world.settle() == {"u": ("joined", "s9")}


def test_the_wait_lets_a_screen_arrive_after_its_utterance(new_world):
    world = new_world(join_wait_ms=500)
    world.send(utterance("u", 10))
    pass_time(world, world.workers[0], 0.4)
    world.send(screen("late", 5))
    pass_time(world, world.workers[0], 0.3)
    assert world.contexts() == {"u": ("joined", "late")}


def test_redis_state_of_format_1_is_still_read(world):
    """Written out byte by byte, so that a change of format has to come with a migration."""
    event = json.dumps(screen("stored", 0)).encode()
    name = world.settings.qualified
    world.send_raw(world.topics.screens, "d1", b"never read again", T0)
    world.committed[next(iter(world.log))] = 1
    world.run(world.redis.zadd(name("screens.v1:d1"), {T0.to_bytes(8) + (1).to_bytes(8) + event: 0}))
    fields = {
        "epoch": "e",
        "changes": 3,
        "mark:0": '{"offset":1,"clock":null,"rebuilding":false}',
        "demand:0": '{"since":0,"until":4611686018427387904}',
    }
    world.run(world.redis.hset(name("{join.v1}:progress"), mapping=fields))
    world.assign(lambda partition: 0)
    world.send(utterance("u", 5))
    assert world.settle() == {"u": ("joined", "stored")}
