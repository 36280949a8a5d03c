"""Writes small files that would take much memory or time if they were believed.

Usage: bad_files.py FOLDER AGENT.zip
"""

import io
import os
import struct
import sys
import zipfile
from pathlib import Path

import onnx
import torch
from foreign_graphs import INPUTS, Graph
from onnx import helper
from tflite_models import Model

MEBIBYTE = bytes(1 << 20)


def graphs():
    def plain():
        return Graph().linear(INPUTS, 4)

    model = plain().model()
    model.graph.initializer[0].dims[:] = [1 << 31, 1 << 31]
    yield "huge_weights", model

    model = plain().model()
    model.graph.initializer[0].dims[:] = [2000, 2000]
    yield "missing_weights", model

    yield "huge_input", plain().model(1 << 40)

    graph = plain()
    shape = helper.make_tensor("shape", onnx.TensorProto.INT64, [2], [100_000, 100_000])
    graph.constants.append(shape)
    graph.nodes.append(helper.make_node("ConstantOfShape", ["shape"], ["filler"]))
    yield "huge_constant", graph.then("Add", "filler").model()

    graph = plain()
    graph.constants.append(shape)
    yield "huge_expansion", graph.then("Expand", "shape").model()

    graph = plain()
    graph.constants.append(
        helper.make_tensor("pads", onnx.TensorProto.INT64, [4], [0, 0, 0, 1 << 33])
    )
    yield "huge_padding", graph.then("Pad", "pads").model()

    graph = plain()
    for _ in range(60):
        graph.then("Concat", graph.last, axis=1)
    yield "doubling", graph.model()

    graph = plain().then("Relu")
    graph.nodes[0].input[0] = graph.last
    graph.nodes[0].input[2] = "obs"
    yield "loop", graph.model()


def with_weights(agent, write):
    """The agent's archive, with whatever `write` puts in place of its weights."""
    result = io.BytesIO()
    with zipfile.ZipFile(result, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("data", agent.read("data"))
        with archive.open("policy.pth", "w") as member:
            write(member)
    return result.getvalue()


def archives(agent):
    def zeros(mebibytes):
        return lambda member: [member.write(MEBIBYTE) for _ in range(mebibytes)]

    bomb = with_weights(agent, zeros(300))
    yield "bomb", bomb
    yield "large_member", with_weights(agent, zeros(100))
    yield (
        "lying_bomb",
        bomb.replace(struct.pack("<I", 300 << 20), struct.pack("<I", 1000)),
    )

    weights, saved = torch.load(io.BytesIO(agent.read("policy.pth"))), io.BytesIO()
    weights["action_net.weight"] = torch.zeros(1).expand(1 << 20, 1 << 20)
    old = io.BytesIO()
    torch.save(weights, old, _use_new_zipfile_serialization=False)
    yield (
        "huge_old_tensor",
        with_weights(agent, lambda member: member.write(old.getvalue())),
    )
    torch.save(weights, saved)
    yield (
        "huge_tensor",
        with_weights(agent, lambda member: member.write(saved.getvalue())),
    )


def tflite_models():
    m = Model()
    vast = m.tensor([1 << 30, 1 << 30], data=bytes(64))
    m.save(
        "huge_weights.tflite",
        m.add("FULLY_CONNECTED", [m.input(1, 4), vast, -1], [1, 2]),
    )

    m = Model()
    m.save("huge_input.tflite", m.add("RELU", [m.input(1, 1 << 30)], [1, 1 << 30]))

    m = Model()
    padding = m.constant([[0, 0], [0, 1 << 30]], "int32")
    padded = m.add("PAD", [m.input(1, 4), padding], [1, 1 << 30])
    m.save("huge_padding.tflite", m.dense(padded, 4, 2))

    m = Model()
    value = m.input(1, 4)
    for _ in range(2001):
        value = m.add("TANH", [value], [1, 4])
    m.save("long.tflite", value)

    m = Model()
    many = m.numbers([m.input(1, 4)] * 256)
    value = m.add("FLOOR", m.inputs, [1, 4])
    m.operators += [m.table("Operator", Inputs=many, Outputs=many)] * 1900
    m.save("many_operands.tflite", value)

    # Every tensor is the same megabyte of the file.
    m = Model()
    value = m.input(1, 512)
    m.weights(512, 512)
    m.tensors += m.tensors[-1:] * 1000
    for weights in range(1, 1001):
        value = m.add("FULLY_CONNECTED", [value, weights, -1], [1, 512])
    m.save("shared_weights.tflite", value)


def torchscript_bomb():
    result = io.BytesIO()
    with zipfile.ZipFile(result, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("model/constants.pkl", b"")
        with archive.open("model/data/0", "w") as member:
            for _ in range(300):
                member.write(MEBIBYTE)
    return result.getvalue()


def main():
    folder = Path(sys.argv[1])
    os.chdir(folder)
    tflite_models()
    (folder / "bomb.pt").write_bytes(torchscript_bomb())
    for name, model in graphs():
        (folder / f"{name}.onnx").write_bytes(model.SerializeToString())
    for name, contents in archives(zipfile.ZipFile(sys.argv[2])):
        (folder / f"{name}.zip").write_bytes(contents)


if __name__ == "__main__":
    main()
