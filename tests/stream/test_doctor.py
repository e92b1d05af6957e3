import re

from tests.support import bundles
from tests.support.deployment import deixis


def findings(output, level):
    return re.findall(rf"^{level} +\w+ +(.*)$", output, re.MULTILINE)


def test_new_topics_are_well_and_each_unwise_change_is_named(real_kafka, deployment):
    topics = deployment.topics
    assert "run `deixis topics create`" in findings(deployment.run("doctor", status=1), "fail")[0]
    deployment.run("topics", "create", "--partitions", 2, "--retention-days", 3)
    assert len(findings(well := deployment.run("doctor"), "ok")) == 6
    assert "up to 2 workers" in well
    assert not findings(well, "warn")

    real_kafka.configure(
        topics.screens, {"cleanup.policy": "compact,delete", "retention.ms": 3 * 86_400_000 - 1}
    )
    real_kafka.configure(topics.samples, {"retention.ms": -1})
    real_kafka.configure(topics.rollouts, {"cleanup.policy": "delete"})
    real_kafka.configure(topics.labels, {"retention.ms": 31 * 86_400_000})
    deployment.environment["DEIXIS_SAMPLE_RAT"] = "1"
    assert "did you mean DEIXIS_SAMPLE_RATE?" in deployment.run("topics", "create")
    assert [" ".join(each.split()[:4]) for each in findings(deployment.run("doctor"), "warn")] == [
        "DEIXIS_SAMPLE_RAT is not a",
        f"{topics.screens}: compaction removes records",
        f"{topics.rollouts}: the plan will",
        f"{topics.samples}: records never expire:",
        f"{topics.labels}: they keep records",
        f"{topics.screens}: a backlog would",
        f"{topics.samples}: a forgotten device",
    ]


def test_every_fault_is_named_in_one_run(tmp_path):
    result = deixis(
        "doctor",
        DEIXIS_BROKER="kafka://127.0.0.1:1",
        DEIXIS_REDIS_URL="redis://:hunter2@127.0.0.1:1",
        DEIXIS_MODEL=str(bundles.broken(tmp_path, "no graph")),
    )
    kafka, redis, model = findings(result.stdout, "fail")
    assert ("DEIXIS_BROKER" in kafka, "DEIXIS_REDIS_URL" in redis, "train it again" in model) == (True,) * 3
    assert (result.returncode, "hunter2" in result.stdout + result.stderr) == (1, False)
