"""The interfaces of simulators that step all their copies at once, brought to one form.

They differ in when a copy's next episode starts, and in where its last observation goes.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy
from gymnasium import Env, spaces
from gymnasium.vector import VectorEnv

from policy_bridge.spaces import Refusal, batch_of, to_numpy
from policy_bridge.taps import checked_start

NEXT_STEP, SAME_STEP, DISABLED = "NextStep", "SameStep", "Disabled"
FLOAT, FLAG = numpy.dtype(float), numpy.dtype(bool)
DECLARE_MODE = 'set its metadata["autoreset_mode"] to the mode that it has'


@dataclass(slots=True)
class Step:
    """One step of every copy."""

    observations: Any
    rewards: Any
    terminated: Any
    truncated: Any
    # Whether each observation is the first of an episode.
    started: Any
    # The indices of the copies whose episodes have ended, and have been started again.
    restarted: Any = ()
    # The last observations of those episodes: in a whole batch, or as a list of theirs
    # alone. It is None if the simulator gives none.
    last: Any = None
    info: Any = None
    # The copies for which the step only started an episode, if it did for any.
    idle: Any = None


class Batch:
    """What the interfaces have in common."""

    # Whether it is a fault to give no last observations.
    owes_last_observations = True
    # Whether actions are meant to be of about unit size, whatever their bounds.
    are_action_bounds_loose = False
    observation_space: Any
    action_space: Any

    def __init__(self, env: Any) -> None:
        self.env = env
        self.count = int(env.num_envs)
        if self.count < 1:
            raise Refusal(f"its num_envs is {self.count}")
        self.nobody = numpy.zeros(self.count, bool)

    def restart(self, seed: int) -> tuple[Any, Any]:
        """The observations, and whether each is the first of an episode."""
        raise NotImplementedError

    def step(self, actions: Any) -> Step:
        raise NotImplementedError

    def column(self, values: Any, label: str, kind: Any) -> Any:
        """One value for each copy."""
        if type(values) is not numpy.ndarray or values.shape != self.nobody.shape:
            values = batch_of(values, self.count, (), label).reshape(self.count)
        return values if values.dtype is kind else values.astype(kind)


class GymnasiumBatch(Batch):
    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.observation_space = env.single_observation_space
        self.action_space = env.single_action_space
        mode = env.metadata.get("autoreset_mode")
        self.mode = getattr(mode, "value", mode)
        if self.mode not in (None, NEXT_STEP, SAME_STEP, DISABLED):
            raise Refusal(f"its autoreset_mode {mode!r} is none of Gymnasium's")
        self.ended = self.nobody
        self.has_warned = False
        # A simulator that observes tensors takes its actions as tensors too.
        self.tensor: Any = None

    def restart(self, seed: int) -> tuple[Any, Any]:
        observations, _ = checked_start(self.env.reset(seed=seed))
        self.tensor = observations if hasattr(observations, "new_tensor") else None
        self.ended = self.nobody
        return observations, ~self.nobody

    def step(self, actions: Any) -> Step:
        if self.tensor is not None:
            actions = sys.modules["torch"].as_tensor(actions, device=self.tensor.device)
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        rewards = self.column(rewards, "reward", FLOAT)
        terminated = self.column(terminated, "terminated", FLAG)
        truncated = self.column(truncated, "truncated", FLAG)
        ended = terminated | truncated
        (copies,) = ended.nonzero()
        if self.mode == DISABLED and len(copies):
            # The reset may clear the simulator's own arrays.
            outcome = rewards.copy(), terminated.copy(), truncated.copy()
            last, observations = self.reset_ended(observations, ended)
            return Step(observations, *outcome, ended, copies, last, info)

        last = last_observations(info, copies, self.count) if len(copies) else None
        if last is not None and self.mode == NEXT_STEP:
            raise Refusal(
                "it gives final_obs, as if it started episodes in the same step: "
                f"{DECLARE_MODE}"
            )
        if last is not None:
            self.mode = SAME_STEP
        if self.mode in (SAME_STEP, DISABLED):
            return Step(
                observations, rewards, terminated, truncated, ended, copies, last, info
            )

        started = self.ended
        if numpy.count_nonzero(rewards[started]):
            self.doubt_next_step()
        # The step that starts an episode is no part of it, so it cannot end one.
        playing = ~started
        self.ended = ended & playing
        endings = terminated & playing, truncated & playing
        return Step(observations, rewards, *endings, started, info=info, idle=started)

    def doubt_next_step(self) -> None:
        doubt = "it pays a reward in the step after an episode's end, which should only reset"
        if self.mode is None:
            raise Refusal(f"{doubt}, as that is Gymnasium's default: {DECLARE_MODE}")
        if not self.has_warned:
            self.has_warned = True
            print(f"warning: {doubt}. That step is left out", file=sys.stderr)

    def reset_ended(self, observations: Any, ended: Any) -> tuple[Any, Any]:
        """The observations before and after the copies that have ended are reset."""
        before = [numpy.array(leaf) for leaf in leaves(observations)]
        after, _ = checked_start(self.env.reset(options={"reset_mask": ended.copy()}))
        for old, new in zip(before, leaves(after)):
            if not numpy.array_equal(old[~ended], new[~ended], equal_nan=True):
                raise Refusal(
                    'its reset changed the observations of copies that options["reset_mask"] '
                    "did not name, so their episodes seem to have been cut"
                )
        return with_leaves(observations, before), after


def leaves(value: Any) -> list[Any]:
    members = list(value.values()) if isinstance(value, Mapping) else value
    is_nested = isinstance(value, (Mapping, tuple))
    return [to_numpy(member) for member in (members if is_nested else [value])]


def with_leaves(value: Any, arrays: list[Any]) -> Any:
    if isinstance(value, Mapping):
        return dict(zip(value, arrays))
    return tuple(arrays) if isinstance(value, tuple) else arrays[0]


def last_observations(info: Any, copies: Any, count: int) -> Any:
    """Gymnasium had the second name before version 1.0, and many have kept it."""
    for key in ("final_obs", "final_observation"):
        if isinstance(info, list):
            if (last := of_each(info, key, copies)) is not None:
                return last
        elif key in info:
            last = info[key]
            is_array = isinstance(last, numpy.ndarray)
            if not is_array and isinstance(last, (Mapping, tuple)):
                return last
            if len(last) not in (count, len(copies)):
                raise Refusal(
                    f"its {key} has {len(last)} entries, and must have one for each of the "
                    f"{count} copies, or for each of the {len(copies)} that ended"
                )
            if len(last) < count:
                return list(last)
            is_each = last.dtype.hasobject if is_array else isinstance(last, list)
            return [last[copy] for copy in copies] if is_each else last
    return None


def of_each(infos: Any, key: str, copies: Any) -> list[Any] | None:
    """The value of each of these copies, unless one has none."""
    values = [infos[copy].get(key) for copy in copies]
    return None if any(value is None for value in values) else values


class StableBaselinesBatch(Batch):
    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.observation_space = env.observation_space
        self.action_space = env.action_space

    def restart(self, seed: int) -> tuple[Any, Any]:
        self.env.seed(seed)
        return self.env.reset(), ~self.nobody

    def step(self, actions: Any) -> Step:
        observations, rewards, dones, infos = self.env.step(actions)
        ended = self.column(dones, "done", FLAG)
        (copies,) = ended.nonzero()
        truncated = self.nobody.copy()
        for copy in copies:
            truncated[copy] = infos[copy].get("TimeLimit.truncated", False)
        last = of_each(infos, "terminal_observation", copies)
        rewards = self.column(rewards, "reward", FLOAT)
        endings = ended & ~truncated, truncated
        return Step(observations, rewards, *endings, ended, copies, last, infos)


class RslRlBatch(Batch):
    """It has tensors in the place of spaces, and need have no seed and no reset."""

    owes_last_observations = False
    are_action_bounds_loose = True

    def __init__(self, env: Any) -> None:
        import torch

        super().__init__(env)
        self.torch = torch
        # A simulator that rsl_rl has stepped holds tensors that only its own mode may change.
        held = vars(getattr(env, "unwrapped", env)).values()
        is_inferring = any(torch.is_tensor(own) and own.is_inference() for own in held)
        self.mode: Any = torch.inference_mode if is_inferring else torch.no_grad
        with self.mode():
            first = self.observed(env.get_observations())
        self.observation_space = (
            spaces.Dict([(key, unbounded(own)) for key, own in first.items()])
            if isinstance(first, dict)
            else unbounded(first)
        )
        # Isaac Lab's wrapper clips to this.
        clip = to_numpy(getattr(env, "clip_actions", None))
        bound = numpy.full(env.num_actions, numpy.inf if clip is None else clip, "f")
        self.action_space = spaces.Box(-bound, bound)

    def observed(self, observations: Any) -> Any:
        """The policy's group, beside the critic's if there is one."""
        own = self.for_policy(observations)
        groups = list(observations.keys()) if hasattr(observations, "keys") else []
        if "critic" in groups and len(groups) > 1:
            return {"observation": own, "critic": observations["critic"]}
        return own

    def for_policy(self, observations: Any) -> Any:
        """Older versions give a tensor, alone or first in a tuple, and newer ones groups."""
        if isinstance(observations, tuple):
            observations = observations[0]
        if self.torch.is_tensor(observations):
            return observations
        groups = list(observations.keys())
        named = [group for group in groups if group in ("policy", "actor")]
        if len(named or groups) != 1:
            raise Refusal(
                f"its observation has the groups {groups}: "
                "name the one that the policy sees `policy`"
            )
        return observations[(named or groups)[0]]

    def restart(self, seed: int) -> tuple[Any, Any]:
        with self.mode():
            self.torch.manual_seed(seed)
            if callable(getattr(self.env, "seed", None)):
                self.env.seed(seed)
            if callable(getattr(self.env, "reset", None)):
                self.env.reset()
                return self.observed(self.env.get_observations()), ~self.nobody
            # Every copy is brought to its time limit. Any that goes on has to end by itself.
            self.env.episode_length_buf[:] = self.env.max_episode_length
        step = self.step(numpy.zeros((self.count, *self.action_space.shape), "f"))
        return step.observations, step.started.copy()

    def step(self, actions: Any) -> Step:
        with self.mode():
            actions = self.torch.as_tensor(actions, device=self.env.device)
            observations, *_, rewards, dones, extras = self.env.step(actions)
        ended = self.column(dones, "done", FLAG)
        time_outs = extras.get("time_outs", self.nobody)
        truncated = ended & self.column(time_outs, "time_outs", FLAG)
        last = extras.get("final_obs")
        if self.torch.is_tensor(last) and isinstance(
            self.observation_space, spaces.Dict
        ):
            last = {**self.observed(observations), "observation": last}
        elif last is not None:
            last = self.observed(last)
        return Step(
            self.observed(observations),
            self.column(rewards, "reward", FLOAT),
            ended & ~truncated,
            truncated,
            ended,
            ended.nonzero()[0],
            last,
            extras,
        )


def unbounded(rows: Any) -> spaces.Box:
    return spaces.Box(-numpy.inf, numpy.inf, tuple(rows.shape[1:]))


def interface_of(kind: type) -> type[Batch] | None:
    """The two libraries are known by their methods, as neither need be installed."""
    if issubclass(kind, VectorEnv):
        return GymnasiumBatch
    if hasattr(kind, "step_wait") and hasattr(kind, "env_method"):
        return StableBaselinesBatch
    is_single = issubclass(kind, Env)
    return RslRlBatch if hasattr(kind, "get_observations") and not is_single else None


def is_batch_class(kind: Any) -> bool:
    return isinstance(kind, type) and interface_of(kind) is not None


def is_batch(env: Any) -> bool:
    return is_batch_class(type(env))


def open_batch(env: Any) -> Batch:
    interface = interface_of(type(env))
    assert interface, "the caller has checked"
    return interface(env)
