"""The starter model on words and titles that its generator does not have."""

from collections import defaultdict
from pathlib import Path
from statistics import fmean

import pytest

from models.evaluation import evaluate
from models.examples import Query
from models.readers import read_examples
from models.schema import Item, Prompt

# Model-written and model-labelled, without sight of the generator. Never train or tune on them.
UNSEEN = Path(__file__).with_name("unseen-requests.jsonl")
UNSEEN_ANSWERS = UNSEEN.with_name("unseen-answers.jsonl")
FILMS = tuple(
    Item(name, "Onscreen_Movie", name)
    for name in ["Paper Lanterns", "Copper Valley 2", "The Ferryman", "Second Wind", "Quiet Harbour"]
)


def test_unseen_requests_overall_and_of_each_kind(starter):
    examples = read_examples(str(UNSEEN))
    by_kind = defaultdict(list)
    for wanted, got in zip(examples, starter.predict(examples), strict=True):
        is_right = (got.intent, got.referent and got.referent.id) == (wanted.intent, wanted.referent)
        by_kind[wanted.id.split("-")[0]].append(is_right)
    assert fmean(is_right for kind in by_kind.values() for is_right in kind) >= 0.95
    assert {kind: fmean(results) for kind, results in by_kind.items() if fmean(results) < 0.7} == {}


def test_unseen_answers_to_prompts(starter):
    examples = read_examples(str(UNSEEN_ANSWERS))
    report = evaluate(examples, starter.predict(examples))["all"]
    assert min(report.intent_f1.micro, report.slot_f1.micro, report.referent_accuracy) >= 0.9
    assert {name: row.f1 for name, row in report.intents.items() if row.expected >= 8 and row.f1 < 0.8} == {}


@pytest.mark.parametrize("screen", [(), FILMS])
@pytest.mark.parametrize(
    ("prompt", "text", "intent", "slot"),
    [
        ("How many tickets do you need?", "four", "InformAction<Quantity>", "Quantity.value"),
        ("What time should I wake you?", "four", "InformAction<Time>", "Time.value"),
        ("Are you next to your router?", "I am", "ConfirmAction<Dialogue>", None),
        ("Shall I delete everything?", "hang on", "OutOfScope", None),
        ("Shall I delete everything?", "giraffe", "OutOfScope", None),
        ("Shall I book it?", "no", "DenyAction<Dialogue>", None),
        ("How many tickets do you need?", "stop", "StopAction<Dialogue>", None),
        ("What time?", "set a timer for four minutes", "CreateAction<Timer>", "Duration.value"),
    ],
)
def test_the_prompt_gives_an_answer_its_meaning_but_not_a_new_request(
    starter, screen, prompt, text, intent, slot
):
    (got,) = starter.predict([Query(text, screen, Prompt(prompt))])
    assert (got.intent, got.slots[0].label if got.slots else None, got.referent) == (intent, slot, None)


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("play the movie quiet harbour", "Quiet Harbour"),
        ("um put on the ferry man", "The Ferryman"),
        ("play second wind", "Second Wind"),
        ("play the second one", "Copper Valley 2"),
        ("play the lanterns one", "Paper Lanterns"),
        ("play the first one no wait the third one", "The Ferryman"),
        ("we never finished the ferryman so let's watch it", "The Ferryman"),
        ("play the one right after the ferryman", "Second Wind"),
        ("play copper valley three", None),
        ("play quiet desert", None),
        ("play the ninth one", None),
        ("don't play the ferryman", None),
        ("set a second alarm for three", None),
        ("how strong is the wind today", None),
    ],
)
def test_which_item_was_meant(starter, text, meant):
    (got,) = starter.predict([Query(text, FILMS)])
    assert (got.referent and got.referent.id) == meant


def test_an_item_of_a_type_that_it_never_saw_can_be_chosen(starter):
    plants = tuple(Item(name, "Onscreen_Plant", name) for name in ["Fern", "Monstera", "Aloe"])
    for got in starter.predict(
        [Query(text, plants) for text in ["select the second plant", "pick monstera"]]
    ):
        assert (got.intent, got.referent.id) == ("ChooseAction<Thing>", "Monstera")


@pytest.mark.parametrize("screen", [(), FILMS])
def test_nonsense_and_untrained_requests_are_out_of_scope(starter, screen):
    texts = [
        "florp zindle quab",
        "marmalade trombone sideways",
        "renew my fishing licence",
        "refinance my mortgage",
    ]
    assert {got.intent for got in starter.predict([Query(text, screen) for text in texts])} == {"OutOfScope"}
