"""Writes a random network for a wrapped pendulum, and prints its mean return there.

Usage: wrapped_agent.py WRAPPERS FILE EPISODES
"""

import sys

import numpy
import onnx
import onnxruntime
from environments import wrapped
from foreign_graphs import Graph


def main():
    by, path, episodes = sys.argv[1:]
    env = wrapped(by)
    inputs = int(numpy.prod(env.observation_space.shape))
    graph = Graph().linear(inputs, 16).then("Tanh").linear(16, 1).then("Add", [0.5])
    onnx.save(graph.model(inputs), path)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    total = 0.0
    for seed in range(int(episodes)):
        (observation, _), truncated = env.reset(seed=seed), False
        while not truncated:
            row = observation.reshape(1, -1).astype(numpy.float32)
            action = session.run(None, {"obs": row})[0][0]
            action = action.clip(env.action_space.low, env.action_space.high)
            observation, reward, _, truncated, _ = env.step(action)
            total += float(reward)
    print(total / int(episodes))


if __name__ == "__main__":
    main()
