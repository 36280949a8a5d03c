"""Where episodes end, in each interface and each auto-reset mode."""

from functools import partial

import checkpoints
import numpy
import policy_toolkit as pt
import pytest
import simulators
from simulators import CLIFF, COPIES, FORK, ROAD

MODES = ["NextStep", "SameStep", "Disabled"]
FILE = f"gym:{simulators.__file__}"
# Each gives an environment for a task, and that environment's arguments.
INTERFACES = {
    **{mode: lambda task, m=mode: (simulators.Batch(task, m), None) for mode in MODES},
    **{
        f"sync-{mode}": lambda task, m=mode: (simulators.synchronous(task, m), None)
        for mode in MODES
    },
    **{
        f"id-{mode}": lambda task, m=mode: (f"{FILE}:Batch", {"task": task, "mode": m})
        for mode in MODES
    },
    "sb3": lambda task: (simulators.stable_baselines(task), None),
    "id-sb3": lambda task: (f"{FILE}:StableBaselines-v0", {"task": task}),
    "rsl_rl": lambda task: (simulators.rsl_rl(task), None),
    "id-rsl_rl": lambda task: (f"{FILE}:RslRl-v0", {"task": task}),
}
DILEMMAS = {"gamma": 0.8, "learning_rate": 0.005}
TERMINATED, GOES_ON, TRUNCATED, GAP = range(4)
train = partial(pt.train, quiet=True, force=True, hidden=[16], gate_steps=400)


def replay_of(run, has_critic):
    """The critic's group follows each observation, and repeats its first value."""
    rows = checkpoints.tensor(run, "replay.rows")
    if not has_critic:
        return rows.reshape(-1, 7).T
    columns = rows.reshape(-1, 9).T
    assert (columns[[2, 6]] == columns[[0, 4]]).all()
    return numpy.delete(columns, [2, 6], 0)


@pytest.mark.parametrize("interface", INTERFACES)
def test_no_transition_spans_two_episodes(interface):
    env, arguments = INTERFACES[interface]("ledger")
    algo = "sac" if "rsl_rl" in interface else "dqn"
    # Each evaluation, and resuming, drops the episodes that are under way.
    train(env, env_arg=arguments, algo=algo, steps=1000, evaluate_every=300, out="run")
    run = train(env, resume="run", steps=1600)

    replay = replay_of("run", "rsl_rl" in interface)
    episode, time, _, next_episode, next_time, reward, ending = replay
    is_step = ending != GAP
    assert len(ending) == 1600
    assert is_step.all() != ("NextStep" in interface or "rsl_rl" in interface)
    assert is_step.sum() > 1100
    assert (next_episode == episode)[is_step].all()
    assert (next_time == time + 1)[is_step].all()
    assert (reward == 1)[is_step].all()
    is_last = is_step & (next_time == simulators.length_of(episode))
    assert (
        ending[is_last] == numpy.where(episode % 2, TRUNCATED, TERMINATED)[is_last]
    ).all()
    assert (ending[is_step & ~is_last] != TERMINATED).all()
    # An n-step return follows a row that goes on to the same copy's next one.
    goes_on = ending[:-COPIES] == GOES_ON
    assert (episode[COPIES:] == episode[:-COPIES])[goes_on].all()
    assert (time[COPIES:] == next_time[:-COPIES])[goes_on].all()
    # No episode is joined in its middle.
    follows = numpy.concatenate([numpy.zeros(COPIES, bool), goes_on])
    assert (time[is_step & ~follows] == 0).all()
    assert (run.log["mean_return"] == run.log["mean_length"]).all()


def pushes(run):
    return run.policy.act(numpy.eye(5)[[FORK, ROAD, CLIFF]]).ravel() > 0


@pytest.mark.parametrize("interface", INTERFACES)
def test_a_time_limit_is_bootstrapped_and_an_end_is_not(interface):
    env, arguments = INTERFACES[interface]("dilemmas")
    run = train(env, env_arg=arguments, steps=16000, rollout_steps=32, **DILEMMAS)
    assert list(pushes(run)) == [True, True, False]


def test_without_a_last_observation_the_one_before_stands_in():
    env = simulators.rsl_rl("dilemmas", gives_last=False, clip_actions=None)
    run = train(env, steps=16000, rollout_steps=32, **DILEMMAS)
    assert list(pushes(run)[1:]) == [True, False]

    train(simulators.rsl_rl(gives_last=False), algo="sac", steps=400, out="run")
    episode, time, _, next_episode, next_time, _, ending = replay_of("run", True)
    assert (next_episode == episode).all()
    assert (next_time == time + 1)[ending == GOES_ON].all()


@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "a2c", "rollout_steps": 1},
        {"algo": "dqn", "batch_size": 32},
    ],
    ids=["a2c", "dqn"],
)
def test_other_learners_pass_over_the_step_that_only_resets(settings):
    run = train(simulators.Batch("dilemmas"), steps=16000, **DILEMMAS, **settings)
    assert list(pushes(run)) == [True, True, False]


def test_a_history_starts_anew_with_each_episode():
    # An evaluation restarts the copies, and each episode's first step comes a step late.
    settings = {"observation_history": 2, "steps": 800, "evaluate_every": 200}
    train(simulators.Batch(), algo="dqn", out="run", **settings)
    rows = checkpoints.tensor("run", "replay.rows").reshape(-1, 11)
    earlier_episode, earlier_time, episode, time = rows[rows[:, -1] != GAP, :4].T
    assert (earlier_episode == episode).all()
    assert (earlier_time == (time - 1).clip(0)).all()


class Sparing(simulators.Batch):
    def step(self, actions):
        *result, info = super().step(actions)
        return *result, {"final_obs": info["final_obs"][self.ended]}


def test_final_obs_may_hold_only_the_copies_that_ended():
    train(Sparing(mode="SameStep"), algo="dqn", steps=400, out="run")
    episode, time, _, next_episode, next_time, *_ = replay_of("run", False)
    assert ((next_episode == episode) & (next_time == time + 1)).all()


def test_a_mode_that_is_not_declared_is_told_from_what_the_simulator_does():
    for mode in MODES[:2]:
        env = simulators.Batch("dilemmas", mode)
        del env.metadata["autoreset_mode"]
        run = train(env, steps=16000, rollout_steps=32, **DILEMMAS)
        assert list(pushes(run)) == [True, True, False]


class Untelling(simulators.Batch):
    def step(self, actions):
        return *super().step(actions)[:4], {}


class Unmasked(simulators.Batch):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)


@pytest.mark.parametrize(
    ("kind", "mode", "declared", "cause"),
    [
        (simulators.Batch, "SameStep", "NextStep", "it gives final_obs"),
        (Untelling, "SameStep", None, "pays a reward in the step after"),
        (Unmasked, "Disabled", "Disabled", "reset_mask"),
        (simulators.Batch, "SameStep", "Whenever", "none of Gymnasium's"),
    ],
)
def test_a_simulator_that_does_not_keep_to_its_mode_is_refused(
    kind, mode, declared, cause
):
    env = kind("ledger", mode)
    env.metadata["autoreset_mode"] = declared
    with pytest.raises(pt.EnvError, match=cause):
        train(env, steps=1000)
