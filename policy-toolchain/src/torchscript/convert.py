"""Turns a TorchScript module into ONNX, with the tensors that it changes as inputs and outputs.

The arguments are the module's file, a folder for the results, and a request in JSON.
"""

from __future__ import annotations

import itertools
import json
import keyword
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

MAX_WIDTH = 8192
MAX_TRIES = 30_000
CALLS = 8
OPSET = 17
RESETS = ("reset_memory", "reset")
GIVE_SHAPES = "pass --input-shape with the shape of each, as in 1x48,1x1x64"

Shape = list[int]


class Refusal(Exception):
    """A failure that a traceback would not help to explain."""


def last_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[-1][:300]


class Module:
    def __init__(self, path: str) -> None:
        try:
            self.script = torch.jit.load(path, map_location="cpu").eval()  # type: ignore[no-untyped-call]
        except RuntimeError as error:
            raise Refusal(f"PyTorch cannot load it: {last_line(error)}") from error
        if not hasattr(self.script, "forward"):
            raise Refusal("it has no `forward` method")
        # A module may have been saved in the middle of an episode.
        for name in RESETS:
            method = getattr(self.script, name, None)
            if method is not None and len(method.schema.arguments) == 1:
                method()
                break
        self.start = self.attributes()
        self.inputs: list[str] = []
        arguments = self.script.forward.schema.arguments[1:]
        self.call = ", ".join(
            self.expression(argument.name, argument.type)
            for argument in arguments
            if not argument.has_default_value()
        )

    def expression(self, name: str, kind: Any) -> str:
        """Returns the source of an argument, and notes each tensor in it as an input."""
        if kind.kind() == "TupleType":
            each = enumerate(kind.elements())
            parts = [self.expression(f"{name}_{index}", own) for index, own in each]
            return f"({', '.join(parts)},)"
        if kind.kind() != "TensorType":
            raise Refusal(f"its argument `{name}` is a {kind}, and only tensors work")
        self.inputs.append(name)
        return f"x{len(self.inputs) - 1}"

    def attributes(self) -> dict[str, Any]:
        """Returns a copy of each tensor and each number that the module holds."""
        found = torch._C._jit_debug_module_iterators(self.script._c)  # type: ignore[attr-defined]
        return {
            name: value.detach().clone() if torch.is_tensor(value) else value
            for name, value in found["named_attributes_r"]
            if torch.is_tensor(value) or isinstance(value, (int, float))
        }

    def owner(self, name: str) -> tuple[Any, str]:
        *path, last = name.split(".")
        owner = self.script
        for part in path:
            owner = getattr(owner, part)
        return owner, last

    def restore(self, names: list[str]) -> None:
        for name in names:
            value = self.start[name]
            setattr(
                *self.owner(name), value.clone() if torch.is_tensor(value) else value
            )

    def run(self, inputs: list[Any]) -> Any:
        # The source is made of this script's own names and brackets alone.
        names = {f"x{index}": value.clone() for index, value in enumerate(inputs)}
        return self.script(*eval(f"[{self.call}]", {}, names))

    def changed(self) -> list[str]:
        def is_same(before: Any, after: Any) -> bool:
            if not torch.is_tensor(before):
                return bool(before == after)
            return before.shape == after.shape and bool(
                torch.equal(before.nan_to_num(), after.nan_to_num())
            )

        now = self.attributes()
        return [
            name for name, value in self.start.items() if not is_same(value, now[name])
        ]

    def takes(self, shapes: list[Shape], may_change: list[str]) -> bool:
        try:
            self.run([torch.zeros(shape) for shape in shapes])
        except (RuntimeError, torch.jit.Error):
            return False
        finally:
            self.restore(may_change)
        return True


def find_shapes(module: Module, width: int | None) -> list[Shape]:
    """TorchScript keeps no shapes, so this tries the sizes that the weights have, and then all."""
    tensors = [value for value in module.start.values() if torch.is_tensor(value)]
    sizes = sorted(
        {size for tensor in tensors for size in tensor.shape if 1 < size <= MAX_WIDTH}
    )
    weights = dict(module.script.named_parameters())
    may_change = [name for name in module.start if name not in weights]
    may_change = [name for name in may_change if torch.is_tensor(module.start[name])]
    if len(module.inputs) == 1:
        # One value is tried last, as broadcasting lets many networks take it.
        for widths in ([width] if width else [], sizes, range(2, MAX_WIDTH + 1), [1]):
            for batch, size in itertools.product(([1], [], [1, 1]), widths):
                if module.takes([[*batch, size]], may_change):
                    return [[*batch, size]]
        raise Refusal(f"it takes no row of values as its input: {GIVE_SHAPES}")
    batches = ([1], [1, 1], [2, 1])
    forms = [[*batch, size] for batch in batches for size in sizes]
    rows = [[1, size] for size in sorted({*sizes, width or 1} - {1})]
    tried = itertools.product(rows, *[forms] * (len(module.inputs) - 1))
    if len(rows) * len(forms) ** (len(module.inputs) - 1) <= MAX_TRIES:
        found = [
            list(shapes) for shapes in tried if module.takes(list(shapes), may_change)
        ]
        if len(found) == 1:
            return found[0]
    inputs = ", ".join(module.inputs)
    raise Refusal(
        f"the shapes of its inputs {inputs} are not in the file: {GIVE_SHAPES}"
    )


def results(source: str, name: str, value: Any) -> Iterator[tuple[str, str, Any]]:
    """Yields the source, the name and the value of each tensor in a module's result."""
    if torch.is_tensor(value):
        yield source, name, value
    elif isinstance(value, dict):
        for key, own in value.items():
            yield from results(f"{source}[{key!r}]", str(key), own)
    elif isinstance(value, (tuple, list)):
        for index, own in enumerate(value):
            field = getattr(value, "_fields", {index: f"{name}_{index}"})[index]
            yield from results(f"{source}[{index}]", field, own)


def with_states(module: Module, states: list[str], outputs: list[str]) -> Any:
    """Returns a module that also takes these attributes, and gives them back."""

    def place(name: str) -> str:
        source = "self.policy"
        for part in name.split("."):
            is_plain = part.isidentifier() and not keyword.iskeyword(part)
            source = f"{source}.{part}" if is_plain else f"getattr({source}, {part!r})"
        return source

    holder = torch.nn.Module()
    holder.policy = module.script
    wrapper = torch.jit.script(holder)
    arguments = [f"x{index}" for index in range(len(module.inputs))]
    arguments += [f"s{index}" for index in range(len(states))]
    lines = [f"{place(name)} = s{index}.clone()" for index, name in enumerate(states)]
    lines.append(f"y = self.policy.forward({module.call})")
    lines.append(f"return {', '.join(outputs + [place(name) for name in states])}")
    wrapper.define(
        "\n  ".join([f"def forward(self, {', '.join(arguments)}):", *lines]) + "\n"
    )
    return wrapper


def convert(path: str, folder: Path, request: dict[str, Any]) -> dict[str, Any]:
    module = Module(path)
    shapes = request["shapes"] or find_shapes(module, request["width"])
    if len(shapes) != len(module.inputs):
        raise Refusal(f"it takes {len(module.inputs)} tensors: {GIVE_SHAPES}")
    episode = [[torch.randn(shape) for shape in shapes] for _ in range(CALLS)]
    changed: list[str] = []
    try:
        for inputs in episode:
            outputs = list(results("y", "output", module.run(inputs)))
            changed += [name for name in module.changed() if name not in changed]
    except (RuntimeError, torch.jit.Error) as error:
        raise Refusal(
            f"it does not take the shapes {shapes}: {last_line(error)}"
        ) from error
    now = module.attributes()
    for name in changed:
        before = module.start[name]
        if (
            not torch.is_tensor(before)
            or not before.is_floating_point()
            or before.shape != now[name].shape
        ):
            raise Refusal(
                f"it changes `{name}`, and only float tensors of a fixed shape can be its state"
            )
    module.restore(changed)

    calls = []
    for inputs in episode:
        before = [getattr(*module.owner(name)).clone() for name in changed]
        given = [value for _, _, value in results("y", "output", module.run(inputs))]
        after = [getattr(*module.owner(name)) for name in changed]
        calls.append((inputs + before, [value.clone() for value in given + after]))
    module.restore(changed)

    states = [f"{name}_state" for name in changed]
    names = module.inputs + [f"{state}_in" for state in states]
    # The newer exporter cannot read TorchScript, and PyTorch before 2.5 has no other.
    exporter: dict[str, Any] = {"dynamo": False} if torch.__version__ >= "2.5" else {}
    try:
        torch.onnx.export(
            with_states(module, changed, [source for source, _, _ in outputs]),
            tuple(value.clone() for value in calls[0][0]),
            str(folder / "model.onnx"),
            input_names=names,
            output_names=[name for _, name, _ in outputs]
            + [f"{state}_out" for state in states],
            opset_version=OPSET,
            **exporter,
        )
    except Exception as error:
        raise Refusal(
            f"PyTorch cannot export it to ONNX: {last_line(error)}"
        ) from error

    graph = onnx.load(folder / "model.onnx").graph
    # The exporter drops the inputs that nothing reads.
    kept = [names.index(given.name) for given in graph.input]
    samples = any(
        node.op_type.startswith(("Random", "Multinomial", "Bernoulli"))
        for node in graph.node
    )

    def flat(tensors: list[Any]) -> list[float]:
        return [
            number for tensor in tensors for number in tensor.float().flatten().tolist()
        ]

    finite = [
        call
        for call in calls
        if all(value.isfinite().all() for value in call[0] + call[1])
    ]
    if not finite:
        raise Refusal("it gives NaN or infinity on ordinary inputs")
    return {
        "inputs": [(names[index], list(calls[0][0][index].shape)) for index in kept],
        "initial": [
            (f"{state}_in", flat([module.start[name]]))
            for state, name in zip(states, changed)
        ],
        "calls": [
            (flat([inputs[index] for index in kept]), flat(outputs))
            for inputs, outputs in finite
            if not samples
        ],
        "notes": []
        if request["shapes"]
        else [
            f"the module takes inputs of the shapes {shapes}; --input-shape gives others"
        ],
    }


if __name__ == "__main__":
    path, folder, request = sys.argv[1], Path(sys.argv[2]), json.loads(sys.argv[3])
    try:
        try:
            import onnx
            import torch
        except ImportError as error:
            raise Refusal(
                f"{sys.executable} cannot import {error.name}: install torch and onnx there"
            ) from error
        warnings.simplefilter("ignore")
        torch.manual_seed(0)
        torch.set_grad_enabled(False)
        # The optimiser's profiling would slow each new shape down.
        with torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
            conversion = convert(path, folder, request)
        (folder / "conversion.json").write_text(json.dumps(conversion))
    except Refusal as refusal:
        (folder / "refusal.txt").write_text(str(refusal), encoding="utf-8")
        sys.exit(1)
