"""Fits everything in the network but its n-grams, by gradient descent."""

import logging
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy, pad
from tqdm import tqdm

from models.network.whole import Inputs, Network
from models.tagging import IMPOSSIBLE, UNLABELLED
from models.training.dataset import RIGHT, Labelled
from models.training.recipe import Recipe

_WARM_UP = 50  # Steps.
_HIGHEST_SCORE = 40.0  # Its exponential must fit a float.


class _Wanted(NamedTuple):
    words: Tensor
    lengths: Tensor
    intents: Tensor
    tags: Tensor
    mentions: Tensor
    means_none: Tensor


def fit(network: Network, batches: Iterator[Labelled], steps: int, recipe: Recipe) -> None:
    """The rate falls to nothing over the steps, so the last weights are the ones to keep."""
    parameters = list(network.train().parameters())
    optimizer = torch.optim.AdamW(parameters, recipe.rate, weight_decay=recipe.decay, fused=True)
    is_quiet = not logging.getLogger("deixis.train").isEnabledFor(logging.INFO)
    for step in tqdm(range(steps), "training", unit="batch", mininterval=1, disable=is_quiet):
        optimizer.param_groups[0]["lr"] = recipe.rate * min((step + 1) / _WARM_UP, 1 - step / steps)
        optimizer.zero_grad()
        _accumulate_gradients(network, next(batches), recipe)
        torch.nn.utils.clip_grad_norm_(parameters, 5.0, foreach=True)
        optimizer.step()
    network.eval()


def _accumulate_gradients(network: Network, batch: Labelled, recipe: Recipe) -> None:
    """For the batch as it is, and again with its vectors moved the way that does most harm."""

    def on_device(array: NDArray[Any]) -> Tensor:
        tensor = torch.tensor(array, device=network.lstm.bias.device)
        return tensor if tensor.is_floating_point() else tensor.long()

    tensors = [on_device(array) for _, array in batch.inputs.arrays()]
    wanted = _Wanted(
        *tensors[:2], *map(on_device, (batch.intents, batch.tags, batch.mentions, batch.means_none))
    )
    inputs = network.inputs(tensors)
    # Both passes stop at these copies, so the gradient of all that comes before is worked out once.
    parts = {
        name: part for name in ("vectors", "context", "cues") if (part := getattr(inputs, name)) is not None
    }
    copies = {name: part.detach().requires_grad_() for name, part in parts.items()}
    inputs = inputs._replace(**copies)
    torch.autograd.backward(_loss(network, inputs, wanted, recipe))
    if (worst := inputs.vectors.grad) is not None:
        size = (
            recipe.push
            * inputs.lengths[:, None, None].sqrt()
            / (worst.norm(dim=(1, 2), keepdim=True) + 1e-12)
        )
        pushed = inputs._replace(vectors=inputs.vectors + size * worst)
        torch.autograd.backward(_loss(network, pushed, wanted, recipe))
    torch.autograd.backward(list(parts.values()), [part.grad for part in copies.values()])


def _loss(network: Network, inputs: Inputs, wanted: _Wanted, recipe: Recipe) -> Tensor:
    def dropout(values: Tensor) -> Tensor:
        return values * torch.rand_like(values).gt_(recipe.dropout).div_(1 - recipe.dropout)

    vectors = dropout(inputs.vectors)
    states, summary = network.read(inputs._replace(vectors=vectors))
    intents = network.intent_head(dropout(summary))
    loss = cross_entropy(intents, wanted.intents, label_smoothing=recipe.smoothing)
    has_slots = network.tagger.scores.out_features > 1
    if has_slots or network.marks:
        scores = network.token_scores(wanted.words, vectors, dropout(states), intents.detach().softmax(1))
        if has_slots:
            loss = loss + tagging_loss(scores[..., :-1], wanted.tags, wanted.lengths).mean()
        if network.marks:
            loss = loss + _pointing_loss(scores[..., -1], wanted.mentions, wanted.means_none).mean()
    return loss


def tagging_loss(scores: Tensor, tags: Tensor, lengths: Tensor) -> Tensor:
    """Each row's negative log-likelihood under the random field that `tagging` describes."""
    counts = (torch.arange(tags.shape[1], device=tags.device) < lengths[:, None]) & (tags != UNLABELLED)
    scores = scores.clamp(-_HIGHEST_SCORE, _HIGHEST_SCORE).double()
    right = (scores.gather(2, (tags - 1).clamp(min=0)[..., None])[..., 0] * (tags > 0)).sum(1)
    begins, continues = (scores.exp() * counts[..., None]).view(*tags.shape, -1, 2).permute(3, 1, 0, 2)
    # The forward algorithm, scaled so that the taggings of the tokens so far weigh 1 in all.
    within, growth = torch.zeros_like(begins[0]), []
    for begin, continued in zip(begins, continues, strict=True):
        within = torch.addcmul(begin, within, continued)
        growth.append(within.sum(1, keepdim=True) + 1)
        within = within / growth[-1]
    return (torch.cat(growth, 1).log().sum(1) - right).float()


def _pointing_loss(scores: Tensor, mentions: Tensor, means_none: Tensor) -> Tensor:
    """A softmax over the mentions and "none", whose score is 0. Any mention of the right item will do."""
    scores = pad(scores.masked_fill(mentions == 0, IMPOSSIBLE), (1, 0))
    is_right = torch.cat([means_none[:, None] > 0, mentions == RIGHT], 1)
    loss = scores.logsumexp(1) - scores.masked_fill(~is_right, IMPOSSIBLE).logsumexp(1)
    return loss * is_right.any(1)
