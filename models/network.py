"""The context-CNN+BiLSTM of Naik, Metallinou and Goel (2018) and our additions to it, in torch.

This is the only description of the network: training runs it, the ONNX graph is traced from it, and
the GPU runs it with fused kernels in place of some modules. A variant is a choice of context
encoders. Shapes use B rows, T tokens, C intent classes and L slot labels.
"""

from collections.abc import Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from models import screen_encoders
from models.arrays import PAD, pair_bucket
from models.bundle import Spec
from models.dialogue import encoders
from models.lstm import PeepholeBiLSTM
from models.references import marks as marking

_PROMPT_BUCKETS = 4093
_HEARD, _SPEECH = 64, 16  # Units.


class WordTable(nn.Module):
    """One vector a word, stored at half precision."""

    vectors: Tensor

    def __init__(self, vectors: Tensor) -> None:
        super().__init__()
        self.register_buffer("vectors", vectors.half())

    def forward(self, ids: Tensor) -> Tensor:
        return nn.functional.embedding(ids, self.vectors).float()


class MarkTable(nn.Module):
    """One vector a mark: the sum of one for each of its parts, so that rare marks share what they learn."""

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.types, self.counts, self.places = (
            nn.Parameter(torch.zeros(size, spec.widths.word)) for size in marking.shape(spec)
        )

    def forward(self, marks: Tensor) -> Tensor:
        table = self.types[:, None, None] + self.counts[:, None] + self.places
        return nn.functional.embedding(marks, table.flatten(0, 2))


def word_pairs(words: Tensor, buckets: int) -> Tensor:
    return pair_bucket(nn.functional.pad(words, (1, 0))[:, :-1].long(), words, buckets)


def heard_terms(heard: Tensor, words: int) -> tuple[Tensor, Tensor]:
    """The words and the pairs' buckets in `Batch.heard`, each with padding in place of the other."""
    return heard * (heard < words), (heard - words).clamp(min=PAD)


def prompt_words(asked: Tensor) -> Tensor:
    """A bucket for each. Padding gets bucket 0, which nothing else does."""
    return (asked.long() % _PROMPT_BUCKETS + 1) * (asked != PAD)


class NGrams(nn.Module):
    """A linear model of the intent beside the BiLSTM.

    Each word, pair, mark, key and word of the prompt adds a row of logits. The rows are
    8-bit integers, so their sums are exact whatever the padding.
    """

    words: Tensor
    pairs: Tensor
    weights: Tensor  # The words' sum is divided by the root of the sum of these.
    marks: Tensor
    prompts: Tensor
    keys: Tensor
    steps: Tensor  # What 1 stands for in the words' rows, the marks' and the prompts'.
    bias: Tensor

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.sees_keys = spec.encoders.screen in screen_encoders.BY_VARIANT
        self.sees_marks, self.sees_doubts = spec.sees_mentions, spec.alternatives
        self.sees_prompts = bool(spec.sentences)
        rows = {"words": len(spec.words), "pairs": spec.widths.pairs + 1}
        rows |= {"marks": marking.count(spec)} if self.sees_marks else {}
        rows |= {"prompts": _PROMPT_BUCKETS + 1} if self.sees_prompts else {}
        for name, size in rows.items():
            self.register_buffer(name, torch.zeros(size, spec.classes, dtype=torch.int8))
        if self.sees_keys:
            self.register_buffer("keys", torch.zeros(len(spec.item_types), spec.classes))
        self.register_buffer("weights", torch.ones(len(spec.words), 1))
        self.register_buffer("steps", torch.zeros(2 + self.sees_prompts))
        self.register_buffer("bias", torch.zeros(spec.classes))

    def forward(self, batch: Sequence[Tensor]) -> Tensor:
        def total(ids: Tensor, table: Tensor) -> Tensor:
            return nn.functional.embedding(ids, table).float().sum(1)

        words, _, marks, types, _, heard, doubts, _, asked, *_ = batch
        said = total(words, self.words) + total(word_pairs(words, len(self.pairs) - 1), self.pairs)
        if self.sees_doubts:
            for ids, table in zip(heard_terms(heard, len(self.words)), (self.words, self.pairs), strict=True):
                said = said + (nn.functional.embedding(ids, table).float() * doubts[..., None]).sum(1)
        logits = said * (self.steps[0] / total(words, self.weights).clamp(min=1).sqrt()) + self.bias
        if self.sees_keys:
            logits = logits + screen_encoders.keys(types, len(self.keys)) @ self.keys
        if self.sees_marks:
            logits = logits + total(marks, self.marks) * self.steps[1]
        if self.sees_prompts:
            count = encoders.lengths_of(asked)[:, None].float().clamp(min=1)
            logits = logits + total(prompt_words(asked), self.prompts) * (self.steps[2] / count.sqrt())
        return logits

    def scale(self, factor: float) -> None:
        for values in (self.steps, self.bias, *([self.keys] if self.sees_keys else [])):
            values *= factor


class Tagger(nn.Module):
    """For each token, given the intent: 2L slot scores (see `tagging`), then its score as a mention."""

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        widths = spec.widths
        self.state = nn.Linear(2 * widths.hidden, widths.tagger)
        self.word = nn.Linear(widths.word, widths.tagger, bias=False)
        self.intent = nn.Linear(spec.classes, widths.tagger, bias=False)
        self.scores = nn.Linear(widths.tagger, 2 * len(spec.slots) + 1)

    def forward(self, vectors: Tensor, states: Tensor, intents: Tensor) -> Tensor:
        hidden = self.state(states) + self.word(vectors) + self.intent(3 * intents)[:, None]
        return cast(Tensor, self.scores(hidden.relu()))


class Inputs(NamedTuple):
    """What the BiLSTM and the intent's head read."""

    vectors: Tensor  # For each token.
    lengths: Tensor
    context: Tensor | None  # The screen and the cues in a few numbers, read beside every token.
    cues: Tensor | None  # The dialogue, the alternatives and the speech.
    encoded: Tensor | None  # The new sentences, to be remembered.


class Network(nn.Module):
    def __init__(self, spec: Spec, embed: nn.Module) -> None:
        super().__init__()
        widths, (screen, dialogue) = spec.widths, spec.encoders
        of_screen, of_dialogue = screen_encoders.BY_VARIANT.get(screen), encoders.BY_VARIANT.get(dialogue)
        cues = of_dialogue.vectors_given * widths.sentence if of_dialogue else 0
        cues += _HEARD * spec.alternatives + _SPEECH * bool(spec.speech)
        self.intents = len(spec.intents)
        self.embed = embed
        self.marks = MarkTable(spec) if spec.sees_mentions else None
        self.screen = of_screen(spec) if of_screen else None
        self.concat = encoders.PromptConcat(spec) if dialogue == "prompt-concat" else None
        self.dialogue = of_dialogue(spec) if of_dialogue else None
        self.heard = nn.Linear(widths.word, _HEARD, bias=False) if spec.alternatives else None
        self.speech = nn.Linear(2 * len(spec.speech), _SPEECH) if spec.speech else None
        self.narrow = nn.Linear(cues, widths.context) if cues else None
        self.lstm = PeepholeBiLSTM(widths.word + (widths.context if of_screen or cues else 0), widths.hidden)
        self.intent_head = nn.Linear(2 * widths.hidden + cues, spec.classes)
        self.ngrams = NGrams(spec)
        self.tagger = Tagger(spec)

    def inputs(self, batch: Sequence[Tensor]) -> Inputs:
        """From the fields of a `Batch`."""
        words, lengths, marks, types, names, heard, doubts, speech, asked, said, acts, new, known = batch
        vectors = self.embed(words) + self.marks(marks) if self.marks else self.embed(words)
        context = self.screen(self.embed, types, names) if self.screen else None
        parts, encoded, cues = [], None, None
        if self.dialogue:
            encoded = self.dialogue.encode(self.embed, said, acts)
            parts.append(self.dialogue(encoded, new, known, vectors, lengths))
        if self.heard:
            ids, _ = heard_terms(heard, len(self.ngrams.words))
            parts.append((self.heard(self.embed(ids)).relu() * doubts[..., None]).sum(1))
        if self.speech:
            parts.append(self.speech(speech).relu())
        if self.narrow:
            cues = torch.cat(parts, 1)
            context = self.narrow(cues) if context is None else self.narrow(cues) + context
        if self.concat:
            vectors, lengths = self.concat(self.embed, asked, vectors, lengths)
        return Inputs(vectors, lengths, context, cues, encoded)

    def read(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """Each token's state, and the summary that the intent's head takes."""
        states, last = self.lstm(inputs.vectors, inputs.context, inputs.lengths)
        return states, last if inputs.cues is None else torch.cat([last, inputs.cues], 1)

    def token_scores(self, words: Tensor, vectors: Tensor, states: Tensor, intents: Tensor) -> Tensor:
        if self.concat:  # The prompt has no slots.
            vectors, states = vectors[:, : words.shape[1]], states[:, : words.shape[1]]
        return cast(Tensor, self.tagger(vectors, states, intents))

    def forward(self, *batch: Tensor) -> tuple[Tensor, ...]:
        """The fields of `Outputs`, from those of a `Batch`."""
        inputs = self.inputs(batch)
        states, summary = self.read(inputs)
        intents = (self.intent_head(summary) + self.ngrams(batch)).softmax(1)
        tokens = self.token_scores(batch[0], inputs.vectors, states, intents).permute(1, 2, 0)
        return intents[:, : self.intents], tokens, *([] if inputs.encoded is None else [inputs.encoded])
