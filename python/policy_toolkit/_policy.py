"""A quantized policy that acts in the caller's own loop."""

from __future__ import annotations

import json
import os
import warnings
from pathlib import Path
from typing import Any

import numpy
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._notebook import framed
from ._observations import Layout, to_floats
from .errors import Error, InputError


class Policy:
    """A `.policy` file. It runs the chip's own runtime, so it gives the chip's bits.

    Get one from `train`, `quantize` or `load`. It keeps any history and hidden state
    between calls, for one copy of an environment or for each row of a batch.
    """

    def __init__(
        self,
        model: _native.Model,
        report: dict[str, Any] | None = None,
        in_floats: bool = False,
    ) -> None:
        self._model = model
        self._in_floats = in_floats
        self._inspection = json.loads(model.inspect())
        self._layout = Layout(self._inspection)
        self._actor = _native.Actor(model, 1, in_floats)
        self._own_sampling = bool(self._inspection["env_setup"].get("sample_actions"))
        self._float_policy: Policy | None = None
        self.report = report
        """The gate's findings, if the policy has just been trained or quantized."""

    def __repr__(self) -> str:
        kind = "float" if self._in_floats else f"{len(self.to_bytes())} bytes"
        inputs, outputs, env = (
            self._inspection[key] for key in ("inputs", "outputs", "env")
        )
        return f"<Policy {env!r}: {inputs} in, {outputs} out, {kind}>"

    def _repr_html_(self) -> str | None:
        return None if self._in_floats else framed(self._model.report_html())

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is of the file alone, and starts a new episode."""
        return from_bytes, (self.to_bytes(),)

    @property
    def gate(self) -> str | None:
        """The gate's verdict, such as "passed". A file that was loaded does not hold one."""
        return self.report["verdict"] if self.report else None

    @property
    def float_policy(self) -> Policy:
        """The policy before it was quantized, to act with and to evaluate."""
        if not self._model.has_float():
            raise InputError(
                "a policy that was loaded from a file has no float original"
            )
        self._float_policy = self._float_policy or Policy(self._model, in_floats=True)
        return self._float_policy

    @property
    def saturated_inputs(self) -> int:
        """How many observed values have been out of range, as wrong units make them."""
        return self._actor.saturated_inputs

    def inspect(self) -> dict[str, Any]:
        """The fields, the layers and the cost, as `policy inspect --json` prints them."""
        return dict(json.loads(self._quantized().inspect()))

    def reset(self, dones: ArrayLike | None = None, *, seed: int | None = None) -> None:
        """Starts a new episode, which clears the history and the hidden state.

        `dones` has a flag for each row of a batch, and only those rows then start anew. A
        policy that samples its actions draws them from `seed`.
        """
        if seed is not None:
            self._actor.seed = seed % 2**64
        if dones is None:
            self._actor.has_acted = False
            self._actor.reset(list(range(self._actor.copies)))
        elif self._actor.has_acted:
            flags = to_floats(dones, "`dones`").ravel()
            if len(flags) != self._actor.copies:
                raise InputError(
                    f"`dones` must have a flag for each of the {self._actor.copies} rows"
                )
            self._actor.reset(flags.nonzero()[0].tolist())

    def act(self, observation: Any, mask: ArrayLike | None = None) -> Any:
        """Returns the action for one observation, or a row of actions for each of a batch.

        An observation is in the machine's own units, beneath any wrappers that were folded
        in. It is an array, a tensor, or a dict by the keys that name the fields. One choice
        is an int, several are an array of ints, and continuous actions are an array of
        floats. `mask` says which choices are allowed.
        """
        if (
            mask is None
            and (action := self._actor.act_plainly(observation)) is not None
        ):
            return action
        rows, is_batch = self._layout.rows(observation)
        actions = self._act(rows, mask)
        if is_batch:
            return actions
        return actions[0] if actions.ndim > 1 else int(actions[0])

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: ArrayLike | None = None,
        deterministic: bool | None = None,
        action_masks: ArrayLike | None = None,
    ) -> tuple[NDArray[Any], Any]:
        """Acts as a model of Stable-Baselines3 does, and returns the actions and the state.

        Without a `state`, the policy goes on from its own. `episode_start` has a flag for each
        row whose episode starts here. Unless `deterministic` is given, the policy acts as it
        was evaluated.
        """
        rows, is_batch = self._layout.rows(observation)
        if isinstance(state, _native.Actor):
            self._actor = state
        elif episode_start is not None and numpy.all(episode_start):
            self._start(len(rows))
        self._fit(len(rows))
        if episode_start is not None:
            self.reset(episode_start)
        is_changed = deterministic is not None and deterministic == self._own_sampling
        if is_changed:
            self._actor.set_sampling(not deterministic)
        try:
            actions = self._act(rows, action_masks)
        finally:
            if is_changed:
                self._actor.set_sampling(self._own_sampling)
        state = self._actor if self._actor.remembers else None
        return actions if is_batch else actions[0, ...], state

    def to_bytes(self) -> bytes:
        """The contents of the `.policy` file."""
        return self._quantized().to_bytes()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the `.policy` file. It replaces only an empty file or another policy.

        A policy from `quantize` also writes its report there, as `NAME.report.html`.
        """
        self._quantized().save(path)
        if Path(path).is_file():
            try:
                self._model.save_report_beside(path)
            except Error as error:
                warnings.warn(str(error), stacklevel=2)

    def export_source(
        self, path: str | os.PathLike[str], name: str | None = None
    ) -> Path:
        """Writes C source as a library for Arduino, PlatformIO, ESP-IDF, Zephyr and CMake.

        `path` is a folder or a `.zip`. Each C identifier starts with `name`, which is the
        last part of that path by default. Returns the path.
        """
        self._quantized().export_source(path, name or Path(path).resolve().stem)
        return Path(path)

    def c_header(self, name: str) -> str:
        """The text of the header for the static C library, as `policy export --c` gives it."""
        return self._quantized().header(name)

    def _quantized(self) -> _native.Model:
        if self._in_floats:
            raise InputError("a float policy can only act and be evaluated")
        return self._model

    def _act(self, rows: NDArray[numpy.float32], mask: ArrayLike | None) -> Any:
        self._fit(len(rows))
        masks = None if mask is None else numpy.ascontiguousarray(mask, bool).ravel()
        actions = self._actor.act(rows, masks).reshape(len(rows), -1)
        is_one_choice = actions.shape[1] == 1 and actions.dtype.kind == "i"
        return actions[:, 0] if is_one_choice else actions

    def _fit(self, copies: int) -> None:
        if copies == self._actor.copies:
            return
        if self._actor.remembers and self._actor.has_acted:
            raise InputError(
                f"the policy remembers the episodes of {self._actor.copies} copies, and is "
                f"given {copies}: call reset() first"
            )
        self._start(copies)

    def _start(self, copies: int) -> None:
        """Makes a new actor, which leaves any that a caller holds as a state as it is."""
        earlier = self._actor
        self._actor = _native.Actor(self._model, copies, self._in_floats)
        self._actor.saturated_inputs = earlier.saturated_inputs
        self._actor.seed = earlier.seed
        self._actor.reset(list(range(copies)))


def load(path: str | os.PathLike[str]) -> Policy:
    """Reads a `.policy` file, or the one in the folder of a run."""
    return Policy(_native.Model.read(path))


def from_bytes(contents: bytes) -> Policy:
    return Policy(_native.Model.from_bytes(contents))
