"""Exports PyTorch networks in the shapes that RL libraries give them.

Prints each one's action for some observations, as onnxruntime computes it.

Usage: exporters.py FOLDER OBSERVATIONS_AS_JSON
"""

import json
import sys
import warnings
from pathlib import Path

import gymnasium
import numpy
import onnxruntime
import torch
from stable_baselines3 import PPO, SAC
from torch import nn

INPUTS = 5
OBSERVATION = {"obs": torch.zeros(1, INPUTS)}


class Module(nn.Module):
    def __init__(self, forward, *parts):
        super().__init__()
        self.function, self.parts = forward, nn.ModuleList(parts)
        self.register_buffer("mean", 0.2 * torch.randn(INPUTS))
        self.register_buffer("variance", 0.05 + torch.rand(INPUTS))

    def forward(self, *inputs):
        return self.function(self, *inputs)

    def normalized(self, observation):
        return ((observation - self.mean) / torch.sqrt(self.variance + 1e-5)).clamp(
            -2, 2
        )


def network(activation, outputs, inputs=INPUTS):
    first, second = nn.Linear(inputs, 24), nn.Linear(24, 16)
    return nn.Sequential(
        first, activation(), second, activation(), nn.Linear(16, outputs)
    )


def rl_games(self, observation):
    mean = self.parts[0](self.normalized(observation))
    return mean * 0 - 1, self.parts[1](observation), mean


def unity_continuous(self, first, second, memory):
    mean = self.parts[0](self.normalized(torch.cat([first, second], 1))) * 20
    drawn = mean + torch.randn_like(mean)
    return (
        torch.tensor([3.0]),
        drawn.clamp(-3, 3) / 3,
        mean.clamp(-3, 3) / 3,
        memory + 0,
    )


def unity_discrete(self, observation, masks):
    hidden, drawn, best = self.parts[0](observation), [], []
    for branch, mask in zip(self.parts[1:], [masks[:, :3], masks[:, 3:]]):
        logits = 20 * branch(hidden) * mask - 1e8 * (-1.0 * mask + 1.0)
        odds = torch.softmax(logits, -1)
        drawn.append(torch.multinomial(odds, 1))
        best.append(torch.argmax(odds, 1, keepdim=True))
    return torch.cat(drawn, 1), torch.cat(best, 1)


def playground(self, observation):
    mean, _ = self.parts[0]((observation - self.mean) * self.variance).chunk(2, -1)
    return torch.tanh(mean)


def godot(self, observation, state):
    return self.parts[0](observation.reshape(observation.shape[0], -1)), state.clone()


def dueling(self, observation):
    advantages = self.parts[0](observation)
    return self.parts[1](observation) + advantages - advantages.mean(1, keepdim=True)


def two_heads(self, observation):
    return self.parts[0](observation), self.parts[1](observation)


def stable_baselines(action_space):
    env = gymnasium.Env()
    env.observation_space = gymnasium.spaces.Box(-9, 9, (INPUTS,))
    env.action_space = action_space
    policy = PPO("MlpPolicy", env, seed=0, device="cpu").policy
    return Module(lambda self, obs: self.parts[0](obs, deterministic=True), policy)


def soft_actor():
    env = gymnasium.Env()
    env.observation_space = gymnasium.spaces.Box(-9, 9, (INPUTS,))
    env.action_space = gymnasium.spaces.Box(-1, 1, (2,))
    actor = SAC("MlpPolicy", env, buffer_size=1, seed=0, device="cpu").actor
    return Module(lambda self, obs: self.parts[0](obs, deterministic=True), actor)


def squashing(self, observation):
    mean = 9 * self.parts[0](observation)
    return mean, torch.tanh(mean)


def squashed_sample(self, observation):
    mean = self.parts[0](observation)
    return torch.tanh(mean + torch.randn_like(mean)), mean


def masked_sensors(self, first, second):
    return self.parts[0](torch.cat([first, second], 1))


def forbidding(self, observation, mask):
    return torch.argmax(self.parts[0](observation) - 1e9 * mask, 1)


def forgetful(self, observation):
    return self.parts[1](self.parts[0](observation[None])[0][0])


def capped():
    return Module(lambda self, values: torch.relu(values).clamp(max=0.5))


def doubtful_exports():
    """Each is a name, a module, its inputs and its outputs' names."""
    body = network(nn.ReLU, 2)
    yield "squashed", Module(squashed_sample, body), OBSERVATION, ["action", "mu"]
    inputs = {"obs": torch.zeros(1, 2), "masked_lidar": torch.zeros(1, 3)}
    yield "masked_sensors", Module(masked_sensors, body), inputs, None
    inputs = {**OBSERVATION, "action_mask": torch.zeros(1, 2)}
    yield "forbidding", Module(forbidding, body), inputs, None
    cell = Module(forgetful, nn.GRU(INPUTS, 4), nn.Linear(4, 2))
    yield "forgetful", cell, OBSERVATION, None


def exports():
    """Each is a name, a module, its inputs, its outputs' names, and which is the action."""
    activations = [
        nn.GELU,
        nn.Mish,
        nn.SELU,
        nn.Softplus,
        nn.PReLU,
        nn.SiLU,
        nn.Hardswish,
        capped,
    ]
    for activation in activations:
        yield activation.__name__, network(activation, 2), OBSERVATION, None, 0
    yield "gelu_by_tanh", network(lambda: nn.GELU("tanh"), 2), OBSERVATION, None, 0
    normalizing = nn.Sequential(nn.BatchNorm1d(INPUTS), network(nn.ReLU, 2))
    normalizing(3 * torch.randn(50, INPUTS))
    yield "batch_norm", normalizing, OBSERVATION, None, 0

    actor_critic = (network(nn.ELU, 3), network(nn.ELU, 1))
    yield (
        "rl_games",
        Module(rl_games, *actor_critic),
        OBSERVATION,
        ["log_std", "value", "mu"],
        2,
    )
    yield "value_head", Module(two_heads, *actor_critic[::-1]), OBSERVATION, None, 1
    yield "dueling", Module(dueling, *actor_critic), OBSERVATION, ["q_values"], 0
    yield "playground", Module(playground, network(nn.SiLU, 6)), OBSERVATION, None, 0
    inputs = {**OBSERVATION, "state_ins": torch.zeros(1)}
    yield (
        "godot",
        Module(godot, network(nn.Tanh, 2)),
        inputs,
        ["output", "state_outs"],
        0,
    )

    inputs = {
        "obs_0": torch.zeros(1, 2),
        "obs_1": torch.zeros(1, 3),
        "recurrent_in": torch.zeros(1, 4),
    }
    names = [
        "version_number",
        "continuous_actions",
        "deterministic_continuous_actions",
        "recurrent_out",
    ]
    yield (
        "unity_continuous",
        Module(unity_continuous, network(nn.SiLU, 2)),
        inputs,
        names,
        2,
    )
    body = nn.Sequential(nn.Linear(INPUTS, 16), nn.SiLU())
    module = Module(unity_discrete, body, nn.Linear(16, 3), nn.Linear(16, 2))
    inputs = {**OBSERVATION, "action_masks": torch.ones(1, 5)}
    yield (
        "unity_discrete",
        module,
        inputs,
        ["discrete_actions", "deterministic_discrete_actions"],
        1,
    )

    yield "sb3_sac", soft_actor(), OBSERVATION, None, 0
    yield (
        "squashing",
        Module(squashing, network(nn.Tanh, 2)),
        OBSERVATION,
        ["mean", "action"],
        1,
    )
    spaces = gymnasium.spaces
    for space in [
        spaces.Box(-1, 1, (1,)),
        spaces.Discrete(3),
        spaces.MultiDiscrete([3, 2]),
    ]:
        yield (
            f"sb3_{type(space).__name__}",
            stable_baselines(space),
            OBSERVATION,
            None,
            0,
        )


def export(module, inputs, names, path):
    batches = {name: {0: "batch"} for name in inputs}
    arguments = {
        "input_names": list(inputs),
        "output_names": names,
        "dynamic_axes": batches,
    }
    torch.onnx.export(
        module.eval(),
        tuple(inputs.values()),
        path,
        dynamo=False,
        opset_version=17,
        **arguments,
    )


def run(path, inputs, row):
    """The row is shared out among the inputs whose names start with obs."""
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    feed = {}
    for name in (wire.name for wire in session.get_inputs()):
        size = inputs[name].shape[-1]
        if name.startswith("obs"):
            feed[name], row = row[:, :size], row[:, size:]
        else:
            feed[name] = numpy.repeat(inputs[name].numpy(), len(row), 0)
    return session.run(None, feed)


def main():
    folder, observations = Path(sys.argv[1]), sys.argv[2]
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    rows, actions = numpy.array(json.loads(observations), numpy.float32), {}
    for name, module, inputs, names, action in exports():
        export(module, inputs, names, folder / f"{name}.onnx")
        actions[name] = (
            run(folder / f"{name}.onnx", inputs, rows)[action].ravel().tolist()
        )

    for name, module, inputs, names in doubtful_exports():
        export(module, inputs, names, folder / f"{name}.onnx")
    twins = Module(two_heads, network(nn.ReLU, 2), network(nn.ReLU, 3))
    export(twins, OBSERVATION, ["left", "right"], folder / "twins.onnx")
    doubtful = Module(two_heads, network(nn.ReLU, 2), network(nn.ReLU, 1))
    export(doubtful, OBSERVATION, ["action_values", "v"], folder / "doubtful.onnx")
    odds = nn.Sequential(network(nn.ReLU, 3), nn.Softmax(1))
    export(odds, OBSERVATION, None, folder / "softmax.onnx")
    export(
        network(lambda: Module(lambda self, values: values.tan()), 2),
        OBSERVATION,
        None,
        folder / "tangent.onnx",
    )
    json.dump(actions, sys.stdout)


if __name__ == "__main__":
    main()
