"""Writes small files that would take much memory or time if they were believed.

Usage: bad_files.py FOLDER AGENT.zip
"""

import io
import struct
import sys
import zipfile
from pathlib import Path

import onnx
import torch
from foreign_graphs import INPUTS, Graph
from onnx import helper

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
    torch.save(weights, saved)
    yield (
        "huge_tensor",
        with_weights(agent, lambda member: member.write(saved.getvalue())),
    )


def main():
    folder = Path(sys.argv[1])
    for name, model in graphs():
        (folder / f"{name}.onnx").write_bytes(model.SerializeToString())
    for name, contents in archives(zipfile.ZipFile(sys.argv[2])):
        (folder / f"{name}.zip").write_bytes(contents)


if __name__ == "__main__":
    main()
