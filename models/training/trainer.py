"""From labelled examples to a bundle."""

import itertools
import logging
import random
from collections.abc import Sequence

import numpy as np
import torch
from msgspec.structs import replace

from models import tokenizer
from models.backends.choice import Device
from models.bundle import Bundle, Spec
from models.drift_reference import Reference
from models.errors import UserError
from models.evaluation import figures
from models.examples import Example
from models.model import Model
from models.network.whole import Network
from models.references.finder import Finder
from models.schema import OUT_OF_SCOPE
from models.training import calibration, descent, ngrams, sharing, targets
from models.training.conversation import Conversation
from models.training.dataset import Dataset, Encoder, set_aside_dev
from models.training.description import describe
from models.training.embedding import TrainedEmbedding, Vectors, choose_words, count_words, unit_vectors
from models.training.export import export
from models.training.nonsense import Nonsense
from models.training.recipe import Recipe
from models.training.variation import Variation
from models.variants import BEST_DIALOGUE

log = logging.getLogger("deixis.train")

_LARGE_BATCH = 512
_SMALLEST_EPOCH = 2000
_PADDED = 300  # Examples an epoch.


def train(
    name: str,
    examples: Sequence[Example],
    dev: Sequence[Example] | None,
    vectors: Vectors,
    recipe: Recipe,
    device: Device = "auto",
) -> Bundle:
    if device == "cuda" and not torch.cuda.is_available():
        raise UserError("DEIXIS_DEVICE is cuda, but torch finds no usable GPU; set it to auto or cpu")
    where = torch.device("cuda" if device != "cpu" and torch.cuda.is_available() else "cpu")
    if not (examples := _with_words(examples)):
        raise UserError("no training example has any words")
    examples, dev = set_aside_dev(examples, recipe.seed) if dev is None else (examples, _with_words(dev))
    dev = _of_known_intents(dev, examples)
    if not dev:
        log.warning("there are no examples for dev: confidence is calibrated on the training data")
        dev = examples
    _report_unlabelled_slots(examples)

    item_types = targets.item_types(examples)
    nouns = targets.learn_nouns(examples, item_types)
    find = Finder(nouns)
    examples = targets.with_referents(examples, find)
    references = [targets.reference(example, find) for example in examples]
    _report_unfound_referents(examples, references)
    counts = count_words(examples)
    words = choose_words(counts, vectors, recipe.pretrained_words)
    spec = describe(
        examples, words, item_types, targets.learn_targets(examples, references, item_types, nouns), recipe
    )
    encoder, known = Encoder(spec), set(words)
    log.info("training %s on %s: %d examples, %d for dev", spec.variant, where, len(examples), len(dev))
    _report_other_inputs(spec, examples, recipe)

    torch.set_num_threads(1)  # The steps are too small to share, and sums then come out the same every time.
    torch.manual_seed(recipe.seed)
    draw, shuffle = random.Random(recipe.seed), np.random.default_rng(recipe.seed)
    variation = Variation(examples, references, spec, draw)
    unseen = [word for word in vectors if word in known and word not in counts]
    nonsense, conversation = Nonsense(examples, unseen, draw), Conversation(examples, spec, unseen, draw)
    copies = -(-_SMALLEST_EPOCH // len(examples))  # Each is varied in its own way.

    def epoch() -> Dataset:
        varied = [example for _ in range(copies) for example in variation.examples()]
        for at in draw.sample(range(len(varied)), _PADDED):
            varied[at] = nonsense.padded(varied[at])
        varied += nonsense.requests(len(varied), recipe.nonsense)
        return Dataset(list(map(variation.with_random_screen, conversation.varied(varied))), encoder)

    pretrained = unit_vectors(words, vectors)
    embedding = TrainedEmbedding(words, counts, pretrained, spec.widths.word)
    network = Network(spec, embedding)
    ngrams.fit(network.ngrams, list(epoch().batches(_LARGE_BATCH, shuffle)), spec, pretrained, copies)
    batches = itertools.chain.from_iterable(epoch().batches(recipe.batch, shuffle) for _ in itertools.count())
    with sharing.shared_rows(network.intent_head, sharing.intent_groups(spec)):
        descent.fit(network.to(where), batches, recipe.steps(len(examples)), recipe)
    network.embed = embedding.folded()

    shown = [variation.with_random_screen(_with_known_slots(example, spec)) for example in dev]
    dev_batches = list(Dataset(shown, encoder).batches(_LARGE_BATCH, shuffle))
    calibration.calibrate(network.cpu(), dev_batches, spec.nonsense_class)
    graph = export(network, spec)
    if spec.encoders.screen == "reranker":
        spec = replace(spec, reranking=calibration.choose_reranking(graph, spec, examples, dev_batches))
    predictions = Model.open(Bundle(name, spec, graph), "cpu").predict(dev)
    spec = replace(spec, threshold=calibration.choose_threshold(dev, predictions))
    accuracy = figures(list(zip(dev, predictions, strict=True))).frame_accuracy or 0
    log.info("dev frame accuracy %.1f, threshold %.2f", 100 * accuracy, spec.threshold)
    bundle = Bundle.named(name, spec, graph)
    return replace(bundle, reference=Reference.of_examples(Model.open(bundle, "cpu"), dev))


def _with_words(examples: Sequence[Example]) -> list[Example]:
    return [example for example in examples if tokenizer.is_word(example.text)]


def _of_known_intents(dev: Sequence[Example], examples: Sequence[Example]) -> list[Example]:
    known = {OUT_OF_SCOPE, *(example.intent for example in examples)}
    if unknown := sorted({example.intent for example in dev} - known):
        log.warning(
            "dev examples of %d intents that training lacks are not used, such as %r",
            len(unknown),
            unknown[0],
        )
    return [example for example in dev if example.intent in known]


def _report_unfound_referents(
    examples: Sequence[Example], references: Sequence[targets.ReferringWords | None]
) -> None:
    pairs = zip(examples, references, strict=True)
    if unfound := sum(isinstance(example.referent, str) and not found for example, found in pairs):
        log.warning(
            "%d referents cannot be learned: the text has no name, English position or pronoun for them",
            unfound,
        )


def _report_other_inputs(spec: Spec, examples: Sequence[Example], recipe: Recipe) -> None:
    if spec.alternatives:
        log.info("it reads alternatives")
    if spec.speech:
        log.info("it reads %d numbers in speech", len(spec.speech))
    if recipe.variant is None and spec.turns == 1 and any(example.earlier for example in examples):
        with_turns = spec.encoders._replace(dialogue=BEST_DIALOGUE)
        log.info("with no prompts it reads no earlier turns: --variant %s would", with_turns)


def _with_known_slots(example: Example, spec: Spec) -> Example:
    return (
        example if all(s.label in spec.slots for s in example.slots or ()) else replace(example, slots=None)
    )


def _report_unlabelled_slots(examples: Sequence[Example]) -> None:
    unlabelled = sum(example.slots is None for example in examples)
    if unlabelled and any(example.slots for example in examples):
        log.warning(
            '%d examples teach only their intent: write "slots": [] for one without slots', unlabelled
        )
