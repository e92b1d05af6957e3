"""Triton kernels that stand in for the network's modules when it serves on a GPU.

Products are taken at half precision and summed at single. Tiles have one size whatever the batch, so a
row's arithmetic never depends on its neighbours. `TRITON_INTERPRET=1` runs the kernels on a CPU.
"""

import functools
import weakref

import torch

from models.backends.kernels import ngrams
from models.backends.kernels.lstm import FusedBiLSTM
from models.backends.kernels.screen import FusedScreen
from models.backends.kernels.tagger import FusedTagger
from models.backends.kernels.tiles import padded, tile
from models.network.screen_encoders import ScreenCNN
from models.network.whole import Network


def fuse(network: Network) -> Network:
    """Swaps the parts that have a kernel for it."""
    vectors = network.get_buffer("embed.vectors")
    if isinstance(network.screen, ScreenCNN):
        network.add_module("screen", FusedScreen(network.screen, padded(vectors, tile(vectors.shape[1]))))
    if network.marks:
        network.add_module("marks", torch.nn.Embedding.from_pretrained(network.marks.table()))  # type: ignore[no-untyped-call]
    if not network.ngrams.sees_doubts:
        tables = weakref.proxy(network.ngrams)  # A cycle would keep a dropped model's on the card.
        network.ngrams.of_text = functools.partial(ngrams.of_text, tables)  # type: ignore[method-assign, arg-type]
    network.add_module("lstm", FusedBiLSTM(network.lstm, vectors.shape[1]))
    network.add_module("tagger", FusedTagger(network.tagger))
    return network
