"""The torch network as an ONNX graph."""

import logging
import warnings
from itertools import chain

import numpy as np
import torch
from torch.export import Dim

from models.backends import Outputs
from models.bundle import Spec
from models.features.featurizer import FIXED_SIDES, SIDES, Batch, smallest_batch
from models.network.whole import Network
from models.training.pruning import prune

_OPSET = 18
_IR_VERSION = 10  # What the oldest supported ONNX Runtime reads.


def export(network: Network, spec: Spec) -> bytes:
    # The tracer would take a side of 1 for fixed, and two of one size for the same.
    sizes = {side: size for size, side in enumerate(dict.fromkeys(chain(*SIDES.values())), start=2)}
    inputs, varying = [], []
    for name, array in smallest_batch(spec).arrays():
        sides = dict(zip(SIDES[name], array.shape, strict=True))
        shape = [size if side in FIXED_SIDES else sizes[side] for side, size in sides.items()]
        inputs.append(torch.from_numpy(np.ones(shape, array.dtype)))
        varying.append([Dim.STATIC if side in FIXED_SIDES else Dim.AUTO for side in sides])
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network.cpu().eval(),
            tuple(inputs),
            input_names=Batch._fields,
            output_names=Outputs._fields[: 3 if network.dialogue else 2],
            dynamic_shapes=(tuple(varying),),
            opset_version=_OPSET,
            optimize=False,  # Keeps each parameter whole and named. ONNX Runtime optimises on loading.
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    model.ir_version = _IR_VERSION
    # The exporter's notes hold stack traces, and with them this machine's paths.
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")
    prune(graph)
    return bytes(model.SerializeToString())
