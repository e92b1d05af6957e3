"""The context-CNN+BiLSTM of Naik, Metallinou and Goel (2018) and our additions to it, in torch.

This, with the modules that it imports, is the only description of the network: training runs it, the
ONNX graph is traced from it, and the GPU runs it with fused kernels in place of some modules. A variant is a
choice of context encoders. Shapes use B rows, T tokens, C intent classes and L slot labels.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from models.bundle import Spec
from models.network import dialogue_encoders, screen_encoders
from models.network.lstm import PeepholeBiLSTM
from models.network.ngrams import NGrams, heard_terms
from models.network.skipping import zeros_if_padding
from models.references import marks as marking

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

    def table(self) -> Tensor:
        return (self.types[:, None, None] + self.counts[:, None] + self.places).flatten(0, 2)

    def forward(self, marks: Tensor) -> Tensor:
        return nn.functional.embedding(marks, self.table())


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
        of_screen, of_dialogue = (
            screen_encoders.BY_VARIANT.get(screen),
            dialogue_encoders.BY_VARIANT.get(dialogue),
        )
        cues = of_dialogue.vectors_given * widths.sentence if of_dialogue else 0
        cues += _HEARD * spec.alternatives + _SPEECH * bool(spec.speech)
        self.intents = len(spec.intents)
        self.embed = embed
        self.marks = MarkTable(spec) if spec.sees_mentions else None
        self.screen = of_screen(spec) if of_screen else None
        self.concat = dialogue_encoders.PromptConcat(spec) if dialogue == "prompt-concat" else None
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
            encode = functools.partial(self.dialogue.encode, self.embed, said, acts)
            encoded = (
                encode()
                if self.training
                else zeros_if_padding(new, said.shape[0] > 1, known.shape[2], encode)
            )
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
