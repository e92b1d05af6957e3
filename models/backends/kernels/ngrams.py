# mypy: allow-untyped-decorators, allow-untyped-calls
"""The logits of a text's words, pairs and marks."""

import triton
import triton.language as tl
from torch import Tensor

from models.arrays import PAIR_HASH
from models.backends.kernels.tiles import ROW_TILE
from models.network.ngrams import NGrams

_CLASS_TILE = 128
_PAIR_HASH = tl.constexpr(PAIR_HASH)


@triton.jit(do_not_specialize=["row_count", "token_count"])
def _ngrams(
    words: tl.tensor,
    marks: tl.tensor,
    word_rows: tl.tensor,
    pair_rows: tl.tensor,
    mark_rows: tl.tensor,
    weights: tl.tensor,
    steps: tl.tensor,
    biases: tl.tensor,
    logits: tl.tensor,
    row_count: int,
    token_count: int,
    BUCKETS: tl.constexpr,
    CLASSES: tl.constexpr,
    SEES_MARKS: tl.constexpr,
    C: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """`NGrams.of_text` for ROWS utterances and C classes."""
    row = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None]
    label = (tl.program_id(1) * C + tl.arange(0, C))[None, :]
    exists, is_class = row < row_count, label < CLASSES
    said, marked = tl.zeros((ROWS, C), tl.int32), tl.zeros((ROWS, C), tl.int32)
    before, weight = tl.zeros((ROWS, 1), tl.int64), tl.zeros((ROWS, 1), tl.float32)
    step = 0
    while step < token_count:
        word = tl.load(words + row * token_count + step, mask=exists, other=0).to(tl.int64)
        pair = tl.where(word > 0, (before * _PAIR_HASH + word) % BUCKETS + 1, 0)
        said += tl.load(word_rows + word * CLASSES + label, mask=is_class, other=0).to(tl.int32)
        said += tl.load(pair_rows + pair * CLASSES + label, mask=is_class, other=0).to(tl.int32)
        weight += tl.load(weights + word)
        if SEES_MARKS:
            mark = tl.load(marks + row * token_count + step, mask=exists, other=0)
            marked += tl.load(mark_rows + mark * CLASSES + label, mask=is_class, other=0).to(tl.int32)
        before = word
        step += 1
    total = said.to(tl.float32) * (tl.load(steps) / tl.sqrt(tl.maximum(weight, 1)))
    total += marked.to(tl.float32) * tl.load(steps + 1) + tl.load(biases + label, mask=is_class, other=0)
    tl.store(logits + row * CLASSES + label, total, mask=exists & is_class)


def of_text(model: NGrams, words: Tensor, marks: Tensor, heard: Tensor, doubts: Tensor) -> Tensor:
    """For a model that reads no alternatives."""
    logits = model.bias.new_empty(len(words), classes := len(model.bias))
    tables = model.words, model.pairs, model.marks if model.sees_marks else model.words
    _ngrams[triton.cdiv(len(words), ROW_TILE), triton.cdiv(classes, _CLASS_TILE)](
        *(words, marks, *tables, model.weights, model.steps, model.bias, logits, *words.shape),
        *(len(model.pairs) - 1, classes, model.sees_marks, _CLASS_TILE, ROW_TILE),
    )
    return logits
