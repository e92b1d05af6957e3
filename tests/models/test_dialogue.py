import functools
import random

import numpy as np
import pytest
from msgspec.structs import replace

from models import variants
from models.backends.cpu import CpuBackend
from models.backends.cuda import load_network
from models.errors import UserError
from models.evaluation import evaluate
from models.examples import Example, LabelledSpan, Query, in_dialogues
from models.features import encodings
from models.model import Model
from models.schema import TURNS, Act, Prompt, Turn
from models.training.recipe import Recipe
from models.training.suitable import variant_for, variants_for
from models.training.trainer import train
from models.training.values import Values
from tests.support.batches import batch_of, tensors
from tests.support.dialogues import dialogues

TRAIN, TEST = dialogues(150, seed=0, with_screens=True), dialogues(30, seed=1, with_screens=True)
COMBINED = [f"{screen}+{dialogue}" for screen, dialogue in zip(
    ["keys", "reranker", "cnn", "keys-values", "cnn", "match"], variants.DIALOGUE, strict=True
)]  # fmt: skip


@functools.cache
def trained(variant):
    steps = Recipe().least_steps if variant.endswith(variants.OF_TURNS) else 150
    return train("m", TRAIN, TRAIN, {}, Recipe(variant, epochs=1, least_steps=steps), "cpu")


@pytest.mark.parametrize("variant", COMBINED)
def test_each_variant_reads_the_prompt_beside_the_screen_and_some_the_turns_before(variant):
    report = evaluate(TEST, Model.open(trained(variant), "cpu").predict(TEST))["all"]
    scores = {intent: figures.f1 for intent, figures in report.intents.items()}
    assert [scores[intent] for intent in ("count", "time", "choose_film", "choose_book")] == [1] * 4
    assert (report.slot_f1.micro, report.referent_accuracy) == (1, 1)
    confirmed = min(scores[f"confirm_{domain}"] for domain in ("hotel", "bus", "table"))
    assert confirmed == 1 if variant.endswith(variants.OF_TURNS) else confirmed < 0.5


@pytest.mark.parametrize("variant", COMBINED)
def test_an_answer_depends_neither_on_its_batch_nor_on_what_is_remembered(variant, monkeypatch):
    long = Prompt("for how many " * 150, tuple(Act("request", str(n)) for n in range(100)))
    requests = [*TEST, Query("two", prompt=long), Query("yes", prompt=Prompt(""), earlier=(Turn(""),) * 30)]
    model = Model.open(trained(variant), "cpu")
    together = model.predict(requests)
    assert model.predict(requests) == together
    monkeypatch.setattr(encodings, "_SETS", 2)
    forgetful = Model.open(trained(variant), "cpu")
    assert [forgetful.predict([request])[0] for request in requests] == together


@pytest.mark.parametrize("variant", COMBINED)
def test_the_gpus_network_and_buffers_give_the_graphs_scores(variant):
    staging = pytest.importorskip("models.backends.staging", reason="Triton runs on Linux only")
    from tests.models.test_kernels import DEVICE, kernels

    bundle = trained(variant)
    batch = batch_of(bundle.spec, TEST[:9])
    for served, rebuilt in zip(
        CpuBackend(bundle.graph).outputs(batch)[::2], load_network(bundle)(*tensors(batch))[::2], strict=True
    ):
        np.testing.assert_allclose(served, rebuilt, atol=5e-3)
    stage = staging.Stage(kernels.fuse(load_network(bundle).to(DEVICE)), staging.padded_sizes(batch), DEVICE)
    stage.write(batch)
    with np.errstate(all="ignore"):  # Triton's interpreter computes past a row's end.
        stage.compute()
    if DEVICE == "cuda":
        staging.torch.cuda.synchronize()
    got, wanted = stage.read(batch), CpuBackend(bundle.graph).scores(batch)
    np.testing.assert_allclose(got.intent_confidences, wanted.intent_confidences, atol=0.01)
    np.testing.assert_array_equal(got.tags[batch.words > 0], wanted.tags[batch.words > 0])
    if wanted.encoded is not None:
        np.testing.assert_allclose(got.encoded[1:], wanted.encoded[1:], atol=0.01)


def test_a_sentence_is_encoded_once_however_many_turns_follow_it():
    model, encoded = Model.open(trained("match+pooled-turns"), "cpu"), []
    score = model.backend.scores
    model.backend.scores = lambda batch: encoded.append(len(batch.said) - 1) or score(batch)
    turns = [Query(f"answer {n}", prompt=Prompt(f"question {n}"), dialogue=1) for n in range(12)]
    for turn in in_dialogues(turns):
        model.predict([turn])
    assert encoded == [1] + [2] * 11  # Its prompt, and the utterance before.


def test_acts_count_but_not_their_order_their_case_or_a_repeat():
    model = Model.open(trained("cnn+dialogue-encoder"), "cpu")
    acts = (Act("request", "time"), Act("offer"), Act("confirm", "people"))
    forms = [acts, (*acts[::-1], Act("REQUEST", "Time")), acts[1:]]
    same, reordered, other = model.predict([Query("two", prompt=Prompt("", each)) for each in forms])
    assert same == reordered != other


def test_a_request_that_changes_the_subject_is_not_misled():
    rng = random.Random(0)
    openers = [example for example in TEST if not example.prompt]
    others = [rng.choice([e for e in TEST if e.prompt]) for _ in openers]
    asked = [replace(e, prompt=o.prompt, earlier=o.earlier) for e, o in zip(openers, others, strict=True)]
    answers = Model.open(trained("match+pooled-turns"), "cpu").predict(asked)
    assert [answer.intent for answer in answers] == [example.intent for example in openers]


def test_a_model_reads_no_more_turns_than_training_had():
    examples = [replace(example, earlier=None) for example in TRAIN]
    bundle = train("m", examples, examples, {}, Recipe(epochs=1, least_steps=5), "cpu")
    assert (bundle.spec.variant, bundle.spec.turns) == ("match+pooled-turns", 1)
    model = Model.open(bundle, "cpu")
    assert model.predict(TEST) == model.predict([replace(example, earlier=None) for example in TEST])


def test_a_dialogue_is_its_last_turns_in_file_order_whatever_lies_between():
    lines = [Query(str(n), dialogue=[None, "a", 1][n % 3]) for n in range(45)]
    *_, alone, _, last = in_dialogues(lines)
    assert alone.earlier is None
    assert [turn.text for turn in last.earlier] == [str(n) for n in range(44 - 3 * (TURNS - 1), 44, 3)]
    assert [line.earlier for line in in_dialogues([last], turns=2)] == [(Turn("41"),)]
    assert [line.earlier for line in in_dialogues([last], turns=1)] == [()]


def test_variants_are_named_in_any_order_and_must_suit_the_data():
    plain = [Example("a", intent="a")]
    assert str(variant_for(TRAIN, "memory+cnn")) == "cnn+memory"
    assert str(variant_for(TRAIN, "baseline+memory")) == "memory"
    assert list(map(str, variants_for(plain))) == ["baseline"]
    assert list(map(str, variants_for(dialogues(2, 0)))) == ["baseline", *variants.DIALOGUE]
    for name, cause in [("cnn+keys", "no variant"), ("", "no variant"), ("memory", "with a prompt")]:
        with pytest.raises(UserError, match=cause):
            variant_for(plain, name)


def test_names_get_new_values_and_times_do_not():
    titles = ["red river", "jaws", "up in smoke", "heat", "the big sleep", "rocky"]
    examples = [
        Example(f"{title} at {hour} pm", intent="a", slots=(
            LabelledSpan("title", 0, len(title)), LabelledSpan("time", len(title) + 4, len(title) + 8)
        ))
        for hour, title in enumerate(titles)
    ]  # fmt: skip
    values = Values(examples, ["zebra"], random.Random(0))
    said = [[e.text[s.start : s.end] for s in e.slots] for e in map(values.renamed, examples * 50)]
    assert 100 < sum(title.endswith("zebra") for title, _ in said) < 200
    assert {time for _, time in said} == {f"{hour} pm" for hour in range(6)}
