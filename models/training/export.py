"""The torch network as an ONNX graph."""

import logging
import warnings

import torch
from torch.export import Dim

from models.backends import Outputs
from models.features import Batch
from models.network import Network

_OPSET = 18
_IR_VERSION = 10  # What the oldest supported ONNX Runtime reads.


def export(network: Network) -> bytes:
    shapes = [(2, 3), (2,), (2, 3), (2, 4), (2, 4, 5)]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network.cpu().eval(),
            tuple(torch.ones(shape, dtype=torch.int32) for shape in shapes),
            input_names=Batch._fields,
            output_names=Outputs._fields,
            dynamic_shapes=[[Dim.AUTO] * len(shape) for shape in shapes],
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
    return bytes(model.SerializeToString())
