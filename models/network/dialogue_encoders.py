"""The ways to make one vector of a dialogue.

Each has two stages: a vector for every new sentence, which is remembered, and a summary of a request's
sentences. Shapes use S new sentences, B rows, P places (see `sentences`), T tokens and D the sentence width.
"""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, softplus

from models.arrays import PAD
from models.bundle import Spec
from models.features.sentences import FIRST_ACT
from models.network.gru import BiGRU, LastState
from models.schema import TURNS
from models.tagging import IMPOSSIBLE


def lengths_of(said: Tensor) -> Tensor:
    return (said != PAD).int().sum(1)


class ActEncoder(nn.Module):
    """Each slot with its acts' types through a ReLU layer, averaged, so that their order is lost."""

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.parts = nn.Embedding(FIRST_ACT + len(spec.acts), spec.widths.sentence, padding_idx=PAD)
        self.parts.weight.data *= 0.3

    def forward(self, acts: Tensor) -> Tensor:
        groups = (acts[..., :1] != PAD).float().sum(1).clamp(min=1)
        return cast(Tensor, self.parts(acts).sum(2).relu().sum(1) / groups)


class WordFilters(nn.Module):
    """Filters over each word, max-pooled."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.filters = nn.Linear(inputs, width, bias=False)

    def forward(self, vectors: Tensor, lengths: Tensor) -> Tensor:
        real = torch.arange(vectors.shape[1], device=vectors.device) < lengths[:, None]
        return cast(Tensor, (self.filters(vectors) * real[..., None]).amax(1).relu())


class PromptGRU(nn.Module):
    """A BiGRU's last states over the prompt (Bapna et al. 2017). The others add to this."""

    reader: type[BiGRU | WordFilters] = BiGRU
    vectors_given = 1  # Each of D, side by side.

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.words = self.reader(spec.widths.word, spec.widths.sentence)
        self.acts = ActEncoder(spec) if spec.acts else None

    def encode(self, embed: nn.Module, said: Tensor, acts: Tensor) -> Tensor:
        """[S, D], rounded as they are when remembered."""
        lengths = lengths_of(said)
        if self.training:  # In groups of like length, so that little is padded.
            order = lengths.argsort()
            groups = [said[rows, : max(1, int(lengths[rows[-1]]))] for rows in order.chunk(3)]
            vectors = torch.cat([self.words(embed(ids), lengths_of(ids)) for ids in groups])[order.argsort()]
        else:
            vectors = self.words(embed(said), lengths)
        vectors = vectors + self.acts(acts) if self.acts else vectors
        return vectors if self.training else vectors.half().float()

    def forward(self, encoded: Tensor, new: Tensor, known: Tensor, words: Tensor, lengths: Tensor) -> Tensor:
        sentences = known.float() + embedding(new, encoded) * new.sign().float()[..., None]
        return self.summary(sentences, words, lengths)

    def summary(self, sentences: Tensor, words: Tensor, lengths: Tensor) -> Tensor:
        """From the sentences [B, P, D], and the utterance's own word vectors and lengths."""
        return sentences[:, 0]


def _present(sentences: Tensor) -> Tensor:
    return (sentences.abs().amax(2) > 0).float()


class Memory(PromptGRU):
    """Attention over every earlier sentence (Bapna et al. 2017).

    A token for its place is read last, as one more step, so that the steps before it can be remembered.
    """

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        width = spec.widths.sentence
        self.positions = nn.Parameter(0.3 * torch.randn(spec.sentences, width))
        self.last_step = nn.GRUCell(width, width)
        self.query = BiGRU(spec.widths.word, width)

    def summary(self, sentences: Tensor, words: Tensor, lengths: Tensor) -> Tensor:
        positions = self.positions.expand_as(sentences)
        memories = self.last_step(positions.flatten(0, 1), sentences.flatten(0, 1)).view_as(sentences)
        # Unscaled, the attention soon settles on one place and learns no more.
        scores = (memories * self.query(words, lengths)[:, None]).sum(2) / memories.shape[2] ** 0.5
        present = _present(sentences)
        attention = (scores + IMPOSSIBLE * (1 - present)).softmax(1) * present
        return cast(Tensor, (attention[..., None] * memories).sum(1))


class TimeDecay(PromptGRU):
    """For each speaker, a sum weighted by a learned mix of three curves (Su, Yuan and Chen 2018)."""

    vectors_given = 2

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        starts = torch.tensor([1, 1, 1, 0.125, 3, 2, 1 / 3, 1 / 3, 1 / 3])
        self.curves = nn.Parameter(starts.expm1().log().repeat(2, 1))

    def summary(self, sentences: Tensor, words: Tensor, lengths: Tensor) -> Tensor:
        sums = []
        for speaker, (a, b, k, m, reach, n, *mix) in enumerate(softplus(self.curves)):
            own = sentences[:, speaker::2]
            distance = torch.arange(1, own.shape[1] + 1, device=own.device).float()
            curves = 1 / (a * distance**b), (k - m * distance).relu(), 1 / (1 + (distance / reach) ** n)
            weights = sum(share * curve for share, curve in zip(mix, curves, strict=True))
            sums.append((own * cast(Tensor, weights)[:, None]).sum(1))
        return torch.cat(sums, 1)


class DialogueEncoder(PromptGRU):
    """One recurrent step a turn, over its prompt with its acts and its utterance (Gupta et al. 2018).

    The state is worked out afresh from the sentences' vectors, so none is stored that a repeat could
    advance twice or a new model could void.
    """

    vectors_given = 2

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.turns = LastState(2 * spec.widths.sentence, spec.widths.sentence, backwards=True)

    def summary(self, sentences: Tensor, words: Tensor, lengths: Tensor) -> Tensor:
        with_own = torch.cat([self.words(words, lengths)[:, None], sentences], 1)
        turns = with_own.view(with_own.shape[0], TURNS, -1)  # Each is an utterance and its prompt.
        numbers = torch.arange(1, turns.shape[1] + 1, device=turns.device)
        state = self.turns(turns, (_present(turns) * numbers).amax(1).int())
        return torch.cat([sentences[:, 0], state], 1)


class PooledTurns(DialogueEncoder):
    """The same, with pooled filters in place of the BiGRU over each sentence."""

    reader = WordFilters


class PromptConcat(nn.Module):
    """The prompt's words follow the utterance's through the BiLSTM, with a vector added to mark them."""

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.speaker = nn.Parameter(torch.randn(spec.widths.word))

    def forward(
        self, embed: nn.Module, prompts: Tensor, words: Tensor, lengths: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The joined vectors and their lengths."""
        both = torch.cat([words, embed(prompts) + self.speaker], 1)
        steps = torch.arange(both.shape[1], device=both.device)[None]
        skipped = (steps >= lengths[:, None]) * (words.shape[1] - lengths[:, None])
        places = (steps + skipped).clamp(max=both.shape[1] - 1)
        return both.gather(1, places[..., None].expand_as(both)), (lengths + lengths_of(prompts)).int()


BY_VARIANT: dict[str | None, type[PromptGRU]] = {
    "prompt-gru": PromptGRU,
    "memory": Memory,
    "time-decay": TimeDecay,
    "dialogue-encoder": DialogueEncoder,
    "pooled-turns": PooledTurns,
}
