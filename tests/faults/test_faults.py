"""A short run of the fault harness, and proof that its oracle can fail. `make faults` is the long run."""

import pytest

from tests.faults.rounds import play
from tests.support.servers import INSTALL, KafkaCluster, installed

pytestmark = pytest.mark.skipif(not installed("java", "mvn", "redis-server"), reason=f"needs: {INSTALL}")

SHORT_RUN = [
    "kill -9",
    "pause past the session timeout",
    "1 to 4 to 2 workers",
    "leaders moved",
    "broker connections cut",
    "Redis frozen",
    "Redis evicting",
    "Redis failed over",
]


def test_nothing_is_lost_or_misjoined(tmp_path):
    with KafkaCluster(tmp_path, 3) as kafka:
        verdict, episodes, _ = play(kafka, tmp_path, 0, SHORT_RUN, rate=400)
    assert not verdict.breaches, str({kind: found[:3] for kind, found in verdict.breaches.items()})
    assert len(episodes) == len(SHORT_RUN)
    assert verdict.counts["utterances"] > 10_000
    assert all(
        verdict.counts[what] for what in ("joined", "none", "blank", "prompted", "late", "dead letters")
    )


@pytest.mark.parametrize(
    ("sabotage", "faults", "breach"),
    [("early commits", ["all answers refused"], "lost"), ("latest screen", [], "misjoined")],
)
def test_the_oracle_catches_a_worker_with_a_bug(kafka, tmp_path, sabotage, faults, breach):
    verdict, _, _ = play(kafka, tmp_path, 4, faults, rate=400, sabotage=sabotage)
    assert verdict.breaches[breach]
