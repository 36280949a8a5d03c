"""Saves agents across algorithms, spaces, activations, stacks and normalisers.

Prints, for each, how to import it, and what `predict` does in the episode of NAME.csv.

Usage: sb3_differential.py FOLDER
"""

import functools
import itertools
import json
import os
import sys
import warnings
from dataclasses import dataclass, field

import numpy
import torch
from gymnasium import spaces, wrappers
from sb3_contrib import ARS, QRDQN, TQC, TRPO, CrossQ, MaskablePPO, RecurrentPPO
from sb3_environments import Tape
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3
from stable_baselines3.common import torch_layers
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize
from torch import nn

FRAMES = 3
ANY_ACTIONS = ["box", "choice", "choices", "switches"]
ALGORITHMS = {
    PPO: ANY_ACTIONS,
    A2C: ANY_ACTIONS,
    TRPO: ANY_ACTIONS,
    MaskablePPO: ANY_ACTIONS[1:],
    DQN: ["choice"],
    QRDQN: ["choice"],
    CrossQ: ["box"],
    SAC: ["box"],
    TQC: ["box"],
    TD3: ["box"],
    DDPG: ["box"],
    ARS: ["box", "choice"],
}
ACTIVATIONS = [nn.ReLU, nn.Tanh, nn.ELU, nn.LeakyReLU, nn.Sigmoid]
ACTIVATIONS += [nn.SiLU, nn.GELU, nn.Mish, nn.Softplus, nn.Identity]


class LeakyReLU(nn.LeakyReLU):
    def __init__(self):
        super().__init__(0.5)


class FlattenExtractor(torch_layers.FlattenExtractor):
    def forward(self, observations):
        return -super().forward(observations)


class Rectified(ActorCriticPolicy):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options, activation_fn=nn.ReLU)


class Halving(VecNormalize):
    def normalize_obs(self, obs):
        return super().normalize_obs(obs) / 2


@dataclass
class Case:
    algorithm: type = PPO
    sees: str = "vector"
    does: str = "box"
    options: dict = field(default_factory=dict)
    settings: dict = field(default_factory=dict)
    policy: object = None
    # Each name is a key of WRAPPERS. The innermost comes first.
    behind: tuple = ()
    # These are what the user says of the history.
    zeros: bool | None = None
    terms: list | None = None
    # This changes the agent before it is saved.
    change: object = None
    # These words must be in the refusal, if the agent is to be refused.
    refusal: str | None = None
    # The command also plays the agent in its environment.
    plays: bool = False


WRAPPERS = {
    "frames": lambda env: wrappers.FrameStackObservation(env, FRAMES),
    "zero_frames": lambda env: wrappers.FrameStackObservation(
        env, FRAMES, padding_type="zero"
    ),
    "flatten": wrappers.FlattenObservation,
    "vec_stack": lambda env: VecFrameStack(env, FRAMES),
    "vec_stack_first": lambda env: VecFrameStack(env, FRAMES, "first"),
    "vec_normalize": lambda env: VecNormalize(env, clip_obs=1.2, epsilon=0.05),
    "vec_normalize_gyro": lambda env: VecNormalize(env, norm_obs_keys=["gyro"]),
    "vec_normalize_rewards": lambda env: VecNormalize(env, norm_obs=False),
    "vec_normalize_halving": Halving,
}


def algorithms_and_activations():
    activations = itertools.cycle(ACTIVATIONS)
    for algorithm, actions in ALGORITHMS.items():
        for does in actions:
            yield Case(algorithm, does=does)
            yield Case(algorithm, "even", does, {"activation_fn": next(activations)})
        if algorithm not in (ARS, CrossQ):
            yield Case(algorithm, "mixed", actions[0])
    gsde = {"use_sde": True}
    yield Case(settings=gsde)
    yield Case(settings=gsde, options={"squash_output": True})
    for algorithm, clip in [(SAC, 0.3), (SAC, 0.0), (TQC, 0.3)]:
        yield Case(algorithm, settings=gsde, options={"clip_mean": clip})
    for options in [{}, {"with_bias": True, "squash_output": True}]:
        for does in ["box", "choice"]:
            yield Case(ARS, does=does, policy="LinearPolicy", options=options)
    yield Case(ARS, options={"squash_output": False, "with_bias": False})
    yield Case(CrossQ, options={"batch_norm": False})
    yield Case(options={"net_arch": []})
    yield Case(options={"net_arch": {"pi": [9, 8, 7], "vf": [5]}})
    yield Case(options={"share_features_extractor": False, "normalize_images": False})


def memories_and_pictures():
    for does, options in [
        ("box", {}),
        ("choice", {"n_lstm_layers": 2}),
        ("choices", {"shared_lstm": True, "enable_critic_lstm": False}),
    ]:
        options = options | {"lstm_hidden_size": 6}
        yield Case(
            RecurrentPPO,
            does=does,
            policy="MlpLstmPolicy",
            options=options,
            plays=does == "box",
        )
    small = {"features_extractor_kwargs": {"features_dim": 16}}
    for algorithm in [PPO, DQN, SAC, QRDQN]:
        yield Case(
            algorithm,
            "image",
            ALGORITHMS[algorithm][0],
            small,
            policy="CnnPolicy",
            plays=algorithm is PPO,
        )
    yield Case(sees="colours", policy="CnnPolicy", options=small, plays=True)
    yield Case(
        RecurrentPPO,
        "image",
        policy="CnnLstmPolicy",
        options=small | {"lstm_hidden_size": 6},
    )
    yield Case(
        sees="camera",
        options={"features_extractor_kwargs": {"cnn_output_dim": 8}},
        plays=True,
    )
    yield Case(sees="image")


def spaces_stacks_and_normalizers():
    algorithms = itertools.cycle([PPO, SAC, DQN, A2C, TD3])

    def case(sees, *behind, **more):
        algorithm = next(algorithms)
        return Case(algorithm, sees, ALGORITHMS[algorithm][0], behind=behind, **more)

    for sees in ["doubles", "transposed", "counts", "choice", "choices", "switches"]:
        yield case(sees)
    for sees in ["vector", "matrix", "terms"]:
        plays = sees == "terms"
        yield case(sees, "vec_normalize")
        yield case(sees, "vec_stack", plays=plays)
        yield case(sees, "vec_stack", "vec_normalize", plays=plays)
        yield case(sees, "vec_normalize", "vec_stack", plays=plays)
    yield case("matrix", "vec_stack_first")
    yield case("terms", "vec_normalize", "vec_stack_first")
    yield case("mixed", "vec_normalize_gyro")
    yield case("vector", "vec_normalize_rewards")
    yield case("matrix", "frames")
    yield case("choice", "frames")
    yield case("vector", "frames", "flatten", "vec_normalize")
    yield case("vector", "zero_frames", "flatten", zeros=True)
    # With equal bounds, a space does not show what stacked it.
    yield case("even", "vec_stack", refusal="pass --history-padding")
    yield case("even", "vec_stack", zeros=True)
    yield case("even", "vec_normalize", "vec_stack")
    yield case("even", "frames", "flatten", zeros=False)
    yield case("square", "vec_stack", zeros=True, refusal="--history-terms 2,2,2 for")
    yield case("square", "vec_stack", zeros=True, terms=[2, 2, 2])
    yield case("vector", "vec_stack", zeros=False, refusal="pads with zeros")
    yield Case(does="shifted", plays=True)
    yield Case(does="shifted_choices", plays=True)


def add_dropout(agent):
    layers = agent.policy.mlp_extractor.policy_net
    agent.policy.mlp_extractor.policy_net = nn.Sequential(nn.Dropout(), *layers)


def refusals():
    yield Case(policy=Rectified, refusal="policy class Rectified")

    for activation in [LeakyReLU, nn.SELU, functools.partial(nn.ELU, 0.3)]:
        yield Case(options={"activation_fn": activation}, refusal="none of torch.nn's")
    extractor = {"features_extractor_class": FlattenExtractor}
    yield Case(options=extractor, refusal="extractor __main__.FlattenExtractor")
    yield Case(change=add_dropout, refusal="holds more than linear layers")
    yield Case(
        change=lambda agent: agent.policy.register_buffer("gain", torch.ones(1)),
        refusal="its weight `gain`",
    )
    yield Case(
        change=lambda agent: agent.policy_kwargs.update(layer_norm=True),
        refusal="has `layer_norm`",
    )
    yield Case(behind=("vec_normalize_halving",), refusal="not VecNormalize itself")
    yield Case(does="counts", refusal="a Box of integers")
    yield Case(sees="shifted", refusal="do not start at zero")


def wrapped(tape, names):
    env = tape
    for name in names:
        env = env if name.startswith("vec") else WRAPPERS[name](env)
    vector = DummyVecEnv([lambda: env])
    for name in names:
        vector = WRAPPERS[name](vector) if name.startswith("vec") else vector
    return vector


def make_agent(case, env):
    is_dictionary = isinstance(env.observation_space, spaces.Dict)
    policy = case.policy or ("MultiInputPolicy" if is_dictionary else "MlpPolicy")
    options = {} if policy == "LinearPolicy" else {"net_arch": [12, 8]}
    settings = dict(case.settings, policy_kwargs=options | case.options)
    if issubclass(case.algorithm, OffPolicyAlgorithm):
        settings["buffer_size"] = 1
    agent = case.algorithm(policy, env, seed=0, device="cpu", **settings)
    if case.change:
        case.change(agent)
    return agent


def shake(agent):
    """Weights as large as trained ones make every activation and every clip matter."""
    for weights in agent.policy.parameters():
        spread = 1.5 * weights[0].numel() ** -0.5 if weights.dim() > 1 else 0.1
        nn.init.normal_(weights, std=spread)
    for name, values in agent.policy.state_dict().items():
        if name.endswith(("ra_mean", "ra_var", "scale")):
            nn.init.uniform_(values, 0.5, 1.5)


def columns(space, values):
    """Names each value of an observation as the product does."""
    is_dictionary = isinstance(space, spaces.Dict)
    for key in space.spaces if is_dictionary else ["observation"]:
        own = numpy.ravel(values[key] if is_dictionary else values)
        for index, value in enumerate(own):
            is_alone = is_dictionary and len(own) == 1
            yield key if is_alone else f"{key}_{index}", float(value)


def bounds(space):
    """Gives the upper bound of each value that is in a Box of floats."""
    parts = space.spaces if isinstance(space, spaces.Dict) else {None: space}
    if not all(getattr(part, "dtype", None) == "float32" for part in parts.values()):
        return {}
    highs = {key: part.high for key, part in parts.items()}
    return dict(columns(space, highs.get(None, highs)))


def play(agent, env):
    env.seed(0)
    observation, actions, total = env.reset(), [], 0.0
    tape = env.unwrapped.envs[0].unwrapped
    shown, is_done, state = tape.shown, False, None
    while not is_done:
        action, state = agent.predict(observation, state, deterministic=True)
        actions.append(action.ravel().tolist())
        observation, reward, [is_done], _ = env.step(action)
        total += float(reward[0])
    return shown[:-1], actions, total


def save(name, case):
    tape = Tape(case.sees, case.does)
    env = wrapped(tape, case.behind)
    agent = make_agent(case, env)
    normalizer = agent.get_vec_normalize_env()
    if normalizer:
        play(agent, env)
        normalizer.training = normalizer.norm_reward = False
        normalizer.save(f"{name}.pkl")
    shown, actions, total = [], [], 0.0
    # An agent that nearly always does the same would hide a misreading.
    while not case.refusal and sum(one != actions[0] for one in actions) < 10:
        shake(agent)
        shown, actions, total = play(agent, env)
    agent.save(name)
    if case.sees == "colours":
        shown = [image.transpose(2, 0, 1) for image in shown]
    rows = [dict(columns(tape.observation_space, values)) for values in shown]
    with open(f"{name}.csv", "w") as file:
        for cells in rows[:1] + [row.values() for row in rows]:
            print(*cells, sep=",", file=file)
    is_stacked = any("stack" in name or "frames" in name for name in case.behind)
    return {
        "name": name,
        "is_normalized": bool(normalizer),
        "frames": FRAMES if is_stacked else 1,
        "zeros": case.zeros,
        "terms": case.terms,
        "refusal": case.refusal,
        "actions": numpy.ravel(actions).tolist(),
        "bounds": {} if case.refusal else bounds(tape.observation_space),
        "play": (case.sees, case.does, total) if case.plays else None,
    }


def main():
    os.chdir(sys.argv[1])
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    cases = [
        *algorithms_and_activations(),
        *spaces_stacks_and_normalizers(),
        *memories_and_pictures(),
    ]
    saved = []
    for index, case in enumerate([*cases, *refusals()]):
        words = [str(index), case.algorithm.__name__, case.sees, case.does]
        saved.append(save("-".join([*words, *case.behind]), case))
    json.dump(saved, sys.stdout)


if __name__ == "__main__":
    main()
