"""Evaluation, wrappers and settings in a batched simulator."""

import json

import gymnasium
import numpy
import policy_toolkit as pt
import pytest
import simulators
import tomllib
from gymnasium.wrappers import vector
from stable_baselines3.common import vec_env

FILE = f"gym:{simulators.__file__}"
QUICKLY = {"quiet": True, "steps": 2048, "force": True, "gate_steps": 800}


def carts(copies, mode="NextStep"):
    kwargs = {"autoreset_mode": mode}
    return gymnasium.make_vec("CartPole-v1", copies, "sync", vector_kwargs=kwargs)


def pendulums(copies=4):
    return gymnasium.make_vec("Pendulum-v1", copies, "sync")


def dummy(name, copies=4):
    return vec_env.DummyVecEnv([lambda: gymnasium.make(name)] * copies)


@pytest.mark.parametrize(
    "make",
    [
        lambda: carts(4),
        lambda: carts(7, "SameStep"),
        lambda: carts(1, "Disabled"),
        lambda: gymnasium.make_vec("CartPole-v1", 2, "async"),
        lambda: dummy("CartPole-v1"),
    ],
    ids=["next", "same", "disabled", "async", "sb3"],
)
def test_copies_that_take_their_own_seeds_play_the_episodes_of_a_single_one(
    make, models
):
    options = {"episodes": 6, "seed": 5, "action_delay": 1, "observation_noise": 0.2}
    policy = models / "CartPole-v1.policy"
    alone = pt.evaluate(policy, "gym:CartPole-v1", **options)
    assert len(set(alone.returns)) > 3
    env = make()
    assert pt.evaluate(policy, env, **options) == alone
    assert pt.evaluate(policy, env, on="qemu:cortex-m4", **options) == alone
    env.close()


def test_gymnasiums_own_numpy_carts_are_learned_from_the_command_line(command):
    line = "trainer --env gym:CartPole-v1 --env-arg num_envs=64 --out run --json"
    result = json.loads(command(line).stdout)
    assert (result["gate"], result["mean_return"] > 475) == ("passed", True)
    assert pt.evaluate("run", "CartPole-v1").mean_return > 475
    assert pt.load("run").inspect()["period_seconds"] == 0.02


def config_of(run):
    return tomllib.loads((run.path / "config.toml").read_text())


def test_envs_sizes_a_simulator_that_can_be_made_and_must_match_one_that_is():
    for env in (f"{FILE}:Batch", simulators.Batch):
        assert config_of(pt.train(env, **QUICKLY))["envs"] == simulators.COPIES
        config = config_of(pt.train(env, envs=512, **QUICKLY))
        assert (config["envs"], config["rollout_steps"]) == (512, 32)
    with pytest.raises(pt.InputError, match="`envs` must be 8"):
        pt.train(simulators.Batch(), envs=4)
    with pytest.raises(pt.InputError, match="`action_repeat` is not for a batched"):
        pt.train(simulators.Batch(), action_repeat=2)


def test_one_seed_gives_one_policy_in_a_worker_and_here_on_any_threads():
    def weights(env, threads):
        arguments = {"task": "dilemmas"}
        run = pt.train(env, env_arg=arguments, threads=threads, **QUICKLY)
        return run.policy.float_policy.act(numpy.eye(5)).tolist(), run.mean_return

    here = weights(simulators.Batch, 1)
    assert here == weights(simulators.Batch, 3) == weights(f"{FILE}:Batch", 2)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda: vector.NormalizeObservation(
            vector.NormalizeReward(vector.RescaleAction(pendulums(), -1, 1))
        ),
        lambda: vector.RecordEpisodeStatistics(
            vector.RescaleObservation(pendulums(), 0, 9)
        ),
        lambda: vec_env.VecFrameStack(vec_env.VecNormalize(dummy("Pendulum-v1")), 3),
        lambda: vec_env.VecNormalize(dummy("Pendulum-v1"), training=False),
    ],
    ids=["normalized", "rescaled", "stacked", "frozen"],
)
def test_outer_wrappers_are_folded_so_that_the_policy_fits_the_bare_task(wrap):
    env = wrap()
    policy = pt.train(env, **QUICKLY).policy
    assert policy.inspect()["inputs"] == 3
    assert policy.inspect()["actions"][0]["space"] == [-2, 2]
    bare = pt.evaluate(policy, "gym:Pendulum-v1", episodes=4)
    # Stable-Baselines3 rounds rewards to single precision.
    assert pt.evaluate(policy, env, episodes=4).returns == pytest.approx(bare.returns)


def test_other_wrappers_are_refused_by_name_until_they_are_allowed():
    def noisy():
        return gymnasium.wrappers.TransformObservation(
            gymnasium.make("Pendulum-v1"), numpy.sin, None
        )

    for env in (
        gymnasium.vector.SyncVectorEnv([noisy] * 2),
        gymnasium.vector.AsyncVectorEnv([noisy]),
        vec_env.DummyVecEnv([noisy]),
        vector.TransformObservation(pendulums(), numpy.sin),
    ):
        with pytest.raises(pt.EnvError, match="--allow-wrapper TransformObservation"):
            pt.train(env, **QUICKLY)
        policy = pt.train(env, allow_wrapper="TransformObservation", **QUICKLY).policy
        pt.evaluate(policy, env, episodes=1)
        env.close()
    beneath = vector.ClipReward(vector.NormalizeObservation(pendulums()), -1, 1)
    with pytest.raises(pt.EnvError, match="NormalizeObservation lies where"):
        pt.train(beneath, allow_wrapper="NormalizeObservation")


class Echo(gymnasium.Env):
    """Pays for repeating the choice that it shows in a Dict, or as a picture's bright half."""

    def __init__(self, shows_picture):
        spaces = gymnasium.spaces
        self.shows_picture = shows_picture
        self.observation_space = (
            spaces.Box(0, 255, (8, 8, 3), numpy.uint8)
            if shows_picture
            else spaces.Dict(
                shown=spaces.Discrete(2, start=3), noise=spaces.Box(0, 1, (2,))
            )
        )
        self.action_space = spaces.Discrete(2, start=-1)

    def observe(self):
        self.shown = int(self.np_random.integers(2))
        if not self.shows_picture:
            return {"shown": 3 + self.shown, "noise": self.np_random.random(2, "f")}
        picture = numpy.zeros((8, 8, 3), numpy.uint8)
        picture[:, 4 * self.shown :][:, :4] = 255
        return picture

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        reward = float(action + 1 == self.shown)
        return self.observe(), reward, False, self.np_random.random() < 0.3, {}


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
@pytest.mark.parametrize("shows_picture", [False, True])
def test_dicts_and_pictures_cross(mode, shows_picture):
    env = gymnasium.vector.SyncVectorEnv(
        [lambda: Echo(shows_picture)] * 4, autoreset_mode=mode
    )
    run = pt.train(env, **{**QUICKLY, "steps": 6000}, rollout_steps=32, network="mlp")
    assert run.mean_return == run.result["mean_length"]
    single = Echo(shows_picture)
    for seed in range(4):
        observation, _ = single.reset(seed=seed)
        if not shows_picture:
            observation["shown"] -= 3
        assert run.policy.act(observation) == single.shown
