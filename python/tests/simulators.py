"""Two small tasks, each behind every interface that a batched simulator can have."""

import gymnasium
import numpy
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

COPIES = 8
RICH, POOR, FORK, ROAD, CLIFF = range(5)


class Ledger:
    """Shows its episode's number and step. Odd episodes are cut short, and even ones end."""

    width = 2

    def __init__(self, count):
        self.episode, self.time = numpy.zeros((2, count), int)

    def start(self, copies, rng):
        self.episode[copies] = rng.integers(1, 1 << 20, copies.sum())
        self.time[copies] = 0

    def observe(self):
        return numpy.stack([self.episode, self.time], 1).astype(numpy.float32)

    def step(self, pushes):
        self.time += 1
        ended = self.time >= length_of(self.episode)
        is_odd = self.episode % 2 == 1
        return numpy.ones(len(pushes)), ended & ~is_odd, ended & is_odd


def length_of(episode):
    return 1 + episode % 7


class Dilemmas:
    """RICH pays 1 for ever and POOR nothing. The other states are each one choice.

    At the FORK, pushing leads to RICH and waiting pays 0.5 and leads to POOR. The episode is
    then cut short, so pushing wins only if its own last observation is bootstrapped from.
    On the ROAD, pushing pays 0.8 and is cut short there, and waiting pays 1 and ends. Pushing wins
    if anything is bootstrapped from. At the CLIFF both end, and waiting pays more. Pushing
    shows RICH, and so would win if an end were bootstrapped from.
    """

    width = 5

    def __init__(self, count):
        self.state, self.left = numpy.zeros((2, count), int)

    def start(self, copies, rng):
        self.state[copies] = rng.integers(0, 5, copies.sum())
        self.left[copies] = rng.integers(1, 4, copies.sum())

    def observe(self):
        return numpy.eye(5, dtype=numpy.float32)[self.state]

    def step(self, pushes):
        state = self.state
        pay = numpy.array([[1, 1], [0, 0], [0.5, 0], [1, 0.8], [1, 0.5]])
        leads = numpy.array(
            [[RICH] * 2, [POOR] * 2, [POOR, RICH], [ROAD] * 2, [POOR, RICH]]
        )
        self.state = leads[state, pushes.astype(int)]
        self.left -= 1
        terminated = (state == CLIFF) | (state == ROAD) & ~pushes
        truncated = ~terminated & ((state >= FORK) | (self.left <= 0))
        return pay[state, pushes.astype(int)], terminated, truncated


TASKS = {"ledger": Ledger, "dilemmas": Dilemmas}


class Batch(VectorEnv):
    """It observes into one buffer, as a simulator that is careful of its speed does."""

    def __init__(self, task="ledger", mode="NextStep", num_envs=COPIES):
        self.task, self.num_envs = TASKS[task](num_envs), num_envs
        self.mode = AutoresetMode(mode)
        self.metadata = {"autoreset_mode": self.mode, "period": 0.25}
        self.single_observation_space = Box(-numpy.inf, numpy.inf, (self.task.width,))
        self.single_action_space = Discrete(2)
        self.buffer = numpy.zeros((num_envs, self.task.width), numpy.float32)
        self.ended = numpy.zeros(num_envs, bool)

    def observe(self):
        self.buffer[:] = self.task.observe()
        return self.buffer

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        copies = (options or {}).get("reset_mask", numpy.ones(self.num_envs, bool))
        self.task.start(copies, self.np_random)
        self.ended = self.ended & ~copies
        return self.observe(), {}

    def step(self, actions):
        assert actions.shape == (self.num_envs,)
        rewards, terminated, truncated = self.task.step(actions > 0)
        info = {}
        if self.mode == AutoresetMode.NEXT_STEP:
            self.task.start(self.ended, self.np_random)
            for values in (rewards, terminated, truncated):
                values[self.ended] = 0
        elif self.mode == AutoresetMode.SAME_STEP:
            info["final_obs"] = self.task.observe()
            self.task.start(terminated | truncated, self.np_random)
        else:
            assert not self.ended.any()
        self.ended = terminated | truncated
        return self.observe(), rewards, terminated, truncated, info

    def render(self):
        return [numpy.full((20, 30, 3), 9 * row[1], numpy.uint8) for row in self.buffer]


class Single(gymnasium.Env):
    def __init__(self, task="ledger"):
        self.task = TASKS[task](1)
        self.observation_space = Box(-numpy.inf, numpy.inf, (self.task.width,))
        self.action_space = Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.task.start(numpy.ones(1, bool), self.np_random)
        return self.task.observe()[0], {}

    def step(self, action):
        rewards, terminated, truncated = self.task.step(numpy.array([action > 0]))
        return self.task.observe()[0], rewards[0], terminated[0], truncated[0], {}


def synchronous(task, mode):
    return SyncVectorEnv([lambda: Single(task)] * COPIES, autoreset_mode=mode)


def stable_baselines(task="ledger", num_envs=COPIES):
    from stable_baselines3.common.vec_env import DummyVecEnv

    return DummyVecEnv([lambda: Single(task)] * num_envs)


def rsl_rl(task="ledger", num_envs=COPIES, gives_last=True, clip_actions=1.0):
    """It has no reset, and does not heed `episode_length_buf` either."""
    import torch
    from rsl_rl.env import VecEnv
    from tensordict import TensorDict

    class Tensors(VecEnv):
        def __init__(self):
            self.num_envs, self.num_actions, self.device = num_envs, 1, "cpu"
            self.max_episode_length, self.clip_actions = 10, clip_actions
            self.episode_length_buf = torch.zeros(num_envs, dtype=torch.long)
            self.batch = Batch(task, "SameStep", num_envs)
            self.batch.reset(seed=0)

        def groups(self, observations):
            own = torch.from_numpy(observations)
            return TensorDict({"critic": own[:, :1], "policy": own}, [num_envs])

        def get_observations(self):
            return self.groups(self.batch.observe())

        def step(self, actions):
            observations, *rest, info = self.batch.step(actions.numpy()[:, 0])
            rewards, terminated, truncated = map(torch.from_numpy, rest)
            extras = {"time_outs": truncated}
            if gives_last:
                extras["final_obs"] = self.groups(info["final_obs"])
            return self.groups(observations), rewards, terminated | truncated, extras

    return Tensors()


gymnasium.register("StableBaselines-v0", vector_entry_point=stable_baselines)
gymnasium.register("RslRl-v0", vector_entry_point=rsl_rl)
