"""Records that fail late, and the commands that list them and send them again."""

import os
import time

from tests.faults.traffic import LONG, RAISES
from tests.support.deployment import deixis, json_lines, metric
from tests.support.events import screen, utterance
from tests.support.servers import eventually


def test_failures_are_listed_by_cause_and_answered_once_they_are_mended(deployment, real_kafka):
    def command(*arguments):
        result = deixis("dead-letters", *arguments, **deployment.environment)
        return result.stdout + result.stderr

    assert "run `deixis topics create`" in command("list")
    deployment.environment["DEIXIS_LATE_AFTER_S"] = "3"
    deployment.create_topics()
    topics = deployment.topics
    assert command("list") == "no dead letters are waiting\n"
    for topic in (*topics.intents.values(), topics.dead_letters):
        real_kafka.configure(topic, {"max.message.bytes": 2100})

    good = [utterance(f"good{n}", n) for n in range(60)]
    untimed = {"utterance_id": "raises", "device_id": "d1", "text": RAISES}
    long = utterance("long", 30, LONG, padding=os.urandom(3000).hex())
    sent_at = time.time() * 1000
    deployment.send([screen("s", 0), *good[:30], untimed, long, *good[30:]])
    deployment.send_raw([(topics.utterances, "d1", b"\xff\x1b[2J"), (topics.screens, "d2", b'{"items": []}')])
    worker = deployment.start(app="tests.faults.sabotaged")
    assert list(deployment.answers(good)) == [said["utterance_id"] for said in good]
    eventually(lambda: metric(worker, "deixis_dead_letters_total") == 4)

    summary = command("list")
    assert [line for line in summary.splitlines() if not line.startswith(" ")] == [
        *("answer_too_large: 1", "inference_failed: 1", "invalid: 1", "not_json: 1")
    ]
    assert "ValueError" in summary
    assert "phrase" not in summary + worker.log.read_text()
    (garbage,) = json_lines(command("list", "--cause", "not_json", "--json"))
    assert garbage["value"].encode(errors="surrogateescape") == b"\xff\x1b[2J"
    (pointer,) = json_lines(command("list", "--cause", "answer_too_large", "--json"))
    assert "value" not in pointer

    worker.process.terminate()
    assert worker.process.wait(5) == 0
    for topic in topics.intents.values():
        real_kafka.configure(topic, {"max.message.bytes": 1 << 20})
    deployment.start()
    assert "--cause CAUSE or --all" in command("resend")
    mended = "--cause", "inference_failed", "--cause", "answer_too_large"
    assert (command("resend", *mended), command("resend", *mended)) == ("sent 2 again\n", "sent 0 again\n")
    answers = deployment.answers([untimed, long])
    (was_untimed,), (was_long,) = answers["raises"], answers["long"]
    assert (was_long["text"], was_long["context"]["screen_id"]) == (LONG, "s")
    assert was_untimed["late"] is True
    assert abs(was_untimed["timestamp"] - sent_at) < 2000

    deployment.send_raw([(topics.dead_letters, "someone", "else's")])
    assert command("resend", "--all") == "sent 2 again\n"
    deployment.dead_letters(7)
    assert "foreign: 1" in command("list")
    assert [letter["resent"] for letter in json_lines(command("list", "--json", "--resent"))].count(
        False
    ) == 3
