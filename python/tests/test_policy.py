"""A `Policy` in the caller's own loop."""

import pickle
import subprocess
import zipfile

import gymnasium
import numpy
import policy_toolkit as pt
import pytest
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy


@pytest.fixture
def lander(models):
    return pt.load(models / "LunarLander-v2.policy")


@pytest.fixture
def remembering():
    settings = {
        "observation_history": 2,
        "memory": "gru",
        "memory_size": 8,
        "hidden": [8],
    }
    return pt.train(
        "Pendulum-v1", steps=2048, quiet=True, force=True, **settings
    ).policy


def rows(count, width):
    return numpy.random.default_rng(0).uniform(-1, 1, (count, width)).astype("f")


@pytest.mark.parametrize("name", ["LunarLander-v2", "LunarLanderContinuous-v2"])
def test_every_form_of_an_observation_gives_the_chips_action(name, models, command):
    policy, observations = pt.load(models / f"{name}.policy"), rows(50, 8)
    numpy.savetxt("rows.csv", observations, delimiter=",")
    line = f"policy run {models / name}.policy --input rows.csv --on qemu:cortex-m4"
    expected = numpy.loadtxt(command(line).stdout.splitlines(), "f", delimiter=",")

    assert (policy.act(observations) == expected).all()
    assert (policy.act(numpy.asfortranarray(observations)) == expected).all()
    assert policy.act(observations[:1]).shape == expected[:1].shape
    for form in (
        numpy.array,
        numpy.float64,
        list,
        tuple,
        lambda row: numpy.repeat(row, 2)[::2],
        lambda row: torch.tensor(row, requires_grad=True),
    ):
        actions = [policy.act(form(row)) for row in observations]
        assert (numpy.array(actions) == expected).all()
        assert type(actions[0]) is (int if name == "LunarLander-v2" else numpy.ndarray)
    names = [field["name"] for field in policy.inspect()["observations"]]
    by_name = dict(reversed(list(zip(names, observations.T))))
    assert (policy.act(by_name) == expected).all()


def test_its_own_loop_earns_what_evaluate_reports(remembering):
    env, returns = gymnasium.make("Pendulum-v1"), []
    for seed in range(3):
        remembering.reset()
        observation, _ = env.reset(seed=seed)
        returns.append(0)
        for _ in range(200):
            observation, reward, *_ = env.step(remembering.act(observation))
            returns[-1] += reward
    assert returns == pytest.approx(pt.evaluate(remembering, env, episodes=3).returns)


def test_each_row_of_a_batch_has_a_state_of_its_own(remembering):
    steps = rows(12, 3).reshape(4, 3, 3)

    def alone(episode):
        remembering.reset()
        return [remembering.act(observation) for observation in episode]

    first, second = alone(steps[:, 0]), alone(steps[:2, 1]) + alone(steps[2:, 1])
    assert second[2] != alone(steps[:, 1])[2]
    with pytest.raises(pt.InputError, match="call reset"):
        remembering.act(steps[0])
    for ended in (torch.tensor([0, 1, 0]), [False, True, False]):
        remembering.reset()
        together = [remembering.act(batch) for batch in steps[:2]]
        remembering.reset(ended)
        together += [remembering.act(batch) for batch in steps[2:]]
        assert (numpy.array(together)[:, :2] == numpy.stack([first, second], 1)).all()

    # Two callers take turns, each with the state that it was given.
    states, starts = [None, None], [True]
    for time, batch in enumerate(steps[:2]):
        for caller, expected in enumerate([first, second]):
            action, states[caller] = remembering.predict(
                batch[caller], states[caller], starts
            )
            assert action == expected[time]
        starts = [False]


def test_stable_baselines_evaluates_it(lander, remembering):
    mean, _ = evaluate_policy(lander, make_vec_env("LunarLander-v3", 3, seed=0), 9)
    assert mean > 250
    returns, _ = evaluate_policy(
        remembering,
        make_vec_env("Pendulum-v1", 2, seed=0),
        2,
        return_episode_rewards=True,
    )
    own = pt.evaluate(remembering, "gym:Pendulum-v1", episodes=2).returns
    assert returns == pytest.approx(own)


def test_masks_and_sampling(lander):
    still = numpy.zeros((200, 8))
    assert {
        lander.act(still[0], mask=numpy.arange(4) == only) for only in range(4)
    } == {0, 1, 2, 3}
    assert (lander.act(still[:4], mask=numpy.eye(4)) == range(4)).all()

    def drawn(seed):
        lander.reset(seed=seed)
        return lander.predict(rows(200, 8) / 20, deterministic=False)[0].tolist()

    drawn(0)
    assert drawn(1) == drawn(1) != drawn(2)
    assert len(set(lander.predict(still)[0])) == 1


def test_a_bad_observation_is_named(lander):
    for observation, cause in [
        (numpy.zeros(7), r"the shape \(7,\), and the policy takes 8"),
        (numpy.zeros((8, 3)), "the policy takes 8"),
        (numpy.zeros((0, 8)), "the policy takes 8"),
        (numpy.full(8, numpy.nan), "value 0 of the observation is NaN"),
        (
            [[0] * 8, [0] * 7 + [numpy.inf]],
            "value 7 of the observation of copy 1 is inf",
        ),
        ("up", "not an array of numbers"),
        ({"height": 1}, "none is for the policy's"),
    ]:
        with pytest.raises(pt.InputError, match=cause):
            lander.act(observation)
    with pytest.raises(pt.InputError, match="mask"):
        lander.act(numpy.zeros(8), mask=[True])
    assert lander.saturated_inputs == 0
    lander.act(numpy.array([1e3] + [0] * 7, float))
    assert lander.saturated_inputs == 1


def test_the_float_policy_is_close_to_it(remembering, lander):
    episode = rows(20, 3)
    found, floats = (
        numpy.array([policy.act(row) for row in episode])
        for policy in (remembering, remembering.float_policy)
    )
    assert 0 < abs(found - floats).max() < 0.04
    scores = [
        pt.evaluate(p, episodes=3) for p in (remembering, remembering.float_policy)
    ]
    assert scores[0].trajectory_hash != scores[1].trajectory_hash
    with pytest.raises(pt.InputError, match="no float original"):
        lander.float_policy.act(numpy.zeros(8))


def test_it_is_saved_pickled_and_exported(lander, workshop, command):
    lander.save("saved.policy")
    assert (
        pickle.loads(pickle.dumps(lander)).to_bytes()
        == pt.load("saved.policy").to_bytes()
    )
    (workshop / "notes.txt").write_text("mine")
    with pytest.raises(pt.FileError):
        lander.save("notes.txt")

    lander.export_source("lib/robot")
    command("policy export saved.policy --source --name robot -o typed")
    subprocess.run(["diff", "-r", "lib/robot", "typed"], check=True)
    assert (
        "robot/src/robot.c"
        in zipfile.ZipFile(lander.export_source("robot.zip")).namelist()
    )
    assert (
        lander.c_header("robot")
        in command("policy export saved.policy --c --name robot").stdout + "\n"
    )
