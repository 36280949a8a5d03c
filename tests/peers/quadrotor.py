"""Steps or trains on the example's NumPy quadrotor, and prints the result as JSON.

Usage: quadrotor.py bare STEPS SUBSTEPS
       quadrotor.py native|torch|rsl_rl SEED WIDTH,WIDTH,... COPIES UPDATES
"""

import contextlib
import functools
import json
import runpy
import sys
import tempfile
import time
from pathlib import Path

import numpy

EXAMPLE = Path(__file__).parents[2] / "examples/quadrotor/quadrotor.py"
Quadrotor = runpy.run_path(str(EXAMPLE))["Quadrotor"]
COPIES, CORES = 1024, 2
# These are rsl_rl's usual settings for legged robots, with a fixed learning rate.
ROLLOUT_STEPS, EPOCHS, MINIBATCHES = 24, 5, 4
LEARNING_RATE, ENTROPY_BONUS, DEVIATION = 1e-3, 0.0, 0.5


def bare(steps, substeps=1):
    """The steps a second, with the actions drawn beforehand."""
    env = Quadrotor(COPIES, substeps=substeps)
    env.reset(seed=0)
    actions = numpy.random.default_rng(0).uniform(-1, 1, (64, COPIES, 4)).astype("f")
    start = time.perf_counter()
    for step in range(steps):
        env.step(actions[step % len(actions)])
    return COPIES * steps / (time.perf_counter() - start)


def mean_return(act):
    """Both trainers' policies play each copy's first episode, from a seed that neither has seen."""
    env = Quadrotor(COPIES)
    observations, _ = env.reset(seed=987_654)
    returns, is_playing = numpy.zeros(COPIES), numpy.ones(COPIES, bool)
    while is_playing.any():
        observations, rewards, terminated, truncated, _ = env.step(act(observations))
        returns += rewards * is_playing
        is_playing &= ~(terminated | truncated)
    return returns.mean()


def ours(engine, seed, hidden, copies, updates):
    import policy_toolkit as pt

    with tempfile.TemporaryDirectory() as folder:
        run = pt.train(
            Quadrotor(copies),
            out=folder,
            seed=seed,
            quiet=True,
            force=True,
            preset="ppo-base",
            engine=engine,
            device="cpu",
            threads=CORES,
            steps=updates * ROLLOUT_STEPS * copies,
            rollout_steps=ROLLOUT_STEPS,
            epochs=EPOCHS,
            batch_size=ROLLOUT_STEPS * copies // MINIBATCHES,
            hidden=hidden,
            activation="elu",
            learning_rate=LEARNING_RATE,
            learning_rate_schedule="none",
            entropy_bonus=ENTROPY_BONUS,
            initial_deviation=DEVIATION,
            max_gradient_norm=1,
            value_coefficient=1,
            normalize_rewards=False,
        )
    return run.result["train_seconds"], run.policy.act


def rsl_rl(seed, hidden, copies, updates):
    import torch
    from rsl_rl.env import VecEnv
    from rsl_rl.runners import OnPolicyRunner
    from tensordict import TensorDict

    def groups(observations):
        return TensorDict(
            {"policy": torch.from_numpy(observations)}, [len(observations)]
        )

    class Tensors(VecEnv):
        num_envs, num_actions, max_episode_length, device = copies, 4, 500, "cpu"

        def __init__(self):
            self.env, self.cfg = Quadrotor(copies), {}
            self.env.reset(seed=seed)

        def get_observations(self):
            return groups(self.env.observe())

        def step(self, actions):
            observations, *rest, _ = self.env.step(actions.numpy().clip(-1, 1))
            rewards, terminated, truncated = map(torch.from_numpy, rest)
            extras = {"time_outs": truncated & ~terminated}
            return groups(observations), rewards.float(), terminated | truncated, extras

    torch.manual_seed(seed)
    torch.set_num_threads(CORES)
    model = {"class_name": "MLPModel", "hidden_dims": hidden, "obs_normalization": True}
    noise = {
        "class_name": "GaussianDistribution",
        "init_std": DEVIATION,
        "std_type": "log",
    }
    config = {
        "num_steps_per_env": ROLLOUT_STEPS,
        "obs_groups": {"actor": ["policy"], "critic": ["policy"]},
        "actor": {**model, "distribution_cfg": noise},
        "critic": dict(model),
        "algorithm": {
            "class_name": "PPO",
            "num_learning_epochs": EPOCHS,
            "num_mini_batches": MINIBATCHES,
            "learning_rate": LEARNING_RATE,
            "schedule": "fixed",
            "entropy_coef": ENTROPY_BONUS,
            "use_clipped_value_loss": False,
        },
    }
    with contextlib.redirect_stdout(sys.stderr):
        runner = OnPolicyRunner(Tensors(), config)
        start = time.perf_counter()
        runner.learn(updates)
        seconds = time.perf_counter() - start
    policy = runner.get_inference_policy()
    return seconds, lambda rows: policy(groups(rows)).detach().numpy().clip(-1, 1)


def main():
    kind, *arguments = sys.argv[1:]
    if kind == "bare":
        print(bare(*map(int, arguments)))
        return
    seed, widths, copies, updates = arguments
    hidden = [int(width) for width in widths.split(",")]
    train = rsl_rl if kind == "rsl_rl" else functools.partial(ours, kind)
    seconds, act = train(int(seed), hidden, int(copies), int(updates))
    print(json.dumps({"seconds": seconds, "mean_return": mean_return(act)}))


if __name__ == "__main__":
    main()
