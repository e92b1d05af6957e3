"""Edits to a traced graph that spare ONNX Runtime work on every batch, and change no result."""

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from models.network.skipping import MARKER


def prune(graph: GraphProto) -> None:
    _cast_once(graph)
    for marker in [node for node in graph.node if node.op_type == MARKER]:
        _branch(graph, marker)
    used = {name for node in graph.node for name in _inputs_of(node)}
    for unused in [given for given in graph.input if given.name not in used]:
        graph.input.remove(unused)


def _cast_once(graph: GraphProto) -> None:
    """A constant that is cast like another value is no longer seen to be constant."""
    types = {value.name: value.type.tensor_type.elem_type for value in (*graph.input, *graph.value_info)}
    for node in graph.node:
        if node.op_type == "CastLike" and (wanted := types.get(node.input[1])):
            node.CopyFrom(helper.make_node("Cast", node.input[:1], node.output, to=wanted))


def _branch(graph: GraphProto, marker: NodeProto) -> None:
    """Moves the nodes that only the marker needs into an If."""
    (value, ids), (name,) = marker.input, marker.output
    width = helper.get_node_attr_value(marker, "width")
    nodes = list(graph.node)
    at = nodes.index(marker)
    needed = {ids, *(output.name for output in graph.output)}
    needed.update(*map(_inputs_of, nodes[at + 1 :]))
    outside, inside, for_marker = list[NodeProto](), list[NodeProto](), {value}
    for node in reversed(nodes[:at]):
        if needed.intersection(filter(None, node.output)):
            outside.insert(0, node)
            needed.update(_inputs_of(node))
        elif for_marker.intersection(node.output):
            inside.insert(0, node)
            for_marker.update(node.input)

    def giving(result: str, steps: list[NodeProto]) -> GraphProto:
        return helper.make_graph(
            steps, result, [], [helper.make_tensor_value_info(result, TensorProto.FLOAT, None)]
        )

    highest, is_needed, zeros = (f"{name}_{part}" for part in ("highest", "is_needed", "zeros"))
    nothing = helper.make_node(
        "Constant", [], [zeros], value=numpy_helper.from_array(np.zeros((1, width), "f4"))
    )
    choice = [
        helper.make_node("ReduceMax", [ids], [highest], keepdims=0),
        helper.make_node("Cast", [highest], [is_needed], to=TensorProto.BOOL),
        helper.make_node(
            "If", [is_needed], [name], then_branch=giving(value, inside), else_branch=giving(zeros, [nothing])
        ),
    ]
    for described in [each for each in graph.value_info if each.name == name]:  # It may have one row now.
        graph.value_info.remove(described)
    graph.ClearField("node")
    graph.node.extend([*outside, *choice, *nodes[at + 1 :]])


def _inputs_of(node: NodeProto) -> list[str]:
    inner = (step for attribute in node.attribute for step in attribute.g.node)
    return [*node.input, *(name for step in inner for name in step.input)]
