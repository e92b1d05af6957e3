"""`make accuracy`: trains on sgd-screens, and sends its dev split through both the worker and `predict`."""

import gzip
from pathlib import Path

import pytest

from tests.support.deployment import deixis, json_lines
from tests.support.events import screen, utterance


@pytest.fixture(scope="module")
def data(request):
    return Path(request.config.getoption("--data"))


@pytest.fixture(scope="module")
def dev(data):
    return data / "sgd-screens/dev.jsonl.gz"


@pytest.fixture(scope="module")
def model(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model") / "sgd"
    inputs = "--train", data / "sgd-screens/train.jsonl.gz", "--vectors", data / "vectors/en-300d-60k.bin.gz"
    trained = deixis("train", *inputs, "--epochs", 2, "--out", folder)
    assert trained.returncode == 0, trained.stderr
    return folder


def test_the_worker_answers_exactly_as_predict_does(model, dev, deployment, real_kafka):
    examples = json_lines(gzip.decompress(dev.read_bytes()).decode())
    utterances = [utterance(f"u{n}", 10 * n + 5, e["text"], f"d{n % 20}") for n, e in enumerate(examples)]
    deployment.environment["DEIXIS_MODEL"] = str(model)
    deployment.create_topics()
    deployment.send(screen(f"s{n}", 10 * n, e["screen"], f"d{n % 20}") for n, e in enumerate(examples))
    deployment.send(utterances)
    deployment.start()
    answers = deployment.answers(utterances)
    predicted = json_lines(deixis("predict", dev, **deployment.environment).stdout)
    assert len(predicted) == len(examples)
    assert [{key: answers[f"u{n}"][0][key] for key in p} for n, p in enumerate(predicted)] == predicted
