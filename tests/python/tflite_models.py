"""Writes TFLite models, and runs them in LiteRT."""

from pathlib import Path

import flatbuffers
import numpy as np
import tflite
from import_cases import imported, main, refused, uniform

random = np.random.default_rng(1)
TYPES = {"float32": 0, "float16": 1, "int32": 2, "int8": 9}
RELU = tflite.ActivationFunctionType.RELU


class Model:
    def __init__(self):
        self.builder = flatbuffers.Builder(0)
        self.tensors, self.operators, self.codes, self.inputs = [], [], [], []
        self.buffers = [self.table("Buffer")]

    def table(self, kind, **fields):
        getattr(tflite, f"{kind}Start")(self.builder)
        for name, value in fields.items():
            getattr(tflite, f"{kind}Add{name}")(self.builder, value)
        return getattr(tflite, f"{kind}End")(self.builder)

    def tables(self, items):
        self.builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            self.builder.PrependUOffsetTRelative(item)
        return self.builder.EndVector()

    def numbers(self, values, kind=np.int32):
        return self.builder.CreateNumpyVector(np.array(values, kind).ravel())

    def tensor(self, shape, kind="float32", data=None, scale=None, zero=0):
        fields = {"Shape": self.numbers(shape), "Type": TYPES[kind]}
        if data is not None:
            self.buffers.append(
                self.table("Buffer", Data=self.builder.CreateByteVector(data))
            )
            fields["Buffer"] = len(self.buffers) - 1
        if scale is not None:
            zeros = self.numbers(np.full(np.size(scale), zero), np.int64)
            fields["Quantization"] = self.table(
                "QuantizationParameters",
                Scale=self.numbers(scale, "f4"),
                ZeroPoint=zeros,
            )
        self.tensors.append(self.table("Tensor", **fields))
        return len(self.tensors) - 1

    def input(self, *shape, **form):
        self.inputs.append(self.tensor(shape, **form))
        return self.inputs[-1]

    def constant(self, values, kind="float32", **form):
        return self.tensor(
            np.shape(values), kind, np.array(values, kind).tobytes(), **form
        )

    def weights(self, *shape):
        return self.constant(random.normal(0, np.prod(shape[1:]) ** -0.5, shape))

    def add(self, name, inputs, result, options=None, **fields):
        """`result` is a tensor, or the shape of a new one."""
        code = getattr(tflite.BuiltinOperator, name)
        self.codes.append(
            self.table(
                "OperatorCode", DeprecatedBuiltinCode=min(code, 127), BuiltinCode=code
            )
        )
        output = result if isinstance(result, int) else self.tensor(result)
        own = {"Inputs": self.numbers(inputs), "Outputs": self.numbers([output])}
        if options:
            own["BuiltinOptionsType"] = getattr(
                tflite.BuiltinOptions, f"{options}Options"
            )
            own["BuiltinOptions"] = self.table(f"{options}Options", **fields)
        self.operators.append(
            self.table("Operator", OpcodeIndex=len(self.codes) - 1, **own)
        )
        return output

    def dense(self, value, inputs, outputs, activation=0):
        operands = [
            value,
            self.weights(outputs, inputs),
            self.constant(random.normal(0, 0.1, outputs)),
        ]
        return self.add(
            "FULLY_CONNECTED",
            operands,
            [1, outputs],
            "FullyConnected",
            FusedActivationFunction=activation,
        )

    def save(self, file, output):
        graph = self.table(
            "SubGraph",
            Tensors=self.tables(self.tensors),
            Inputs=self.numbers(self.inputs),
            Outputs=self.numbers([output]),
            Operators=self.tables(self.operators),
        )
        parts = {
            "Subgraphs": [graph],
            "OperatorCodes": self.codes,
            "Buffers": self.buffers,
        }
        model = self.table(
            "Model",
            Version=3,
            **{name: self.tables(own) for name, own in parts.items()},
        )
        self.builder.Finish(model, b"TFL3")
        Path(file).write_bytes(self.builder.Output())
        return file


def lite(file):
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(file)
    interpreter.allocate_tensors()

    def act(row):
        for given in interpreter.get_input_details():
            own, row = np.split(row, [np.prod(given["shape"])])
            interpreter.set_tensor(given["index"], own.reshape(given["shape"]))
        interpreter.invoke()
        return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])

    return lambda rows: [act(row) for row in rows]


def keras_layer_norm():
    m = Model()
    x, axis = m.dense(m.input(1, 6), 6, 16), m.constant([1], "int32")
    mean = m.add("MEAN", [x, axis], [1, 1], "Reducer", KeepDims=True)
    squares = m.add("SQUARED_DIFFERENCE", [x, mean], [1, 16])
    variance = m.add("MEAN", [squares, axis], [1, 1], "Reducer", KeepDims=True)
    inverse = m.add(
        "RSQRT", [m.add("ADD", [variance, m.constant(1e-3)], [1, 1], "Add")], [1, 1]
    )
    gains = m.add(
        "MUL", [inverse, m.constant(random.uniform(0.5, 2, 16))], [1, 16], "Mul"
    )
    scaled, shift = (m.add("MUL", [own, gains], [1, 16], "Mul") for own in [x, mean])
    shift = m.add("SUB", [m.constant(random.normal(0, 0.2, 16)), shift], [1, 16], "Sub")
    x = m.add("ADD", [scaled, shift], [1, 16], "Add", FusedActivationFunction=RELU)
    return m.save("layer_norm.tflite", m.add("TANH", [m.dense(x, 16, 2)], [1, 2]))


def picture_and_vector():
    m = Model()
    picture, vector = m.input(1, 6, 5, 2), m.input(1, 3)
    same = {"Padding": tflite.Padding.SAME, "StrideH": 1, "StrideW": 1}
    halving = same | {"StrideH": 2, "StrideW": 2}
    operands = [picture, m.weights(4, 3, 3, 2), m.constant([0.1, 0, 0.2, -0.1])]
    x = m.add(
        "CONV_2D",
        operands,
        [1, 3, 3, 4],
        "Conv2D",
        FusedActivationFunction=RELU,
        **halving,
    )
    operands = [x, m.weights(1, 3, 3, 8), m.constant(np.zeros(8))]
    x = m.add(
        "DEPTHWISE_CONV_2D",
        operands,
        [1, 3, 3, 8],
        "DepthwiseConv2D",
        DepthMultiplier=2,
        **same,
    )
    x = m.add(
        "PAD", [x, m.constant([[0, 0], [0, 1], [1, 0], [0, 0]], "int32")], [1, 4, 4, 8]
    )
    x = m.add(
        "MAX_POOL_2D",
        [x],
        [1, 2, 2, 8],
        "Pool2D",
        FilterHeight=2,
        FilterWidth=2,
        **halving,
    )
    x = m.add("RESHAPE", [x, m.constant([1, 32], "int32")], [1, 32])
    x = m.add(
        "CONCATENATION",
        [x, m.add("SIN", [vector], [1, 3])],
        [1, 35],
        "Concatenation",
        Axis=1,
    )
    ends = [m.constant(own, "int32") for own in [[0, 0], [0, 2], [1, 1]]]
    x = m.add(
        "STRIDED_SLICE",
        [m.dense(x, 35, 4), *ends],
        [1, 2],
        "StridedSlice",
        BeginMask=1,
        EndMask=1,
    )
    return m.save("picture.tflite", x)


def quantized():
    """The hidden layer has no activation: its range, which starts at zero, is its ReLU."""
    m = Model()
    x = m.add("QUANTIZE", [m.input(1, 4)], m.tensor([1, 4], "int8", scale=1 / 127))
    scale = 1 / 127
    for inputs, outputs, top, zero in [(4, 16, 1.2, -128), (16, 2, 2.0, 0)]:
        steps = random.uniform(0.003, 0.005, outputs)
        weights = m.constant(
            random.integers(-127, 128, (outputs, inputs)), "int8", scale=steps
        )
        biases = m.constant(
            random.integers(-2000, 2000, outputs), "int32", scale=steps * scale
        )
        scale = top / 255
        result = m.tensor([1, outputs], "int8", scale=scale, zero=zero)
        x = m.add("FULLY_CONNECTED", [x, weights, biases], result, "FullyConnected")
    return m.save("int8.tflite", m.add("DEQUANTIZE", [x], [1, 2]))


def cases():
    for file, width in [(keras_layer_norm(), 6), (picture_and_vector(), 63)]:
        yield imported(file, uniform(width), lite(file))
    # LiteRT rounds each layer to 8 bits, which the import does not.
    file = quantized()
    yield imported(
        file, uniform(4), lite(file), note="already quantized", tolerance=0.02
    )
    m = Model()
    m.save(
        "floor.tflite",
        m.dense(m.add("FLOOR", [m.dense(m.input(1, 3), 3, 4)], [1, 4]), 4, 1),
    )
    yield refused("floor.tflite", "FLOOR node")
    m = Model()
    whole = m.add("CAST", [m.dense(m.input(1, 3), 3, 4)], m.tensor([1, 4], "int32"))
    m.save("cast.tflite", m.dense(m.add("CAST", [whole], [1, 4]), 4, 1))
    yield refused("cast.tflite", "CAST node")
    Path("short.tflite").write_bytes(Path(file).read_bytes()[:300])
    yield refused("short.tflite", "damaged or cut short")


if __name__ == "__main__":
    main(cases)
