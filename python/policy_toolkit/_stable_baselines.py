"""Exports a model of Stable-Baselines3, and gives the gate that model's own actions."""

from __future__ import annotations

import functools
import itertools
from pathlib import Path
from typing import Any

import numpy
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from stable_baselines3.common import vec_env

from ._torch import LiveModule, evaluating, zeros_for
from .errors import InputError

ROWS_AT_ONCE = 512
LIBRARIES = ("stable_baselines3", "sb3_contrib", "torch")
# The import does the work of these, from the model's file and its options.
OUTER_WRAPPERS = (
    vec_env.VecCheckNan,
    vec_env.VecFrameStack,
    vec_env.VecMonitor,
    vec_env.VecNormalize,
    vec_env.VecTransposeImage,
)


class LiveAgent:
    """A model, with the normaliser and the stack of frames that it learned behind."""

    def __init__(
        self, model: Any, env: Any, needs_env: bool, options: dict[str, Any]
    ) -> None:
        self.model = model
        self.is_standard = all(
            type(part).__module__.partition(".")[0] in LIBRARIES
            for part in model.policy.modules()
        )
        # The model's own wrappers come first, as one for evaluation may not have been synced.
        chain = wrappers_of(model.get_env()) + wrappers_of(env)
        self.normalizer = options.get("normalize")
        if self.normalizer is None:
            self.normalizer = first_of(chain, vec_env.VecNormalize)
        elif (
            not isinstance(self.normalizer, vec_env.VecNormalize)
            and self.normalizer != "none"
        ):
            raise InputError(
                'for a live model, `normalize` is a VecNormalize or "none": '
                "pass VecNormalize.load(path, venv)"
            )
        if self.normalizer not in (None, "none") and is_untrained(self.normalizer):
            raise InputError(
                "the VecNormalize has seen no observations: load the statistics that the model "
                "learned behind, with VecNormalize.load(path, venv)"
            )
        options["normalize"] = self.normalizer
        if stack := first_of(chain, vec_env.VecFrameStack):
            options.setdefault("observation_history", stack.stacked_obs.n_stack)
            options.setdefault("history_padding", "zeros")
        self.frames = options.get("observation_history") or 1
        env = model.get_env() if env is None and needs_env else env
        self.env = bare(env)
        if callable(env):
            self.env = functools.wraps(env, updated=())(
                lambda **given: bare(env(**given))
            )

    def export(self, folder: Path, options: dict[str, Any]) -> Path:
        """Writes the file to import, and adds the options that it needs."""
        policy = self.model.policy
        if self.is_standard or not isinstance(self.model.observation_space, spaces.Box):
            self.model.save(folder / "model.zip")
            return folder / "model.zip"
        # The file holds no code, so a network with parts of the user's own is traced.
        with evaluating(policy):
            example = zeros_for(policy, (1, *self.model.observation_space.shape))
            return LiveModule(Deterministic(policy), (example,), None, False).export(
                folder, options
            )

    def outputs(self, inputs: NDArray[Any], episodes: list[int]) -> NDArray[Any]:
        rows = inputs.reshape(sum(episodes), -1)
        actions = []
        _, state = self.predict(rows[:1], None)
        # A part of the user's own may branch on its input, so it gets each row alone.
        if self.is_standard and (state is None or max(episodes) == 1):
            for start in range(0, len(rows), ROWS_AT_ONCE):
                actions.append(
                    self.predict(rows[start : start + ROWS_AT_ONCE], None)[0]
                )
        else:
            steps = iter(rows)
            for length in episodes:
                state = None
                for row in itertools.islice(steps, length):
                    action, state = self.predict(row[None], state)
                    actions.append(action)
        return numpy.concatenate(actions, axis=None).astype(numpy.float32)

    def predict(self, rows: NDArray[Any], state: Any) -> Any:
        observations = self.normalized(unflattened(self.model.observation_space, rows))
        starts = numpy.full(len(rows), state is None)
        return self.model.predict(observations, state, starts, deterministic=True)

    @functools.cached_property
    def normalizes_whole(self) -> bool:
        """This is cached, as comparing two spaces takes as long as a small network's step."""
        own = getattr(self.normalizer, "observation_space", None)
        return bool(own == self.model.observation_space)

    def normalized(self, observations: Any) -> Any:
        if not isinstance(self.normalizer, vec_env.VecNormalize):
            return observations
        if self.normalizes_whole:
            return self.normalizer.normalize_obs(observations)
        # Frames were normalised before they were stacked along the last axis.
        if not isinstance(observations, dict):
            frames = numpy.split(observations, self.frames, axis=-1)
            return numpy.concatenate(
                [self.normalizer.normalize_obs(f) for f in frames], -1
            )
        parts = {
            key: numpy.split(own, self.frames, -1) for key, own in observations.items()
        }
        each = [
            self.normalizer.normalize_obs(dict(zip(parts, f)))
            for f in zip(*parts.values())
        ]
        return {
            key: numpy.concatenate([frame[key] for frame in each], -1) for key in parts
        }


class Deterministic(torch.nn.Module):
    """What `predict` does between its conversions from NumPy and back."""

    def __init__(self, policy: Any) -> None:
        super().__init__()
        self.policy = policy

    def forward(self, observation: Any) -> Any:
        action = self.policy._predict(observation, deterministic=True)
        space = self.policy.action_space
        if not isinstance(space, spaces.Box):
            return action
        low, high = (
            torch.as_tensor(bound).to(action) for bound in (space.low, space.high)
        )
        if self.policy.squash_output:
            return low + 0.5 * (action + 1) * (high - low)
        return torch.minimum(torch.maximum(action, low), high)


def bare(env: Any) -> Any:
    while type(env) in OUTER_WRAPPERS:
        env = env.venv
    return env


def is_untrained(normalizer: Any) -> bool:
    statistics = vars(normalizer).get("obs_rms", {})
    each = statistics.values() if isinstance(statistics, dict) else [statistics]
    return bool(normalizer.norm_obs) and any(own.count < 1 for own in each)


def wrappers_of(env: Any) -> list[Any]:
    chain = []
    while isinstance(env, vec_env.VecEnvWrapper):
        chain.append(env)
        env = env.venv
    return chain


def first_of(chain: list[Any], kind: type) -> Any:
    return next((wrapper for wrapper in chain if isinstance(wrapper, kind)), None)


def unflattened(space: Any, rows: NDArray[Any]) -> Any:
    """A batch of observations, from the network's inputs, in which a choice is one-hot."""
    if isinstance(space, spaces.Dict):
        ends = numpy.cumsum([spaces.flatdim(member) for member in space.values()])
        blocks = numpy.split(rows, ends[:-1], axis=1)
        return {
            key: unflattened(space[key], block) for key, block in zip(space, blocks)
        }
    if isinstance(space, spaces.Discrete):
        return rows.argmax(axis=1)
    if isinstance(space, spaces.MultiDiscrete):
        blocks = numpy.split(rows, numpy.cumsum(space.nvec)[:-1], axis=1)
        return numpy.stack([block.argmax(axis=1) for block in blocks], axis=1)
    return rows.reshape(len(rows), *space.shape)
