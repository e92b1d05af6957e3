"""Other bundles, made from the starter with no training."""

import numpy as np
import onnx
from msgspec.structs import replace

from models.bundle import STARTER, Bundle


def variation(folder, **changes):
    """It is named after its folder."""
    starter = Bundle.load(STARTER)
    made = Bundle.named(folder.name, replace(starter.spec, **changes), starter.graph)
    made.save(folder)
    return made.name


def muddled(folder):
    """It takes playing a film for playing a book, and the reverse."""
    intents = Bundle.load(STARTER).spec.intents
    swap = {"PlayAction<Movie>": "PlayAction<Book>", "PlayAction<Book>": "PlayAction<Movie>"}
    return variation(folder, intents=tuple(swap.get(intent, intent) for intent in intents))


def broken(folder, how):
    """Its checksums are right."""
    starter, graph = Bundle.load(STARTER), b"not a graph"
    if how == "not a number":
        model = onnx.load_from_string(starter.graph)
        bias = next(tensor for tensor in model.graph.initializer if tensor.name == "intent_head.bias")
        bias.CopyFrom(onnx.numpy_helper.from_array(np.full(bias.dims, np.nan, np.float32), bias.name))
        graph = model.SerializeToString()
    Bundle.named("broken", starter.spec, graph).save(folder)
    return folder
