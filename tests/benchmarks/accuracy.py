"""`make accuracy`: trains on sgd-screens, scores its dev split, and sends that split through the worker."""

import gzip
import json
from pathlib import Path

import pytest

from tests.support.deployment import deixis, json_lines
from tests.support.events import screen, utterance

# A CNN+BiLSTM at the paper's widths: intent and slot F1 by segment, and frame accuracy.
REFERENCE = {"contextual": (0.965, 0.925), "non_contextual": (0.951, 0.946)}
REFERENCE_FRAME_ACCURACY = 0.942
LEEWAY = 0.01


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
    trained = deixis("train", *inputs, "--variant", "cnn", "--out", folder)
    assert trained.returncode == 0, trained.stderr
    return folder


def test_it_is_within_a_point_of_the_reference(model, dev):
    print("\n" + deixis("evaluate", "--model", model, dev).stdout)
    report = json.loads(deixis("evaluate", "--json", "--model", model, dev).stdout)
    for segment, (intent, slot) in REFERENCE.items():
        assert report[segment]["intent_f1"]["micro"] >= intent - LEEWAY
        assert report[segment]["slot_f1"]["micro"] >= slot - LEEWAY
    assert report["all"]["frame_accuracy"] >= REFERENCE_FRAME_ACCURACY - LEEWAY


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
