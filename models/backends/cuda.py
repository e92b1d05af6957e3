"""The bundle's network on an NVIDIA GPU: fused kernels, replayed as CUDA graphs.

Each graph copies its batch from a pinned buffer, runs, and copies the scores back to another, while the
host prepares the next batch.

If the card fails, the batch in hand and every later one is served by the fallback, and the log says so.
"""

import functools
import itertools
import logging
import threading
import weakref
from collections.abc import Iterable, Iterator
from typing import Self

import numpy as np
import onnx
import torch

from models.backends import Backend, Scores
from models.backends.batching import Batching
from models.backends.format_1 import migrate_weights
from models.backends.kernels import fuse
from models.backends.staging import Sizes, Stage, padded_sizes
from models.bundle import Bundle, Spec
from models.features.featurizer import Batch, smallest_batch
from models.network.whole import Network, WordTable

log = logging.getLogger("deixis.model")

_GRAPHS_KEPT = 128
_capturing = threading.Lock()  # A new model warms up on a thread of its own, beside the one that serves.
# Freeing a pinned buffer puts an event on the stream that captured it, which would ruin a capture under way.
_dropped: list[tuple[Stage, torch.cuda.CUDAGraph]] = []


def load_network(bundle: Bundle) -> Network:
    """The torch network, with the weights of the bundle's ONNX graph."""
    stored = onnx.load_from_string(bundle.graph).graph.initializer
    weights = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in stored}
    network = Network(bundle.spec, WordTable(torch.tensor(weights["embed.vectors"])))
    state = network.state_dict()
    if bundle.format == 1:
        weights = {name: np.zeros(state[name].shape) for name in state} | migrate_weights(
            weights, bundle.spec
        )
    network.load_state_dict({name: torch.tensor(weights[name]) for name in state})
    return network.eval().requires_grad_(False)


class _Graph:
    """The network captured for one shape of batch."""

    def __init__(self, network: Network, sizes: Sizes, pool: torch.cuda._POOL_HANDLE) -> None:
        self._stage = Stage(network, sizes, "cuda")
        self._graph = torch.cuda.CUDAGraph()
        self._stream = torch.cuda.current_stream()
        weakref.finalize(self, _dropped.append, (self._stage, self._graph))
        # Compiling and library set-up cannot be captured. They take seconds, so they hold no lock, and all
        # that runs is on one stream, so that two models never use cuBLAS's working memory at once.
        self._stage.compute()
        self._stream.synchronize()
        with _capturing, torch.cuda.stream(_capturing_stream()):
            self._graph.capture_begin(pool, capture_error_mode="thread_local")
            try:
                self._stage.compute()
            finally:
                self._graph.capture_end()

    def start(self, batch: Batch) -> None:
        self._stage.write(batch)
        self._graph.replay()

    def finish(self, batch: Batch) -> Scores:
        self._stream.synchronize()
        return self._stage.read(batch)


@functools.cache
def _capturing_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()  # type: ignore[no-untyped-call]


def _free_dropped() -> None:
    with _capturing:
        _dropped.clear()
        torch.cuda.empty_cache()  # A dropped pool's memory is not used again until this.


class CudaBackend:
    def __init__(self, network: Network, spec: Spec, fallback: Backend) -> None:
        """`network` is already on the card."""
        self.device = "cuda"
        self.batching = Batching(rows=1024, overhead=10_000)
        self._fallback = fallback
        self._network = network
        self._graphs: dict[Sizes, _Graph] = {}
        self._graph(padded_sizes(smallest_batch(spec)))  # Proves that the kernels compile and run here.

    @classmethod
    def open(cls, bundle: Bundle, fallback: Backend) -> Self:
        if not torch.cuda.is_available():
            raise RuntimeError("torch finds no usable GPU")
        return cls(fuse(load_network(bundle).cuda()), bundle.spec, fallback)

    def run(self, batches: Iterable[Batch]) -> Iterator[Scores]:
        batches = iter(batches)
        unanswered: list[Batch] = []
        if self.device == "cuda":
            try:
                yield from self._overlapped(batches, unanswered)
            except RuntimeError as error:  # Running out of memory and losing the card are both this.
                log.error("the GPU failed, so the model is now served on the CPU: %s", error)
                self.device, self.batching = self._fallback.device, self._fallback.batching
        yield from self._fallback.run(itertools.chain(unanswered, batches))

    def _overlapped(self, batches: Iterator[Batch], unanswered: list[Batch]) -> Iterator[Scores]:
        """The caller decodes one batch, and pads another, while the card runs the one between."""
        running: _Graph | None = None
        for batch in batches:
            unanswered.append(batch)
            scores = running.finish(unanswered[0]) if running else None
            running = self._graph(padded_sizes(batch))
            running.start(batch)
            if scores:
                del unanswered[0]
                yield scores
        if running:
            scores = running.finish(unanswered[0])
            del unanswered[0]
            yield scores

    def _graph(self, sizes: Sizes) -> _Graph:
        if sizes not in self._graphs:
            if len(self._graphs) in (0, _GRAPHS_KEPT):
                # One graph runs at a time, so they can share their working memory.
                self._graphs, self._pool = {}, torch.cuda.graph_pool_handle()
                _free_dropped()
            self._graphs[sizes] = _Graph(self._network, sizes, self._pool)
        return self._graphs[sizes]
