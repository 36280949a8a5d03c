"""`train` on each kind of environment, and the commands that the package installs."""

import json
import random
import sys
import threading

import gymnasium
import numpy
import policy_toolkit as pt
import pytest
import simulators
from PIL import Image

QUICKLY = {
    "quiet": True,
    "steps": 2048,
    "force": True,
    "gate_steps": 400,
    "scored_episodes": 5,
}


def test_keywords_give_the_commands_own_run(command, workshop):
    run = pt.train(
        "Pendulum-v1",
        steps=4e3,
        seed=3,
        hidden=(8, 4),
        env_arg={"g": numpy.float64(9.5)},
        observation_noise=numpy.array([0.01, 0.02, 0.03]),
        normalize_rewards=False,
        tb=True,
        max_flash="16K",
        model_save_path=workshop / "copy.policy",
    )
    flags = (
        "--steps 4e3 --seed 3 --hidden 8,4 --env-arg g=9.5 --normalize-rewards false"
    )
    more = "--observation-noise 0.01,0.02,0.03 --out typed --json"
    typed = json.loads(command(f"trainer --env Pendulum-v1 {flags} {more}").stdout)
    assert run.policy.to_bytes() == pt.load("typed").to_bytes()
    assert run.policy.to_bytes() == (workshop / "copy.policy").read_bytes()
    assert (run.mean_return, run.gate) == (typed["mean_return"], typed["gate"])
    assert run.gate == run.policy.gate
    assert run.log["steps"][-1] == run.steps == 4000


def test_an_object_a_function_and_an_id_learn_the_same():
    def log_of(env):
        return pt.train(env, preset="ppo", **QUICKLY).log["mean_return"].tolist()

    assert (
        log_of("gym:CartPole-v1")
        == log_of(gymnasium.make("CartPole-v1"))
        == log_of(lambda: gymnasium.make("CartPole-v1"))
    )


def test_a_class_and_an_id_of_this_program_take_arguments_and_run_on_this_thread():
    threads = set()

    class Local(simulators.Single):
        def step(self, action):
            threads.add(threading.current_thread())
            return super().step(action)

    gymnasium.register("Local-v0", Local)
    for env in (Local, "gym:Local-v0"):
        policy = pt.train(env, env_arg={"task": "dilemmas"}, **QUICKLY).policy
        assert policy.inspect()["inputs"] == 5
        assert pt.evaluate(policy, Local("dilemmas"), episodes=2).episodes == 2
    gymnasium.register(
        "Short-v0", gymnasium.spec("CartPole-v1").entry_point, max_episode_steps=3
    )
    assert pt.train("gym:Short-v0", **QUICKLY).mean_return == 3
    assert threads == {threading.current_thread()}
    with pytest.raises(pt.EnvError, match="it was an object in a Python program"):
        pt.evaluate(policy)


def test_an_environment_that_cannot_be_copied_faithfully_is_refused():
    locked = simulators.Single()
    locked.lock = threading.Lock()
    # Box2D's environments are copied by making them again from their arguments.
    windy = gymnasium.make("LunarLander-v3")
    windy.unwrapped.gravity = -5
    cart = gymnasium.make("CartPole-v1")
    paid = gymnasium.wrappers.TransformReward(cart, lambda _: cart.unwrapped.state[0])
    for env, cause in [
        (locked, "cannot be copied"),
        (windy, "does not act as it does"),
        (paid, "does not act as it does"),
        (lambda: cart, "the same environment each time"),
    ]:
        with pytest.raises(pt.InputError, match=cause):
            pt.train(env, **QUICKLY)


def test_the_callers_random_numbers_go_on_as_they_would_have():
    def draws(work):
        random.seed(1)
        numpy.random.seed(1)
        work()
        return random.random(), numpy.random.random()

    assert draws(lambda: pt.train(simulators.Single, **QUICKLY)) == draws(lambda: None)


def test_a_callback_that_returns_false_ends_training_and_the_policy_is_exported():
    seen = []

    def watch(progress):
        seen.append(progress)
        return (progress.evaluation_return or 0) < 400

    run = pt.train("CartPole-v1", steps=1e6, callback=watch, quiet=True)
    assert run.steps == seen[-1].steps < seen[-1].total_steps == 1_000_000
    assert run.mean_return > 300
    assert [progress.steps for progress in seen] == run.log["steps"].tolist()
    assert seen[-1].metrics["value_loss"] == pytest.approx(run.log["value_loss"][-1])


def test_progress_is_a_bar_in_a_terminal_and_nothing_when_quiet(capsys, monkeypatch):
    pt.train("CartPole-v1", quiet=True)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    pt.train("CartPole-v1", steps=5e4)
    printed, shown = capsys.readouterr()
    assert not printed
    assert f"\r{'#' * 30} 100%  return " in shown


def test_the_installed_trainer_starts_itself_for_a_sweeps_jobs(command, workshop):
    command(
        "trainer sweep -p tried --algos ppo --envs CartPole-v1 --seeds 1 --set steps=2048"
    )
    (policy,) = workshop.glob("**/tried/**/model.policy")
    checkpoint = policy.with_name("checkpoints") / "best.safetensors"
    assert (
        "bin/trainer export" in command(f"policy agents add {checkpoint} cart").stderr
    )


def frames_of(path):
    with Image.open(path) as gif:
        frames = []
        for index in range(gif.n_frames):
            gif.seek(index)
            frames.append(numpy.array(gif.convert("RGB")))
        return frames


def test_objects_and_batches_are_recorded_through_rgb_array(models):
    cart = models / "CartPole-v1.policy"
    single = gymnasium.make("CartPole-v1", max_episode_steps=5)
    batch = gymnasium.make_vec("CartPole-v1", 3, max_episode_steps=5)
    synchronous = gymnasium.make_vec("CartPole-v1", 3, "sync", max_episode_steps=5)
    for env in (single, batch, synchronous):
        assert pt.record(cart, "cart.gif", env, seed=1).mean_length == 5
        frames = frames_of("cart.gif")
        assert (len(frames), frames[0].shape) == (6, (320, 480, 3))
        assert 0.01 < (frames[0] < 250).mean() < 0.1
        assert env.render_mode is None

    policy = pt.train(simulators.Batch, **QUICKLY).policy
    length = int(
        pt.record(policy, "ledger.gif", simulators.Batch(), seed=2).mean_length
    )
    assert [frame[9, 9, 0] for frame in frames_of("ledger.gif")] == list(
        range(0, 9 * length + 1, 9)
    )
    with pytest.raises(pt.EnvError, match="it draws nothing"):
        pt.record(policy, "nothing.gif", simulators.Single)
