"""From labelled examples to a bundle."""

import copy
import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence

import msgspec
import numpy as np
import torch
from msgspec import Struct
from torch import Tensor
from torch.nn.functional import cross_entropy
from tqdm import tqdm

from models import tokenizer
from models.backends import Scores
from models.backends.choice import Device
from models.backends.cpu import CpuBackend
from models.bundle import Bundle, Spec, Widths
from models.errors import UserError
from models.evaluation import figures
from models.examples import Example
from models.features import Batch
from models.model import Model
from models.network import Network
from models.schema import OUT_OF_SCOPE, Prediction
from models.tagging import UNLABELLED
from models.training.dataset import Dataset, Labelled, set_aside_dev
from models.training.embedding import TrainedEmbedding, Vectors, choose_words, count_words
from models.training.export import export

log = logging.getLogger("deixis.train")

_HIGHEST_THRESHOLD = 0.5  # Or one confident mistake in a small dev set would refuse nearly everything.


class Recipe(Struct, frozen=True):
    variant: str | None = None  # None takes the best for the context that the data has.
    seed: int = 0
    epochs: int = 40
    patience: int = 5  # Epochs without a better dev score before stopping.
    least_steps: int = 100  # Small data is repeated to fill an epoch of this many batches.
    batch: int = 64
    rate: float = 4e-3
    decay: float = 0.05
    dropout: float = 0.25
    smoothing: float = 0.02
    widths: Widths = Widths()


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
    if dev is None:
        examples, dev = set_aside_dev(examples, recipe.seed)
    if not dev:
        log.warning("there are too few examples to set any aside: scores are on the training data")
        dev = examples
    _report_weak_labels(examples)
    counts = count_words(examples)
    spec = _describe(examples, choose_words(counts, vectors), recipe)
    data = Dataset(examples, spec)
    if not len(data):
        raise UserError("no training example has any words")
    log.info("training %s on %s: %d examples, %d for dev", spec.variant, where, len(examples), len(dev))

    torch.set_num_threads(1)  # The steps are too small to share, and sums then come out the same every time.
    torch.manual_seed(recipe.seed)
    embedding = TrainedEmbedding(spec.words, counts, vectors, spec.widths.word)
    network = Network(spec, embedding, recipe.dropout).to(where)
    _fit(network, data, dev, spec, recipe)
    network.embed = embedding.folded()
    graph = export(network)
    threshold = choose_threshold(dev, Model(name, spec, CpuBackend(graph)).predict(dev))
    return Bundle.named(name, msgspec.structs.replace(spec, threshold=threshold), graph)


def choose_threshold(dev: Sequence[Example], predictions: Sequence[Prediction]) -> float:
    """The confidence under which dev's wrong answers most outnumber its right ones."""
    best = gain = 0
    threshold = 0.0
    answered = [pair for pair in zip(dev, predictions, strict=True) if pair[1].intent != OUT_OF_SCOPE]
    answered.sort(key=lambda pair: pair[1].confidence)
    for (wanted, got), (_, next_surer) in itertools.pairwise(answered):
        gain += -1 if wanted.intent == got.intent else 1
        if gain > best and next_surer.confidence > got.confidence:
            best, threshold = gain, (got.confidence + next_surer.confidence) / 2
    return round(min(threshold, _HIGHEST_THRESHOLD), 4)


def _describe(examples: Sequence[Example], words: tuple[str, ...], recipe: Recipe) -> Spec:
    item_types = tuple(sorted({item.type for example in examples for item in example.screen or ()}))
    if recipe.variant == "cnn" and not item_types:
        raise UserError("the cnn variant needs examples with a screen, and these have none: use baseline")
    return Spec(
        variant=recipe.variant or ("cnn" if item_types else "baseline"),
        widths=recipe.widths,
        intents=tuple(sorted({example.intent for example in examples})),
        slots=tuple(sorted({slot.label for example in examples for slot in example.slots or ()})),
        item_types=item_types,
        words=words,
    )


def _report_weak_labels(examples: Sequence[Example]) -> None:
    split = sum(
        any(
            start < slot.start < end or start < slot.end < end for start, end in tokenizer.spans(example.text)
        )
        for example in examples
        for slot in example.slots or ()
    )
    if unlabelled := sum(example.slots is None for example in examples):
        log.warning(
            '%d examples teach only their intent: write "slots": [] for one without slots', unlabelled
        )
    if split:
        log.warning("%d slots start or end inside a word: they are learned with the whole word", split)


class _TorchBackend:
    """Scores dev through the serving code while the network is still in training."""

    batch_rows = 256

    def __init__(self, network: Network) -> None:
        self._network = network
        self.device = str(network.lstm.bias.device)

    @torch.no_grad()
    def run(self, batches: Iterable[Batch]) -> Iterator[Scores]:
        for batch in batches:
            outputs = self._network(*(torch.from_numpy(array).to(self.device) for array in batch))
            yield Scores(*(output.cpu().numpy() for output in outputs))


def _fit(network: Network, data: Dataset, dev: Sequence[Example], spec: Spec, recipe: Recipe) -> None:
    """Leaves in `network` the running average of its weights that scored best on dev."""
    rng = np.random.default_rng(recipe.seed)
    optimizer = torch.optim.AdamW(network.parameters(), recipe.rate, weight_decay=recipe.decay, fused=True)
    plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, "max", 0.5, patience=1, threshold=0)
    steps = max(recipe.least_steps, -(-len(data) // recipe.batch))
    batches = itertools.chain.from_iterable(data.epoch(recipe.batch, rng) for _ in itertools.count())
    average = copy.deepcopy(network).eval()
    judge = Model("", spec, _TorchBackend(average))
    best_score, best_epoch, best_weights = (-1.0, 0.0), 0, network.state_dict()
    for epoch in range(1, recipe.epochs + 1):
        with tqdm(total=steps, desc=f"epoch {epoch:2}", unit="batch", mininterval=0.5) as progress:
            for step, batch in enumerate(itertools.islice(batches, steps), start=(epoch - 1) * steps + 1):
                optimizer.zero_grad()
                torch.autograd.backward(_loss(network, batch, recipe.smoothing))
                torch.nn.utils.clip_grad_norm_(network.parameters(), 5.0)
                optimizer.step()
                for averaged, current in zip(average.parameters(), network.parameters(), strict=True):
                    averaged.data.lerp_(current.data, max(1 / steps, 9 / (step + 8)))
                progress.update()
            score = _score(dev, judge.predict(dev))
            progress.set_postfix_str(f"dev frame accuracy {100 * score[0]:.1f}")
        plateau.step(score[0])
        if score[0] > best_score[0]:
            best_epoch = epoch
        if score > best_score:
            best_score, best_weights = score, copy.deepcopy(average.state_dict())
        if epoch - best_epoch >= recipe.patience:
            break
    network.load_state_dict(best_weights)


def _score(dev: Sequence[Example], predictions: Sequence[Prediction]) -> tuple[float, float]:
    """Frame accuracy, and to break ties, which small data has many of, the confidence in right intents."""
    pairs = list(zip(dev, predictions, strict=True))
    sureness = sum(got.confidence for wanted, got in pairs if wanted.intent == got.intent)
    return figures(pairs).frame_accuracy or 0.0, sureness


def _loss(network: Network, batch: Labelled, smoothing: float) -> Tensor:
    device = network.lstm.bias.device
    words, lengths, types, names, intents, tags = (
        torch.from_numpy(array).to(device).long() for array in (*batch.inputs, batch.intents, batch.tags)
    )
    states, summary = network.read(words, lengths, types, names)
    real = (torch.arange(words.shape[1], device=device) < lengths[:, None]) & (tags != UNLABELLED)
    intent_loss = cross_entropy(network.intent_head(summary), intents, label_smoothing=smoothing)
    tag_loss = cross_entropy(network.tag_head(states[real]), tags[real], reduction="sum") / len(words)
    return intent_loss + 0.5 * tag_loss
