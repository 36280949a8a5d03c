"""Writes RAPTOR as an ONNX file that `policy import` reads.

RAPTOR is a policy for any quadrotor (Eschmann, Albani and Loianno, 2025). Its weights come
from the `foundation-policy` package.

Usage: python raptor.py raptor.onnx
"""

import sys

import numpy as np
import onnx
from foundation_policy import Raptor
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper


def in_onnx_order(gates: NDArray[np.float32]) -> NDArray[np.float32]:
    """RLtools has a GRU's reset gate first, and ONNX its update gate."""
    reset, update, candidate = np.split(gates, 3)
    return np.concatenate([update, reset, candidate])[None]


def convert() -> onnx.ModelProto:
    front, gru, back = Raptor().layers
    assert not gru.initial_hidden_state.any(), "an imported memory starts as zeros"
    biases = [in_onnx_order(gru.biases_input), in_onnx_order(gru.biases_hidden)]
    constants = {
        "front_weights": front.weights,
        "front_biases": front.biases,
        "input_weights": in_onnx_order(gru.weights_input),
        "hidden_weights": in_onnx_order(gru.weights_hidden),
        "gate_biases": np.concatenate(biases, axis=1),
        "back_weights": back.weights,
        "back_biases": back.biases,
        "first_axis": np.array([0]),
    }
    node = helper.make_node
    nodes = [
        node(
            "Gemm", ["observation", "front_weights", "front_biases"], ["sums"], transB=1
        ),
        node("Relu", ["sums"], ["features"]),
        node("Unsqueeze", ["features", "first_axis"], ["sequence"]),
        node(
            "GRU",
            [
                "sequence",
                "input_weights",
                "hidden_weights",
                "gate_biases",
                "",
                "memory",
            ],
            ["", "next_memory"],
            hidden_size=gru.hidden_dim,
            linear_before_reset=1,
        ),
        node("Squeeze", ["next_memory", "first_axis"], ["hidden"]),
        node("Gemm", ["hidden", "back_weights", "back_biases"], ["action"], transB=1),
    ]

    def floats(name: str, *shape: int) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

    graph = helper.make_graph(
        nodes,
        "raptor",
        [floats("observation", 1, 22), floats("memory", 1, 1, gru.hidden_dim)],
        [floats("action", 1, 4), floats("next_memory", 1, 1, gru.hidden_dim)],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    onnx.save(convert(), sys.argv[1])
