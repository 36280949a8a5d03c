"""Exports a `torch.nn.Module`, and gives the gate that module's own outputs."""

from __future__ import annotations

import contextlib
import copy
import importlib.util
import inspect
import itertools
import math
import os
import sys
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy
import torch
from numpy.typing import NDArray

from .errors import InputError

OPSET = 17
ACTION_KEYS = ("action", "actions", "mean", "mu", "logits")


@contextlib.contextmanager
def evaluating(module: torch.nn.Module) -> Iterator[None]:
    """Turns dropout and the like off, and leaves each part in the mode that it had."""
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for part, mode in modes:
            part.training = mode


def leaves(value: Any, name: str) -> list[tuple[str, Any]]:
    """Each tensor in some nested values, with a name. A dict's members have their keys."""
    if isinstance(value, torch.distributions.Distribution):
        return [(name, likeliest(value))]
    if isinstance(value, Mapping):
        return [leaf for key, own in value.items() for leaf in leaves(own, str(key))]
    if isinstance(value, (tuple, list)):
        names = getattr(value, "_fields", None) or (
            f"{name}{i}" for i in range(len(value))
        )
        return [leaf for own, key in zip(value, names) for leaf in leaves(own, key)]
    return [(name, value)] if torch.is_tensor(value) else []


def with_leaves(value: Any, tensors: Iterator[Any]) -> Any:
    if isinstance(value, Mapping):
        return {key: with_leaves(own, tensors) for key, own in value.items()}
    if isinstance(value, (tuple, list)):
        return tuple(with_leaves(own, tensors) for own in value)
    return next(tensors) if torch.is_tensor(value) else value


def likeliest(distribution: Any) -> Any:
    """The logits of a choice, or the centre of a continuous action."""
    if isinstance(distribution, torch.distributions.Categorical):
        return (
            distribution.probs if "probs" in vars(distribution) else distribution.logits
        )
    if not hasattr(distribution, "base_dist"):
        return distribution.mean
    centre = likeliest(distribution.base_dist)
    for transform in getattr(distribution, "transforms", ()):
        centre = transform(centre)
    return centre


class FlatModule(torch.nn.Module):
    """Takes flat arguments, and returns the action followed by each state."""

    def __init__(
        self,
        module: torch.nn.Module,
        example: tuple[Any, ...],
        output: Any,
        has_states: bool,
    ) -> None:
        super().__init__()
        self.module = module
        self.example = example
        inputs = [tensor for _, tensor in leaves(example, "")]
        try:
            outputs = leaves(module(*example), "")
        except Exception as error:
            raise InputError(
                f"the module does not take its `example`: {error}"
            ) from error
        # The last arguments are states if the last results have their shapes.
        self.states = max(
            count
            for count in range(
                max(min(len(inputs), len(outputs)), 1) if has_states else 1
            )
            if [tensor.shape for tensor in inputs[len(inputs) - count :]]
            == [tensor.shape for _, tensor in outputs[len(outputs) - count :]]
        )
        self.index = action_index(outputs[: len(outputs) - self.states], output)
        self.name = outputs[self.index][0]

    def forward(self, *tensors: Any) -> tuple[Any, ...]:
        result = self.module(*with_leaves(self.example, iter(tensors)))
        outputs = [tensor for _, tensor in leaves(result, "")]
        return outputs[self.index], *outputs[len(outputs) - self.states :]


def action_index(outputs: list[tuple[str, Any]], output: Any) -> int:
    names = [name for name, _ in outputs]
    if not names:
        raise InputError("the module returns no tensor")
    if output is not None and str(output) in names:
        return names.index(str(output))
    if output is None:
        if key := next((key for key in ACTION_KEYS if key in names), None):
            return names.index(key)
        sizes = [tensor.numel() for _, tensor in outputs]
        # A critic's value may follow the action.
        if len(sizes) == 1 or (sizes[0] > 1 and max(sizes[1:]) == 1):
            return 0

    shapes = ", ".join(f"{name}: {tuple(tensor.shape)}" for name, tensor in outputs)
    raise InputError(
        f"the module returns {shapes}. Pass `output` with the one that is the action, or if "
        "one is a hidden state, `example` with a state among the arguments"
    )


class LiveModule:
    """A module, with the arguments that it takes for one observation."""

    def __init__(
        self,
        module: torch.nn.Module,
        example: tuple[Any, ...],
        output: Any,
        has_states: bool,
    ) -> None:
        self.module = module
        self.inputs = leaves(example, "input")
        is_scripted = isinstance(module, torch.jit.ScriptModule)
        # Calls change a module that keeps a state, so the caller's own is not probed.
        probed = FlatModule(
            copy.deepcopy(module) if is_scripted else module,
            example,
            output,
            has_states,
        )
        tensors = [torch.full_like(tensor, 0.5) for _, tensor in self.inputs]
        first, second = (probed(*tensors)[0].clone() for _ in range(2))
        self.keeps_state = not torch.equal(first.nan_to_num(), second.nan_to_num())
        if self.keeps_state and not is_scripted:
            raise InputError(
                "the module gives two results for one input. If it samples, pass one that returns "
                "its mean, its logits or its distribution, or pass the whole model of "
                "Stable-Baselines3. If it keeps a state, pass torch.jit.script(module)"
            )
        self.flat = probed

    @classmethod
    def of(
        cls,
        module: torch.nn.Module,
        env: Any,
        calibration: Any,
        options: dict[str, Any],
    ) -> LiveModule:
        """Takes the options that are about the module out of `options`."""
        if options.get("normalize") not in (None, "none"):
            raise InputError(
                "put the normaliser into the module, and leave `normalize` out"
            )
        example, shapes = options.pop("example", None), options.pop("input_shape", None)
        if example is None and shapes is not None:
            shapes = [shapes] if isinstance(shapes[0], int) else shapes
            example = tuple(zeros_for(module, shape) for shape in shapes)
        if example is None:
            example = find_example(module, env, calibration)
        if isinstance(example, numpy.ndarray):
            example = torch.as_tensor(example).to(zeros_for(module, ()))
        example = example if isinstance(example, tuple) else (example,)
        options["normalize"] = "none"
        return cls(
            module, example, options.pop("output", None), options.get("state") != "none"
        )

    def export(self, folder: Path, options: dict[str, Any]) -> Path:
        """Writes the file to import, and adds the options that it needs."""
        if importlib.util.find_spec("onnx") is None:
            raise InputError("PyTorch needs onnx to export a module: pip install onnx")
        if isinstance(self.module, torch.jit.ScriptModule):
            return self.save_script(folder / "module.pt", options)
        return self.trace_to_onnx(folder / "module.onnx", options)

    def save_script(self, path: Path, options: dict[str, Any]) -> Path:
        torch.jit.save(self.module, path)
        options.setdefault("python", sys.executable)
        # These are the names that the TorchScript importer gives a module's results.
        name = self.flat.name
        options["output"] = f"output_{name}" if name.isdigit() else name or "output"
        options["input_shape"] = [tuple(tensor.shape) for _, tensor in self.inputs]
        return path

    def trace_to_onnx(self, path: Path, options: dict[str, Any]) -> Path:
        flat, tensors = self.flat, [tensor for _, tensor in self.inputs]
        if any(
            tensor.is_floating_point() and tensor.dtype != torch.float32
            for tensor in tensors
        ):
            flat, tensors = (
                copy.deepcopy(flat).float(),
                [tensor.float() for tensor in tensors],
            )
        states = [f"state{index}" for index in range(flat.states)]
        names = [name for name, _ in self.inputs[: len(tensors) - len(states)]]
        options["state"] = [f"{state}_in={state}_out" for state in states] or "none"
        # The newer exporter needs another package, and PyTorch before 2.5 has only this one.
        exporter: dict[str, Any] = (
            {"dynamo": False} if torch.__version__ >= "2.5" else {}
        )
        try:
            # The tracer warns of what it may get wrong, and the gate checks all that.
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                torch.onnx.export(
                    flat.eval(),
                    tuple(tensors),
                    os.fspath(path),
                    input_names=names + [f"{state}_in" for state in states],
                    output_names=["action"] + [f"{state}_out" for state in states],
                    opset_version=OPSET,
                    **exporter,
                )
        except Exception as error:
            raise InputError(f"PyTorch cannot export the module: {error}") from error
        return path

    def outputs(self, inputs: NDArray[Any], episodes: list[int]) -> NDArray[Any]:
        """Each row is a call of its own, as a module may branch on its input."""
        tensors = [tensor for _, tensor in self.inputs]
        observed = tensors[: len(tensors) - self.flat.states]
        rows = torch.from_numpy(inputs).reshape(sum(episodes), -1)
        sizes = [tensor.numel() for tensor in observed]
        if sum(sizes) != rows.shape[1]:
            raise InputError(
                "`example` must be a batch of one, with only the arguments that the module reads"
            )
        blocks = zip(torch.split(rows, sizes, dim=1), observed)
        steps = zip(*(block.to(own).reshape(-1, *own.shape) for block, own in blocks))
        actions = []
        for length in episodes:
            flat = self.started() if self.keeps_state else self.flat
            states = [torch.zeros_like(tensor) for tensor in tensors[len(observed) :]]
            for step in itertools.islice(steps, length):
                action, *states = flat(*step, *states)
                actions.append(action.flatten().clone())
        return torch.cat(actions).float().cpu().numpy()

    def started(self) -> FlatModule:
        """A copy of a module that keeps a state, at the start of an episode."""
        flat = copy.copy(self.flat)
        flat._modules = {"module": copy.deepcopy(self.module)}
        for name in ("reset_memory", "reset"):
            method = getattr(flat.module, name, None)
            if method is not None and len(method.schema.arguments) == 1:
                method()
                break
        return flat


def zeros_for(module: torch.nn.Module, shape: Any) -> Any:
    weight = next(module.parameters(), torch.zeros(0))
    return torch.zeros(tuple(shape), dtype=weight.dtype, device=weight.device)


def find_example(module: torch.nn.Module, env: Any, calibration: Any) -> Any:
    """Tries the shapes that the observations have, and then those of the weights."""
    is_scripted = isinstance(module, torch.jit.ScriptModule)
    cells = (torch.nn.RNNBase, torch.nn.RNNCellBase)
    is_recurrent = any(isinstance(part, cells) for part in module.modules())
    # An optional state that is left out would start anew in every step.
    if is_recurrent and len(inspect.signature(module.forward).parameters) > 1:
        raise InputError(
            "the module is recurrent: pass `example` with its arguments for one observation, "
            "the last of which is its state"
        )
    shapes = [calibration.shape[1:]] if isinstance(calibration, numpy.ndarray) else []
    space = getattr(
        env, "single_observation_space", getattr(env, "observation_space", None)
    )
    if shape := getattr(space, "shape", None):
        shapes += [shape, (math.prod(shape),)]
    shapes += [weight.shape[1:] for weight in module.parameters() if weight.ndim == 2]
    probed = copy.deepcopy(module) if is_scripted else module
    failure = None
    for shape in dict.fromkeys(map(tuple, shapes)):
        try:
            result = leaves(probed(example := zeros_for(module, (1, *shape))), "")
        except Exception as error:  # noqa: BLE001
            failure = failure or error
        else:
            # Dense layers take any further axes for more of the batch.
            if len(shape) > 1 and result and result[0][1].shape[1:-1] == shape[:-1]:
                raise InputError(
                    f"the module acts on each row of an observation of the shape {shape}: "
                    "give it one row for each observation, or pass `example`"
                )
            return example
    raise InputError(
        "the module takes no row of values as its only argument: pass `example` with "
        "its arguments for one observation"
    ) from failure
