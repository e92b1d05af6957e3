import random

import numpy as np
import pytest
import torch
from msgspec.structs import replace

from models import variants
from models.backends.cpu import CpuBackend
from models.backends.cuda import load_network
from models.bundle import Spec, Widths
from models.evaluation import evaluate
from models.examples import Example, LabelledSpan
from models.features.lexicon import RESERVED_WORDS
from models.model import Model
from models.network.screen_encoders import KeysAndValues
from models.references.finder import Finder
from models.schema import Item, Prediction
from models.training import targets
from models.training.calibration import choose_threshold
from models.training.dataset import set_aside_dev
from models.training.recipe import Recipe
from models.training.trainer import train
from models.training.variation import Variation
from tests.support.batches import batch_of, tensors
from tests.support.events import BOOKS, FILMS, as_items

QUICK = Recipe(epochs=1, least_steps=80)


def spec_of(variant):
    return Spec(variant, Widths(), (), (), ("Onscreen_Movie",), RESERVED_WORDS)


def test_the_seed_decides_the_bundle(generated):
    first, again, other = (
        train("m", generated[:200], None, {}, Recipe(seed=seed, epochs=1, least_steps=5), "cpu")
        for seed in (1, 1, 2)
    )
    assert first == again
    assert first.graph != other.graph


def test_pretrained_vectors_carry_over_to_unseen_words():
    rng = np.random.default_rng(0)
    centres = {kind: rng.normal(size=20) for kind in ("food", "city", *(f"other{n}" for n in "abcdefgh"))}
    kinds = {"".join(rng.choice(list("abcdefghijklmnop"), 9)): kind for kind in centres for _ in range(40)}
    vectors = {word: (centres[kind] + 0.3 * rng.normal(size=20)).astype("f4") for word, kind in kinds.items()}
    examples = [Example(f"find {word}", intent=kind) for word, kind in list(kinds.items())[:80]]
    bundle = train("m", examples[:30] + examples[50:], None, vectors, QUICK, "cpu")
    assert [p.intent for p in Model.open(bundle).predict(examples[30:50])] == ["food"] * 10 + ["city"] * 10
    assert bundle.spec.variant == "baseline"


@pytest.mark.parametrize("variant", [variants.BASELINE, *variants.SCREEN])
def test_every_variant_but_the_baseline_takes_the_type_from_the_screen(variant):
    examples = [Example("what is the weather", intent="weather", slots=())] * 20
    for kind, items in [("Movie", FILMS), ("Book", BOOKS)]:
        for n, word in enumerate(["first", "second"]):
            slot = LabelledSpan(f"{kind}.reference", 10 + len(word), 13 + len(word))
            fields = {"intent": f"Play<{kind}>", "slots": (slot,), "referent": items[n]["id"]}
            examples += [Example(f"play the {word} one", as_items(items), **fields)] * 10
    bundle = train("m", examples, examples, {}, replace(QUICK, variant=variant), "cpu")
    report = evaluate(examples, Model.open(bundle).predict(examples))
    figures = report["contextual"]
    expected = 0.5 if variant == "baseline" else 1
    assert (figures.intent_f1.micro, figures.referent_accuracy) == pytest.approx((expected, expected))
    assert figures.slot_f1.micro == pytest.approx(expected)
    assert report["non_contextual"].frame_accuracy == 1
    assert bool(bundle.spec.reranking and bundle.spec.reranking.alpha) == (variant == "reranker")

    # The GPU rebuilds the network from the graph's weights.
    batch = batch_of(bundle.spec, examples[::7])
    served, rebuilt = (
        CpuBackend(bundle.graph).outputs(batch),
        load_network(bundle)(*tensors(batch)),
    )
    np.testing.assert_allclose(served[0], rebuilt[0], atol=1e-4)


def test_keys_values_reads_five_positions_and_shuffles_them_in_training():
    torch.manual_seed(0)
    encoder, embed = KeysAndValues(spec_of("keys-values")).eval(), torch.nn.Embedding(9, 64, padding_idx=0)
    types, names = torch.ones(1, 7, dtype=torch.long), torch.arange(1, 8).view(1, 7, 1)
    in_order = encoder(embed, types, names)
    assert torch.equal(in_order, encoder(embed, types[:, :5], names[:, :5]))
    assert not torch.equal(in_order, encoder.train()(embed, types, names))


def test_half_of_the_non_contextual_examples_get_a_random_screen():
    own = Example("a", as_items(FILMS), intent="own")
    variation = Variation([own], [None], spec_of("cnn"), random.Random(0))

    def with_screen(example):
        return sum(bool(variation.with_random_screen(example).screen) for _ in range(1000))

    assert 450 < with_screen(Example("a", intent="everyday")) < 550
    assert with_screen(Example("a", intent="ChooseAction<Thing>")) == 0
    assert with_screen(Example("find interstellar", intent="everyday")) == 0


def test_a_variation_keeps_its_slots_on_their_words_and_its_referent_findable():
    slots = (LabelledSpan("title", 5, 17), LabelledSpan("time", 18, 25))
    example = Example("play interstellar tonight", as_items(FILMS), intent="play", slots=slots, referent="m2")
    find = Finder({"movie": ["Onscreen_Movie"]})
    references = [targets.reference(example, find)] * 300
    varied = Variation([example] * 300, references, spec_of("match"), random.Random(0)).examples()
    assert len({each.text for each in varied}) > 20
    for each in varied:
        assert each.slots is None or each.text[each.slots[-1].start : each.slots[-1].end] == "tonight"
        if each.referent:
            assert any(1 in mention.items for mention in find(each.text, each.screen)), each
        else:  # A near miss.
            assert each.screen[1].name not in each.text


def test_an_intent_that_never_mentions_its_screen_has_no_referent():
    shown = (Item("a", "Dish", "Pad Thai"),)
    texts = [("order", "order pad thai"), ("order", "order it"), ("time", "what time is it")]
    filled = targets.with_referents(
        [Example(text, shown, intent=intent) for intent, text in texts], Finder({})
    )
    assert [example.referent for example in filled] == ["a", "a", None]


def test_dev_intents_that_training_lacks_and_referents_that_no_words_point_at_are_reported(caplog):
    examples = [Example("bestell das zweite", as_items(FILMS), intent="order", referent="m2")] * 3
    train("m", examples, [Example("hallo", intent="greet")], {}, Recipe(epochs=1, least_steps=1), "cpu")
    assert "training lacks are not used, such as 'greet'" in caplog.text
    assert "3 referents cannot be learned" in caplog.text


def test_calibration_expects_as_many_out_of_scope_requests_as_dev_has():
    examples = [Example(text, intent=text) for text in ("lights", "weather", "OutOfScope")] * 10
    unsure = [Example("weather lights", intent=intent) for intent in ("lights", "weather")] * 20
    refused = [Example("weather lights", intent="OutOfScope")] * 200

    def answer(dev):
        bundle = train("m", examples, dev, {}, QUICK, "cpu")
        return Model.open(replace(bundle, spec=replace(bundle.spec, threshold=0))).predict(dev[:1])[0].intent

    assert answer(unsure) != "OutOfScope" == answer(unsure + refused)


def test_a_noun_is_a_word_that_only_one_type_follows_a_position_with():
    examples = [
        Example(f"open the first {word}", (Item("a", item_type, "x"),), intent="open", referent="a")
        for item_type, noun in [("Recipe", "dish"), ("Contact", "person")]
        for word in (noun, "please")
        for _ in range(12)
    ]
    assert targets.learn_nouns(examples, ["Contact", "Recipe"]) == {
        **dict.fromkeys(["contact", "person"], ("Contact",)),
        **dict.fromkeys(["dish", "recipe"], ("Recipe",)),
    }


def test_dev_takes_whole_dialogues_and_never_a_rare_intent():
    examples = [Example("a", intent="common", dialogue=n // 4) for n in range(400)] + [
        Example("b", intent="rare")
    ] * 3
    training, dev = set_aside_dev(examples, seed=0)
    assert 40 <= len(dev) <= 44
    assert len(training) + len(dev) == len(examples)
    assert {e.intent for e in dev} == {"common"}
    assert not {e.dialogue for e in dev} & {e.dialogue for e in training}


@pytest.mark.parametrize(
    ("wanted", "threshold"),
    [
        ("aaaaaaaa", 0.35),
        ("?aa?aaaa", 0.35),
        ("???aaaaa", 0.425),
        ("bbaaaaaa", 0.375),
        ("abbaaaaa", 0.35),
        ("??????aa", 0.5),
    ],
)
def test_the_threshold_refuses_what_is_mostly_wrong_within_its_bounds(wanted, threshold):
    dev = [Example("", intent=intent.replace("?", "OutOfScope")) for intent in wanted]
    predictions = [Prediction("a", n / 20, (), None) for n in range(6, 14)]
    assert choose_threshold(dev, predictions) == threshold
