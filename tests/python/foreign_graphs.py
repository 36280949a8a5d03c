"""Writes ONNX files as other exporters do, and prints what onnxruntime makes of some observations.

Usage: foreign_graphs.py FOLDER OBSERVATIONS_AS_JSON
"""

import json
import sys
from pathlib import Path

import numpy
import onnx
import onnxruntime
from onnx import helper, numpy_helper

INPUTS = 5
random = numpy.random.default_rng(0)


class Graph:
    def __init__(self):
        self.nodes, self.constants, self.last = [], [], "obs"

    def then(self, operator, *operands, **attributes):
        wires = [self.last] + [self.wire(operand) for operand in operands]
        self.last = f"value_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, wires, [self.last], **attributes))
        return self

    def wire(self, operand):
        if isinstance(operand, str):
            return operand
        name = f"constant_{len(self.constants)}"
        values = numpy.asarray(operand, dtype=numpy.float32)
        self.constants.append(numpy_helper.from_array(values, name))
        return name

    def linear(self, inputs, outputs):
        weights = random.normal(0, inputs**-0.5, (outputs, inputs))
        return self.then("Gemm", weights, random.normal(0, 0.1, outputs), transB=1)

    def keras_dense(self, inputs, outputs):
        weights = random.normal(0, inputs**-0.5, (inputs, outputs))
        return self.then("MatMul", weights).then("Add", random.normal(0, 0.1, outputs))

    def model(self, inputs=INPUTS):
        floats = onnx.TensorProto.FLOAT
        source = helper.make_tensor_value_info("obs", floats, ["batch", inputs])
        result = helper.make_tensor_value_info(self.last, floats, None)
        graph = helper.make_graph(self.nodes, "", [source], [result], self.constants)
        opsets = [helper.make_opsetid("", 17)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)


def graphs():
    pytorch = Graph().then("Flatten").linear(INPUTS, 16).then("Elu").linear(16, 2)
    yield "pytorch", pytorch

    keras = Graph().keras_dense(INPUTS, 16).then("LeakyRelu", alpha=0.2)
    yield "keras", keras.keras_dense(16, 2).then("Tanh").then("Mul", [2.0, 5.0])

    normalised = Graph().then("Sub", random.normal(0, 0.2, INPUTS)).then("Div", 0.3)
    normalised.then("Clip", -2.0, 2.0).linear(INPUTS, 16).then("Relu").linear(16, 2)
    yield "normalised", normalised.then("Clip", -1.0, 1.0)

    residual = Graph().linear(INPUTS, INPUTS).then("Relu").then("Add", "obs")
    yield "residual", residual.linear(INPUTS, 2)
    yield "sine", Graph().linear(INPUTS, 16).then("Sin").linear(16, 2)


def main():
    folder, observations = sys.argv[1:]
    batch = numpy.array(json.loads(observations), dtype=numpy.float32)
    outputs = {}
    for name, graph in graphs():
        path = Path(folder) / f"{name}.onnx"
        onnx.save(graph.model(), path)
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        outputs[name] = session.run(None, {"obs": batch})[0].ravel().tolist()
    json.dump(outputs, sys.stdout)


if __name__ == "__main__":
    main()
