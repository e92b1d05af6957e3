"""`make accuracy`: trains on sgd-screens and sgd-turns, and sends their dev splits through the worker."""

import gzip
from pathlib import Path

import pytest

from tests.support.deployment import deixis, json_lines
from tests.support.dialogues import agreed_answers


@pytest.mark.parametrize("name", ["sgd-screens", "sgd-turns"])
def test_the_worker_answers_exactly_as_predict_and_replay_do(name, request, deployment, real_kafka, tmp_path):
    data = Path(request.config.getoption("--data"))
    inputs = "--train", data / name / "train.jsonl.gz", "--vectors", data / "vectors/en-300d-60k.bin.gz"
    trained = deixis("train", *inputs, "--epochs", 2, "--out", tmp_path / "sgd")
    assert trained.returncode == 0, trained.stderr
    deployment.environment["DEIXIS_MODEL"] = str(tmp_path / "sgd")
    lines = json_lines(gzip.decompress((data / name / "dev.jsonl.gz").read_bytes()).decode())
    assert len(agreed_answers(deployment, lines, devices=100)) == len(lines)
