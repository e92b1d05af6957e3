"""Real workers, their topics, and a real Prometheus with the rules and dashboards in deploy/."""

import json
import random
import re
from collections import Counter

import msgspec
import pytest
from msgspec import UNSET
from msgspec.structs import replace
from sklearn.metrics import f1_score

from models.starter.traffic import MISHAPS
from stream.clock import now_ms
from stream.simulation.devices import Devices
from tests.support.bundles import variation
from tests.support.deployment import deixis, metric
from tests.support.monitoring import write_records
from tests.support.servers import DEPLOY, eventually

VARIABLES = {"$deployment": "", "$model": "all", "$__rate_interval": "5m"}


def speak(deployment, devices, count, mishaps=()):
    """Two thirds of the utterances are in one partition. Gives each one's first answer and its label."""
    topics, start = deployment.topics, now_ms() - count
    exchanges = [devices.exchange(start + n, mishaps) for n in range(count)]
    context = [(topics.screens, e.label.device_id, e.screen) for e in exchanges]
    context += [(topics.prompts, e.label.device_id, e.prompt) for e in exchanges]
    deployment.send_raw([record for record in context if record[2]])
    producer = deployment.producer()
    for exchange in exchanges:
        number = int(exchange.label.device_id.split("-")[-1])
        producer.produce(
            topics.utterances,
            exchange.utterance,
            exchange.label.device_id,
            partition=0 if number % 3 else 1 + number % 9 // 3,
        )
    assert producer.flush(30) == 0
    answers = deployment.answers([{"utterance_id": exchange.label.utterance_id} for exchange in exchanges])
    return [(answers[exchange.label.utterance_id][0], exchange.label) for exchange in exchanges]


def send_labels(deployment, labels):
    """With no key, so in any partition."""
    deployment.send_raw([(deployment.topics.labels, None, msgspec.json.encode(label)) for label in labels])


def offline_f1(pairs):
    """By scikit-learn, from the intent events."""
    found = {}
    for segment, wanted in (("contextual", {True}), ("non_contextual", {False}), ("all", {True, False})):
        own = [
            (event, label)
            for event, label in pairs
            if (event["context"]["status"] == "joined" or "prompt_timestamp" in event["context"]) in wanted
        ]
        slots = []
        for event, label in own:
            if label.slots is not UNSET:
                got = {(s["label"], s["start"], s["end"]) for s in event["slots"]}
                right = {(s.label, s.start, s.end) for s in label.slots}
                slots += [(span[0] * (span in right), span[0] * (span in got)) for span in got | right]
        for task, rows in (
            ("intent", [(label.intent, event["intent"]) for event, label in own]),
            ("slot", slots),
        ):
            names = sorted({name for row in rows for name in row} - {""})
            for average in ("micro", "macro"):
                found[task, average, segment] = f1_score(
                    *zip(*rows, strict=True), labels=names, average=average
                )
    return found


def wait_for_f1(prometheus, pairs):
    wanted = offline_f1(pairs)

    def agrees():
        found = [
            ((s["task"], s["average"], s["segment"]), value) for s, value in prometheus.query("deixis:f1")
        ]
        return len(found) == len(wanted) and dict(found) == pytest.approx(wanted, abs=1e-6)

    eventually(agrees, 60)
    return wanted


def dashboard_queries():
    for path in (DEPLOY / "grafana" / "dashboards").iterdir():
        board = json.loads(path.read_text())
        queries = [target["expr"] for panel in board["panels"] for target in panel.get("targets", ())]
        queries += [
            re.fullmatch(r"label_values\((.*), \w+\)", variable["query"])[1]
            for variable in board["templating"]["list"]
            if variable["type"] == "query"
        ]
        yield from (re.sub(r"\$\w+", lambda name: VARIABLES[name[0]], query) for query in queries)


def is_monitor(worker):
    return "\ndeixis_monitor_updated" in worker.get("/metrics")


def test_f1_through_a_restart_and_corrections_and_every_dashboard_query(
    deployment, real_kafka, prometheus, tmp_path
):
    deployment.environment |= {"DEIXIS_SAMPLE_RATE": "1", "DEIXIS_TALLY_EVERY_S": "1"}
    deployment.create_topics()
    workers, devices, dice = [deployment.launch(), deployment.launch()], Devices(5, "live"), random.Random(5)
    prometheus.scrape(workers)
    for worker in workers:
        worker.wait_until_ready()
    eventually(lambda: [w.get("/metrics").count("\ndeixis_lag_records{") for w in workers] == [6, 6])

    first = speak(deployment, devices, 1200)
    lighter, heavier = sorted(metric(worker, "deixis_utterances_total") for worker in workers)
    assert 0 < 2 * lighter < heavier
    eventually(lambda: len(prometheus.query("deixis:estimated_accuracy")) == 6)
    assert not prometheus.query("deixis:f1")

    labelled = {
        label.utterance_id: (event, replace(label, slots=UNSET) if dice.random() < 0.2 else label)
        for event, label in dice.sample(first, 900)
    }
    wrong = {
        name: (event, replace(label, intent="Slip")) for name, (event, label) in list(labelled.items())[:150]
    }
    send_labels(deployment, [label for _, label in (labelled | wrong).values()] * 2)
    send_labels(deployment, [replace(first[0][1], utterance_id="never said")])
    deployment.send_raw([(deployment.topics.labels, None, "not JSON")])
    wait_for_f1(prometheus, (labelled | wrong).values())

    (monitor,) = filter(is_monitor, workers)
    (other,) = set(workers) - {monitor}
    monitor.kill()
    prometheus.scrape([other, newcomer := deployment.launch()])
    second = speak(deployment, devices, 800, MISHAPS[:3])
    labelled |= {label.utterance_id: (event, label) for event, label in second}
    # The corrections come in a file, in the same go as the late labels.
    late = write_records(
        tmp_path / "late.jsonl", [labelled[name][1] for name in [*wrong, *list(labelled)[800:]]]
    )
    assert deixis("labels", "import", late, **deployment.environment).returncode == 0
    wanted = wait_for_f1(prometheus, labelled.values())
    newcomer.wait_until_ready()
    assert sum(map(is_monitor, [other, newcomer])) == 1

    eventually(lambda: prometheus.query('deixis:drift_score{feature="recogniser"} >= 1'))
    variation(tmp_path / "shadow")
    deployment.run("rollout", "shadow", tmp_path / "shadow")
    queries = list(dashboard_queries())
    assert len(queries) > 50
    # With nothing compared yet, the shadow's shares are not numbers.
    queries = [query.partition(" / ")[0] if "shadow" in query else query for query in queries]
    eventually(lambda: all(prometheus.query(query) for query in queries if "shadow" in query))
    assert [query for query in queries if not prometheus.query(query)] == []
    assert prometheus.query("sum(deixis_ready)") == [({}, 2)]
    assert prometheus.query("max(deixis_unmatched_labels)") == [({}, 1)]

    report = deixis("report", "--json", **deployment.environment)
    assert (report.returncode, "nlu.labels" in report.stderr) == (1, True)
    whole = json.loads(report.stdout)["models"]["all"]
    assert {key: whole[key[2]][key[0]][key[1]]["value"] for key in wanted} == pytest.approx(wanted)
    assert (whole["all"]["samples"], whole["all"]["labelled"]) == (2000, 1700)
    assert not any(first[0][0]["text"] in worker.log.read_text() for worker in deployment.workers)


def test_answers_go_on_without_the_monitoring_topics_and_a_stop_loses_no_tally(deployment, real_kafka):
    deployment.environment |= {"DEIXIS_SAMPLE_RATE": "1", "DEIXIS_TALLY_EVERY_S": "60"}
    deployment.create_topics()
    topics = deployment.topics
    real_kafka.admin.delete_topics([topics.samples])[topics.samples].result()
    worker = deployment.start()
    answers = speak(deployment, Devices(1, "stop"), 300)
    eventually(lambda: metric(worker, "deixis_monitoring_shed_total", kind="records") == 300)
    assert not is_monitor(worker)
    worker.process.terminate()
    assert worker.process.wait(10) == 0
    assert f"monitoring lacks {topics.samples}: run `deixis topics create`" in worker.log.read_text()
    (tallied,) = deployment.read([topics.tallies], bool)
    counted = sum(
        (Counter(each["intent"]["having"]) for each in json.loads(tallied.value())["segments"].values()),
        Counter(),
    )
    assert counted == Counter(event["intent"] for event, _ in answers)
