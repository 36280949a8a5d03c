"""Steps 16 landers at random in plain Python, and prints the steps per second.

Usage: bare_loop.py PROCESSES STEPS_OF_EACH_COPY
"""

import multiprocessing
import sys
import time
from multiprocessing.synchronize import Barrier

import gymnasium
import numpy

COPIES = 16


def loop(copies: int, steps: int, barrier: Barrier) -> None:
    envs = [
        gymnasium.make("LunarLander-v3", disable_env_checker=True)
        for _ in range(copies)
    ]
    for seed, env in enumerate(envs):
        env.reset(seed=seed)
    actions = numpy.random.default_rng(0).integers(4, size=(steps, copies)).tolist()
    barrier.wait()
    for row in actions:
        for env, action in zip(envs, row):
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
    barrier.wait()


def main() -> None:
    processes, steps = map(int, sys.argv[1:])
    barrier = multiprocessing.Barrier(processes + 1)
    for _ in range(processes):
        arguments = (COPIES // processes, steps, barrier)
        multiprocessing.Process(target=loop, args=arguments).start()
    barrier.wait()
    start = time.perf_counter()
    barrier.wait()
    print(COPIES * steps / (time.perf_counter() - start))


if __name__ == "__main__":
    main()
